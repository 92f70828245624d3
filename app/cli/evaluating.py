"""Commands that evaluate policies."""

from typing import Annotated, Any

import typer

import fde
from app.cli import exits, options

commands = typer.Typer()


@commands.command()
def evaluate(
    log: options.Log,
    policy: Annotated[str, typer.Option(help=options.POLICY_HELP)],
    gamma: options.Gamma,
    url: Annotated[str | None, typer.Option(help="Run on this server, not in this process.")] = None,
    spec: options.Spec = None,
    policy_spec: options.PolicySpec = None,
    horizon: options.Horizon = None,
    replicates: options.Replicates = None,
    on_unsupported: options.OnUnsupported = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    report: options.Report = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 4 if doubtful or a hybrid.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Estimate the distribution of a policy's return from a log."""
    from app.cli import printing

    options.require_folder(report)
    fields = options.job_fields(
        settings,
        gamma=gamma,
        horizon=horizon,
        replicates=replicates,
        on_unsupported=on_unsupported,
        seed=seed,
    )
    loaded, read_as = options.policy(policy, policy_spec), options.json_object(spec, "--spec")
    run = fde.evaluate if url is None else options.connect(url).evaluate
    estimate = run(log, loaded, spec=read_as, **fields)
    if as_json:
        printing.as_json({"job_id": estimate.job_id, **dict(estimate.result)})
    else:
        printing.estimate(estimate)
    if report:
        estimate.save_report(report)
    if strict and (estimate.result.hybrid or estimate.verdict.level != "sound"):
        raise typer.Exit(exits.DOUBTFUL)


@commands.command()
def compare(
    log: options.Log,
    policy: Annotated[list[str], typer.Option(help=f"{options.POLICY_HELP} Give two or more.")],
    gamma: options.Gamma,
    rank_by: Annotated[str, typer.Option(help="mean, quantile=Q, cvar=SHARE or cdf=X")] = "mean",
    url: options.Url = None,
    spec: options.Spec = None,
    horizon: options.Horizon = None,
    replicates: options.Replicates = None,
    on_unsupported: options.OnUnsupported = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    report: options.Report = None,
    as_json: options.AsJson = False,
) -> None:
    """Rank policies on one log, on a server."""
    from app.cli import printing

    options.require_folder(report)
    fields = options.job_fields(
        settings,
        gamma=gamma,
        horizon=horizon,
        replicates=replicates,
        on_unsupported=on_unsupported,
        seed=seed,
    )
    figure, _, level = rank_by.partition("=")
    ranked_by: Any = {figure: options.value(level)} if level else figure
    policies, read_as = [options.policy(given, None) for given in policy], options.json_object(spec, "--spec")
    comparison = options.connect(url).compare(log, policies, spec=read_as, **fields | {"rank_by": ranked_by})
    if as_json:
        printing.as_json(comparison.view)
    else:
        printing.ranking(comparison)
    if not comparison.estimates:
        raise typer.Exit(exits.REFUSED)
    if report:
        comparison.save_report(report)
