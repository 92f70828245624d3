"""Removes what an attempt stored and nothing needs. Its resource may have been deleted as it wrote."""

from app.backend import Backend
from app.failures import as_error
from app.tables import Dataset, Job, Resource, Task
from app.tasks import Lease


def remove_leftovers(backend: Backend, table: type[Resource], lease: Lease) -> None:
    """Call it once the attempt's child is dead, and its lease given up or lost."""
    try:
        for prefix in _unneeded(backend, table, lease):
            backend.storage.delete(prefix)
    except Exception as error:  # The sweep, or `fde prune`, gets them later.
        as_error(error)


def _unneeded(backend: Backend, table: type[Resource], lease: Lease) -> list[str]:
    prefix = f"{table.__tablename__}/{lease.resource_id}"
    with backend.database.reading() as session:
        resource = session.get(table, lease.resource_id)
        if resource is None or (table is Job and session.get(Task, lease.resource_id) is None):
            return [prefix]
    if isinstance(resource, Dataset):
        # A later attempt may be writing under its own number.
        attempts = (f"{prefix}/{attempt}" for attempt in range(1, lease.attempt + 1))
        return [key for key in attempts if key != resource.data_key]
    return []
