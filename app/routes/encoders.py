from typing import Any

from anyio import to_thread
from fastapi import UploadFile

from app.routes import model_files
from app.routes.common import Calling, IdempotencyKey, Wait, add_standard_routes, make_router
from app.tables import Encoder, Job
from fde.specs.resources import UploadView

router = make_router("/v1/encoders", "encoders")


@router.post("", status_code=201, response_model=UploadView)
async def upload_an_encoder(
    caller: Calling, file: UploadFile, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> Any:
    """An ONNX model with one output, from states to the features that a network should learn from."""
    encoder_id = await to_thread.run_sync(model_files.create, caller, Encoder, {}, file, idempotency_key)
    return await caller.settled(Encoder, encoder_id, wait)


add_standard_routes(router, Encoder, UploadView, model_files.before_delete(Job.encoder_id))
