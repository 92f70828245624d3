"""Estimates as HTML: the sections that the pages show, and the one-file report made of them."""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fde.results import wording
from fde.results.distribution import ReturnDistribution, overlay
from fde.results.figures import COLOURS, KINDS, Json

if TYPE_CHECKING:
    from fde.results.estimate import Estimate

SECTIONS = ("verdicts", "table", "captions", "checks", "recipes")
ASSETS = Path(__file__).parent / "assets"


def plotly_script() -> Path:
    return Path(str(files("plotly") / "package_data" / "plotly.min.js"))


@cache
def _templates() -> Environment:
    templates = Environment(loader=PackageLoader("fde.results"), autoescape=True, undefined=StrictUndefined)
    templates.globals |= {"wording": wording, "colours": COLOURS}
    templates.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)
    return templates


def _render(name: str, **values: Any) -> str:
    return _templates().get_template(f"{name}.html").render(values)


def side_by_side(
    estimates: Sequence["Estimate"], state: Any = None, action: Any = None
) -> list[ReturnDistribution]:
    """Each estimate's scalar returns from one start. Labels that clash get a number."""
    counts = Counter(estimate.label for estimate in estimates)
    for place, estimate in enumerate(estimates, 1):
        if counts[estimate.label] > 1:
            estimate.label = f"{estimate.label} #{place}"
    is_initial = state is None and action is None
    wholes = (estimate.initial if is_initial else estimate.at(state, action) for estimate in estimates)
    return [part for whole in wholes for part in whole.scalars()]


def figures(scalars: list[ReturnDistribution]) -> dict[str, Json]:
    return {kind: overlay(scalars, kind) for kind in KINDS}


def sections(estimates: Sequence["Estimate"], scalars: list[ReturnDistribution]) -> dict[str, str]:
    return {name: _render(name, estimates=estimates, scalars=scalars) for name in SECTIONS}


def document(estimates: Sequence["Estimate"]) -> str:
    scalars = side_by_side(estimates)
    scripts = [source.read_text(encoding="utf-8") for source in (plotly_script(), ASSETS / "draw.js")]
    scripts.append("drawFigures(JSON.parse(document.getElementById('figures').textContent));")
    return _render(
        "report",
        estimates=estimates,
        sections=sections(estimates, scalars),
        figures=figures(scalars),
        style=(ASSETS / "report.css").read_text(encoding="utf-8"),
        scripts=scripts,
        hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
    )


def empty_layout() -> str:
    return _render("layout", sections={})
