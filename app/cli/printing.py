"""Answers as the terminal shows them."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from fde.client import Comparison
from fde.results import wording
from fde.results.distribution import ReturnDistribution
from fde.results.estimate import Estimate

PIPE_WIDTH = 200


def _text(text: str, style: str = "") -> Text:
    """Users' text is never markup, and never a terminal's control codes."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text), style)


def line(text: str, style: str = "") -> None:
    Console().print(_text(text, style), soft_wrap=True)


def as_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value), indent=2))


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[int] = ()) -> None:
    """Leaves out columns that hold nothing."""
    rows = list(rows)
    kept = [place for place in range(len(headers)) if not rows or any(row[place] for row in rows)]
    columns = (Column(headers[p], justify="right" if p in numeric else "left", overflow="fold") for p in kept)
    drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        drawn.add_row(*(_text(row[place]) for place in kept))
    Console(width=None if Console().is_terminal else PIPE_WIDTH).print(drawn)


def distribution(whole: ReturnDistribution) -> None:
    for part in whole.scalars():
        line(f"{part.name}: the {part.noun} {part.start}", "bold")
        if not part.item.reason:
            rows = ((row.title, wording.number(row.value), wording.span(row.interval)) for row in part.rows())
            table(
                ["", "Estimate", f"{wording.percent(part.query.confidence)} confidence interval"], rows, [1]
            )
    if caveat := wording.caveat(whole.item):
        line(caveat, "yellow")
    else:
        line(f"Unsupported share: {whole.item.support.unsupported_share:.1%}")


def estimate(found: Estimate) -> None:
    distribution(found.initial)
    verdict = found.verdict
    line(f"Verdict: {verdict.level}. {verdict.summary}", "green" if verdict.level == "sound" else "yellow")
    for reason in verdict.reasons:
        line(f"- {reason.detail} {reason.advice}")
    if found.job_id:
        line(f"Job: {found.job_id}", "dim")


def ranking(comparison: Comparison) -> None:
    standings = comparison.view.ranking or []
    interval = "95% confidence"
    is_tied = sum(standing.tied_for_best for standing in standings) > 1
    rows = (
        (
            f"{standing.rank or 'failed'}{' (tie)' * (is_tied and standing.tied_for_best)}",
            wording.labelled(comparison.labels[standing.policy], standing.hybrid),
            wording.number(standing.value),
            wording.span(standing.interval),
            wording.number(standing.difference or None),
            wording.span(standing.difference_interval if standing.difference else None),
            standing.verdict or "",
        )
        for standing in standings
    )
    table(["Rank", "Policy", "Value", interval, "From the best", interval, "Verdict"], rows, [2, 4])
    for standing in standings:
        if standing.error:
            line(f"{comparison.labels[standing.policy]}: {standing.error.detail}", "yellow")
