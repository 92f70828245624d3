"""Storage on a real S3 server."""

import os
import random

import obstore
import pytest
from obstore.store import from_url

from app.failures import as_error
from app.storage import PART_BYTES, open_storage
from tests import logs
from tests.logs import UNIFORM
from tests.service import FDE, Process, Server, postgres, redis, run_fde, s3, slow, until

pytestmark = slow


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with s3(tmp_path_factory.mktemp("objects")) as server:
        yield server


@pytest.fixture
def bucket(running, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in running.settings.items():
        monkeypatch.setenv(name, value)
    return running


def test_files_and_folders_come_back_whole(bucket, tmp_path):
    storage = open_storage("s3://logs/files", tmp_path)
    files = {"large": random.Random(0).randbytes(2 * PART_BYTES + 1), "empty": b""}
    for key in ("datasets/a/1", "datasets/a/10"):
        with storage.writing(key) as folder:
            folder.mkdir()
            for name, content in files.items():
                (folder / name).write_bytes(content)
    storage.delete("datasets/a/1")
    with storage.reading("datasets/a/1") as gone, storage.reading("datasets/a/10") as kept:
        assert not gone.exists()
        assert {file.name: file.read_bytes() for file in kept.iterdir()} == files
    assert storage.prefixes("datasets") == ["datasets/a"]
    assert not list(storage.scratch.iterdir())


def test_a_wrong_secret_is_reported(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(obstore.exceptions.BaseError) as refusal:
        open_storage("s3://logs/files", tmp_path).read_bytes("uploads/a/file")
    assert as_error(refusal.value).code == "unavailable"


def test_workers_that_share_no_disk_resume_each_others_fits(bucket, tmp_path):
    def objects():
        found = obstore.list(from_url(bucket.settings["FDE_STORAGE_URL"])).collect()
        return [entry["path"] for entry in found]

    with postgres() as database, redis(tmp_path) as broker:
        shared = bucket.settings | {"FDE_DATABASE_URL": database.url, "FDE_BROKER_URL": broker.url}
        shared |= {"FDE_LEASE_SECONDS": 3, "FDE_CHECKPOINT_SECONDS": 0.3}
        assert run_fde("migrate", folder=tmp_path, environment=shared).returncode == 0

        def worker(name):
            return Process([FDE, "worker", "--data-dir", name], tmp_path, shared)

        long = {"gamma": 0.9, "model": {"kind": "neural", "steps": 1500}}
        with worker("first") as first, Server(tmp_path, "api", shared) as server:
            api = server.api
            dataset = api.dataset(logs.gaussian_walk(2_000))
            policy = api.ready("policies", {"kind": "tabular"}, b"state,action\n0,0\n")
            chain = api.dataset(logs.geometric_chain(0.25))
            undisturbed = api.evaluate(dataset, UNIFORM, **long)
            job = api.submit(dataset, UNIFORM, **long)["id"]
            until(lambda: f"jobs/{job}/checkpoint" in objects())
            first.kill()
            with worker("second") as second:
                assert api.job(job, wait=120)["status"] == "succeeded"
                assert api.query(job, parameters=True) == api.query(undisturbed, parameters=True)
                assert api.query(api.evaluate(chain, policy, gamma=1))[0]["mean"] == pytest.approx(4)
                assert until(lambda: second.endings(job)) == ["succeeded"]
            for path in (f"datasets/{dataset}", f"datasets/{chain}", f"policies/{policy}"):
                assert api.delete(f"/v1/{path}").status_code == 204
            assert objects() == []

            bucket.kill()
            assert "file storage" in api.get("/readyz").json()["detail"]
            assert api.upload("datasets", {}, b"x").json()["code"] == "unavailable"
