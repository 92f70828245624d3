"""Whatever interrupts an attempt, no file stays that nothing needs."""

import os

import pytest
from sqlalchemy import delete, update

from app import orphans, tasks
from app.backend import Backend
from app.outcomes import Outcome
from app.schema import migrate
from app.scratch import scratch_folder
from app.settings import load_settings
from app.tables import Dataset, Job, Task, new_id
from tests.service import run_fde, stored_files
from worker.reconciler import sweep
from worker.runner import Runner

COMMON = {"id": "a", "project_id": "default", "status": "processing", "spec": {}}


@pytest.fixture
def backend(tmp_path):
    backend = Backend(load_settings(tmp_path / "fde-data"))
    migrate(backend)
    return backend


def store(backend, key):
    with backend.storage.writing(key) as folder:
        folder.mkdir()
        (folder / "file").write_text(key)


def stored(backend):
    return {file.read_text() for file in stored_files(backend.settings.data_dir.parent)}


def execute(backend, *statements):
    with backend.database.writing() as session:
        for statement in statements:
            session.execute(statement)


def add(backend, resource):
    with backend.database.writing() as session:
        session.add(resource)
        tasks.enqueue(backend, session, resource, "quick")


def add_dataset(backend):
    add(backend, Dataset(**COMMON, filename="", sha256="", upload_key="uploads/0/file"))


def run(backend, work):
    """`work` stands in for the child, so that things happen in the order that the test needs."""
    runner = Runner(backend)
    runner._work = work
    runner.run("a")


def read_dataset(backend, lease):
    store(backend, key := f"datasets/a/{lease.attempt}")
    return Outcome({"data_key": key})


def test_a_dataset_that_is_deleted_while_it_is_written(backend):
    def work(lease):
        execute(backend, delete(Task), delete(Dataset))
        return read_dataset(backend, lease)

    add_dataset(backend)
    run(backend, work)
    assert stored(backend) == set()


def test_an_attempt_that_writes_after_its_successor_has_finished(backend):
    def work(lease):
        execute(backend, update(Task).values(lease_until=0))
        run(backend, lambda later: read_dataset(backend, later))
        return read_dataset(backend, lease)

    add_dataset(backend)
    run(backend, work)
    assert stored(backend) == {"datasets/a/2"}


def test_an_attempt_whose_files_came_back_with_a_backup(backend):
    add_dataset(backend)
    store(backend, "datasets/a/1")
    run(backend, lambda lease: read_dataset(backend, lease))
    with backend.database.reading() as session:
        assert session.get(Dataset, "a").status == "ready"


@pytest.mark.parametrize(
    ("meanwhile", "left"),
    [
        ([], set()),
        ([delete(Task)], set()),
        ([delete(Task), delete(Job)], set()),
        ([update(Task).values(attempt=2)], {"jobs/a/checkpoint"}),
    ],
    ids=["finished", "cancelled", "deleted", "taken over"],
)
def test_a_checkpoint_stays_only_while_its_job_goes_on(backend, meanwhile, left):
    def work(_):
        execute(backend, *meanwhile)
        store(backend, "jobs/a/checkpoint")
        return Outcome({})

    add(backend, Job(**COMMON, dataset_id="d", dataset_sha256="", policy={}))
    run(backend, work)
    assert stored(backend) == left


def test_the_sweep_takes_what_dead_processes_left(backend):
    store(backend, "jobs/gone/checkpoint")
    (abandoned := backend.storage.scratch / "abandoned").mkdir()
    with scratch_folder(backend.storage.scratch) as in_use:
        for folder in (abandoned, in_use):
            (folder / "log").write_text(folder.name)
            os.utime(folder, (0, 0))
        sweep(backend)
        assert stored(backend) == {in_use.name}


def test_pruning_spares_what_is_named_or_new(backend, tmp_path):
    add_dataset(backend)
    spared = {"uploads/0/file", "datasets/a/1", f"uploads/{new_id()}/file"}
    for key in spared | {"uploads/00/file", "datasets/00/1"}:
        store(backend, key)
    assert orphans.find(backend) == ["datasets/00", "uploads/00"]
    run_fde("prune", "--delete", folder=tmp_path)
    assert stored(backend) == spared
