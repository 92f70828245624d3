from concurrent.futures import ThreadPoolExecutor

import pytest

from app import tasks
from app.backend import Backend
from app.schema import migrate
from app.settings import Settings
from app.tables import Task


@pytest.fixture
def act(tmp_path):
    backend = Backend(Settings(data_dir=tmp_path))
    migrate(backend)

    def in_transaction(action, *arguments):
        with backend.database.writing() as session:
            return action(session, *arguments)

    in_transaction(
        lambda session: session.add(Task(id="t", project_id="default", kind="job", queue="quick", sent_at=0))
    )
    return in_transaction


def test_of_many_copies_of_a_message_one_gets_the_task(act):
    with ThreadPoolExecutor(8) as threads:
        leases = list(threads.map(lambda _: act(tasks.claim, "t", 60), range(32)))
    assert [lease.attempt for lease in leases if lease] == [1]


def test_an_attempt_that_lost_its_lease_records_nothing(act):
    stale = act(tasks.claim, "t", -1)
    fresh = act(tasks.claim, "t", 60)
    assert (act(tasks.renew, stale, 60), act(tasks.finish, stale)) == (False, False)
    assert (act(tasks.finish, fresh), act(tasks.finish, fresh)) == (True, False)


def test_a_withdrawn_task_cannot_be_renewed_or_claimed(act):
    lease = act(tasks.claim, "t", 60)
    assert act(tasks.withdraw, "t")
    assert (act(tasks.renew, lease, 60), act(tasks.claim, "t", 60)) == (False, None)
