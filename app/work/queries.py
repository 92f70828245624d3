"""Answers that a request waits for. Each is JSON, ready to send."""

from functools import lru_cache
from typing import Any

from app.backend import Backend
from app.tables import FittedModel, Policy
from app.work.jobs import model_file, open_log
from fde.errors import FdeError
from fde.evaluation import Evaluation
from fde.policies.preview import preview
from fde.specs.policy import POLICY_SPEC
from fde.specs.query import Items, Query


@lru_cache(maxsize=8)
def load_evaluation(backend: Backend, job_id: str) -> Evaluation:
    with backend.database.reading() as session:
        if (model := session.get(FittedModel, job_id)) is None:
            raise FdeError("not_found", f"The job {job_id} has been deleted.", 404)
        return Evaluation.from_bytes(model.parameters)


def distributions(backend: Backend, job_id: str, query: Query) -> str:
    return Items(items=load_evaluation(backend, job_id).answer(query)).model_dump_json()


def policy_actions(backend: Backend, dataset_id: str, policy_id: str | None, spec: Any, states: Any) -> str:
    with open_log(backend, dataset_id) as log:
        file = model_file(backend, Policy, policy_id)
        return preview(POLICY_SPEC.validate_python(spec), file, log, states).model_dump_json()
