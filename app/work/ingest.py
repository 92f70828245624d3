"""Reads uploads."""

from app.backend import Backend
from app.outcomes import Outcome
from app.tables import Dataset, Encoder, Policy
from app.tasks import Lease
from app.work.jobs import model_file
from fde.logs.assemble import read_log
from fde.policies.policy import check_file
from fde.specs.dataset import DatasetSpec
from fde.specs.policy import POLICY_SPEC, OnnxPolicy


def read_dataset(backend: Backend, lease: Lease) -> Outcome:
    with backend.database.reading() as session:
        dataset = session.get_one(Dataset, lease.id)
    with backend.storage.reading(dataset.upload_key) as path:
        log = read_log(path, DatasetSpec.model_validate(dataset.spec))
    # Each attempt has its own key, so one that lost its lease cannot spoil the one that holds it.
    key = f"datasets/{lease.id}/{lease.attempt}"
    with backend.storage.writing(key) as folder:
        log.save(folder)
    return Outcome({"data_key": key, "summary": log.summary.model_dump(mode="json")})


def check_policy(backend: Backend, lease: Lease) -> Outcome:
    with backend.database.reading() as session:
        spec = session.get_one(Policy, lease.id).spec
    check_file(POLICY_SPEC.validate_python(spec), model_file(backend, Policy, lease.id))
    return Outcome({})


def check_encoder(backend: Backend, lease: Lease) -> Outcome:
    check_file(OnnxPolicy(kind="onnx"), model_file(backend, Encoder, lease.id))
    return Outcome({})
