"""Commands about what a server holds."""

from enum import StrEnum
from itertools import islice
from typing import Annotated, Any

import typer

from app.cli import options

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

    views = list(islice(getattr(options.connect(url), what.value)(), limit))
    if as_json:
        return printing.as_json(views)
    rows = ((view.id, view.status, f"{view.created_at.astimezone():%F %R}", _about(view)) for view in views)
    printing.table(["Id", "Status", "Created", "About"], rows)


def _about(view: Any) -> str:
    if view.error:
        return view.error.code
    if view.status == "running" and hasattr(view, "progress"):
        return f"{view.progress:.0%} done"
    return getattr(view, "filename", None) or view.spec.get("kind") or f"γ = {view.spec.get('gamma')}"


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
