"""The options that several commands share, and how their text becomes values."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from fde.client import Client
    from fde.inputs import LoadedPolicy

KINDS_WITHOUT_FIELDS = ("behavior", "uniform")
POLICY_HELP = "A JSON spec (file or text), a table, an ONNX file, or the word behavior or uniform."

Url = Annotated[str | None, typer.Option(help="The server. Default: $FDE_URL, or http://127.0.0.1:8000")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Log = Annotated[Path, typer.Argument(help="The log of past decisions.")]
Gamma = Annotated[float, typer.Option(help="The discount for each step, from 0 to 1.")]
Spec = Annotated[str | None, typer.Option(help="How to read the log: JSON, as a file or text.")]
PolicySpec = Annotated[
    str | None, typer.Option(help="JSON with more of the policy's fields, such as output.")
]
Horizon = Annotated[int | None, typer.Option(help="Count only this many rewards.")]
Replicates = Annotated[int | None, typer.Option(help="Bootstrap refits, for confidence intervals.")]
OnUnsupported = Annotated[str | None, typer.Option(help="fail, or for a hybrid: behavior or worst_case.")]
Seed = Annotated[int | None, typer.Option(help="Default: 0")]
Settings = Annotated[
    str | None, typer.Option(help="JSON with any other job fields, such as method or encoder.")
]
Report = Annotated[Path | None, typer.Option(dir_okay=False, help="Also write a one-file HTML report.")]


def connect(url: str | None) -> "Client":
    """The key comes only from FDE_API_KEY, since other users can read a command line."""
    from fde.client import Client

    return Client(url)


def json_object(given: str | None, option: str) -> dict[str, Any]:
    from fde.inputs import existing

    if given is None:
        return {}
    try:
        found = json.loads(given if given.lstrip().startswith("{") else existing(given).read_bytes())
    except ValueError as error:
        raise typer.BadParameter(f"This is not valid JSON: {error}", param_hint=option) from None
    if not isinstance(found, dict):
        raise typer.BadParameter("Give a JSON object.", param_hint=option)
    return found


def value(text: str) -> Any:
    """JSON if it is that, and otherwise a label."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def policy(given: str, more: str | None) -> "LoadedPolicy":
    from fde.inputs import load_policy

    fields = json_object(more, "--policy-spec")
    if given in KINDS_WITHOUT_FIELDS:
        return load_policy({"kind": given}, **fields)
    return load_policy(json_object(given, "--policy") if given.lstrip().startswith("{") else given, **fields)


def job_fields(settings: str | None, **named: Any) -> dict[str, Any]:
    return json_object(settings, "--settings") | given(**named)


def given(**named: Any) -> dict[str, Any]:
    return {name: found for name, found in named.items() if found is not None}


def require_folder(report: Path | None) -> None:
    """Checked before the fit, so that none is lost to a slip in a path."""
    if report is not None and not report.parent.is_dir():
        raise typer.BadParameter(f"There is no folder {report.parent}.", param_hint="--report")
