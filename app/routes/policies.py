from typing import Annotated, Any

from anyio import to_thread
from fastapi import Form, Response, UploadFile
from sqlalchemy.orm import Session

from app.routes import model_files, uploads
from app.routes.common import Caller, Calling, IdempotencyKey, Wait, add_standard_routes, make_router
from app.tables import Dataset, Job, Json, Policy
from fde.specs.base import parse
from fde.specs.policy import POLICY_SPEC, Preview
from fde.specs.resources import PolicyOnDataset, PreviewRequest, UploadView

router = make_router("/v1/policies", "policies")


def policy_of(caller: Caller, session: Session, request: PolicyOnDataset, lock: bool = False) -> Json:
    if request.policy is None:
        return caller.find_ready(session, Policy, request.policy_id or "", lock).spec
    request.policy.require_file(given=False)
    return request.policy.as_given()


@router.post("", status_code=201, response_model=UploadView)
async def describe_a_policy(
    caller: Calling,
    spec: Annotated[str | UploadFile, Form(description="A policy's spec, as JSON.")],
    file: UploadFile | None = None,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Any:
    def create() -> str:
        parsed = parse(POLICY_SPEC, uploads.spec_text(spec))
        parsed.require_file(given=file is not None)
        return model_files.create(caller, Policy, parsed.as_given(), file, idempotency_key)

    return await caller.settled(Policy, await to_thread.run_sync(create), wait)


@router.post("/preview", response_model=Preview)
async def preview_a_policy(caller: Calling, request: PreviewRequest) -> Response:
    """What the policy does in given or logged states, how it binds, and how often it agrees with the log."""

    def resolve(session: Session) -> Json:
        caller.find_ready(session, Dataset, request.dataset_id)
        return policy_of(caller, session, request)

    spec = await caller.read(resolve)
    return await caller.pool.respond(
        "policy_actions", request.dataset_id, request.policy_id, spec, request.states
    )


add_standard_routes(router, Policy, UploadView, model_files.before_delete(Job.policy_id))
