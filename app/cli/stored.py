"""Commands about what a server holds."""

from enum import StrEnum
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.cli import options

if TYPE_CHECKING:
    from fde.client import Client

JobId = Annotated[str, typer.Argument(help="See: fde list")]

commands = typer.Typer()


class Listed(StrEnum):
    JOBS = "jobs"
    DATASETS = "datasets"
    POLICIES = "policies"
    COMPARISONS = "comparisons"


@commands.command("list")
def list_resources(
    what: Annotated[Listed, typer.Argument()] = Listed.JOBS,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    url: options.Url = None,
    as_json: options.AsJson = False,
) -> None:
    """List a server's jobs, datasets, policies or comparisons, newest first."""
    from app.cli import printing

    client = options.connect(url)
    views = list(islice(getattr(client, what.value)(), limit))
    if as_json:
        return printing.as_json(views)
    rows = (
        (view.id, _status(view), f"{view.created_at.astimezone():%F %R}", _about(client, view))
        for view in views
    )
    printing.table(["Id", "Status", "Created", "About"], rows)


def _status(view: Any) -> str:
    if view.status == "running" and hasattr(view, "progress"):
        return f"running, {view.progress:.0%}"
    return f"failed: {view.error.code}" if view.error else view.status


def _about(client: "Client", view: Any) -> str:
    if hasattr(view, "filename"):
        return view.filename or view.spec["kind"]
    name = f"{len(view.job_ids)} policies" if hasattr(view, "job_ids") else client.recipe(view.id).label
    return f"{name}; γ = {view.spec['gamma']:g}"


@commands.command()
def query(
    job_id: JobId,
    state: Annotated[str | None, typer.Option(help="A label or JSON. Default: the initial states.")] = None,
    action: Annotated[str | None, typer.Option(help="Default: the policy chooses.")] = None,
    quantile: Annotated[list[float] | None, typer.Option(help="A level. Repeat it for several.")] = None,
    cvar: Annotated[list[float] | None, typer.Option(help="A share of the worst outcomes.")] = None,
    cdf: Annotated[list[float] | None, typer.Option(help="A return, for the chance of no more.")] = None,
    weight: Annotated[list[float] | None, typer.Option(help="One for each part of a vector return.")] = None,
    url: options.Url = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a job's return from a state, or from a state and an action."""
    from app.cli import printing

    start = (None if text is None else options.value(text) for text in (state, action))
    fields = options.given(quantiles=quantile, cvar=cvar, cdf=cdf, weights=weight)
    found = options.connect(url).estimate(job_id).at(*start, **fields)
    if as_json:
        return printing.as_json(found.item)
    printing.distribution(found)


@commands.command()
def cancel(job_id: JobId, url: options.Url = None) -> None:
    """Stop a job, and print its status. One that has settled stays as it is."""
    print(options.connect(url).cancel(job_id).status)
