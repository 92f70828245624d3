"""Jobs as people read them: what went into one, plots, and the one-file report."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from anyio import CapacityLimiter, from_thread, to_thread
from fastapi import Query as Parameter
from fastapi.responses import HTMLResponse
from sqlalchemy.orm import Session

from app.routes.common import Caller, Calling, PathId, make_router
from app.tables import Dataset, Encoder, Job, ModelFile, Policy
from fde.results import report
from fde.results.estimate import Estimate
from fde.results.wording import name_policy
from fde.specs.base import Id
from fde.specs.plots import MOST_OVERLAID, PlotRequest, Plots
from fde.specs.query import Item, Items, Query, Result
from fde.specs.recipe import Recipe, SourceFile

T = TypeVar("T")

# Drawing waits for the query pool, and must not use up the threads that other routes need.
DRAWING = CapacityLimiter(4)

router = make_router("/v1", "views")


def _source(
    session: Session, table: type[ModelFile], resource_id: str | None, sha256: str | None
) -> SourceFile | None:
    stored = session.get(table, resource_id) if resource_id else None
    return SourceFile(name=stored.filename if stored else None, sha256=sha256) if sha256 else None


def _recipe(session: Session, job: Job) -> Recipe:
    dataset = session.get(Dataset, job.dataset_id)
    file = _source(session, Policy, job.policy_id, job.policy_sha256)
    return Recipe(
        label=name_policy(job.policy, file.name if file else None),
        log=SourceFile(name=dataset.filename if dataset else None, sha256=job.dataset_sha256),
        dataset_spec=dataset.spec if dataset else None,
        policy=job.policy,
        policy_file=file,
        encoder_file=_source(session, Encoder, job.encoder_id, job.encoder_sha256),
    )


class StoredEstimate(Estimate):
    """For use in a worker thread."""

    def __init__(self, caller: Caller, job_id: str) -> None:
        with caller.backend.database.reading() as session:
            job = caller.find_ready(session, Job, job_id)
            super().__init__(Result.model_validate(job.result), _recipe(session, job), job_id)
        self._pool = caller.pool

    def answer(self, query: Query) -> list[Item]:
        response = from_thread.run(self._pool.respond, "distributions", self.job_id, query)
        return Items.model_validate_json(bytes(response.body)).items


async def _with_estimates(caller: Caller, job_ids: list[str], draw: Callable[[list[Estimate]], T]) -> T:
    return await to_thread.run_sync(
        lambda: draw([StoredEstimate(caller, job_id) for job_id in job_ids]), limiter=DRAWING
    )


@router.get("/jobs/{id}/recipe")
def read_the_recipe(caller: Calling, job_id: PathId) -> Recipe:
    """The data's hash and the policy. With the result's settings, they repeat the job."""
    with caller.backend.database.reading() as session:
        return _recipe(session, caller.find(session, Job, job_id))


@router.get("/jobs/{id}/report", response_class=HTMLResponse)
async def download_the_report(
    caller: Calling,
    job_id: PathId,
    beside: Annotated[
        list[Id],
        Parameter(default_factory=list, max_length=MOST_OVERLAID - 1, description="Jobs to overlay."),
    ],
) -> HTMLResponse:
    """One HTML file that needs no server and no network."""
    document = await _with_estimates(caller, [job_id, *beside], report.document)
    return HTMLResponse(document, headers={"Content-Disposition": f'attachment; filename="{job_id}.html"'})


@router.post("/plots")
async def plot_jobs(caller: Calling, request: PlotRequest) -> Plots:
    def draw(estimates: list[Estimate]) -> Plots:
        scalars = report.side_by_side(estimates, request.state, request.action)
        return Plots(figures=report.figures(scalars), html=report.sections(estimates, scalars))

    return await _with_estimates(caller, request.job_ids, draw)
