"""Names and numbers, worded once for the terminal, the pages and the report."""

import json
import math
from typing import Any

from fde.specs.base import as_list
from fde.specs.query import Item
from fde.specs.trust import Interval

LONGEST_LABEL = 60
SIGNS = {"<=": "≤", ">=": "≥", "not_in": "not in"}


def number(value: float | None) -> str:
    """Four significant digits, but every digit before the point."""
    if value is None:
        return ""
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.4g}"
    return f"{value:,.{max(0, 3 - math.floor(math.log10(abs(value))))}f}"


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def span(interval: Interval | None) -> str:
    return "" if interval is None else f"{number(interval[0])} to {number(interval[1])}"


def labelled(label: str, hybrid: bool) -> str:
    return f"{label} (hybrid)" if hybrid else label


def caveat(item: Item) -> str | None:
    if item.hybrid:
        return (
            f"Hybrid: the unsupported share is {item.support.unsupported_share:.1%}. There the logged "
            "policy or the worst case stands in, so these figures do not describe the policy alone."
        )
    return item.reason


def show(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def name_start(state: Any, action: Any) -> str:
    if state is None:
        return "from the log's initial states"
    return f"from state {show(state)}" + ("" if action is None else f", first taking {show(action)}")


def name_policy(spec: dict[str, Any], filename: str | None = None) -> str:
    """Policies have no names of their own, so this says what one does, as far as a legend has room."""
    kind = spec["kind"]
    if kind == "rules":
        rules = [f"{_outcome(rule)} if {_conditions(rule['when'])}" for rule in spec.get("rules", [])[:9]]
        name = ", else ".join([*rules, _outcome(spec["default"])])
    elif kind == "constant":
        name = f"always {show(spec['action'])}"
    else:
        name = filename or ("the logged policy" if kind == "behavior" else f"{kind} policy")
    name = name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…"
    return f"{name}, ε = {spec['epsilon']:g}" if spec.get("epsilon") else name


def _conditions(when: dict[str, Any]) -> str:
    return " and ".join(
        f"{column} {SIGNS.get(sign, sign)} {f'{value:g}' if isinstance(value, float) else show(value)}"
        for column, tests in when.items()
        for sign, value in (tests if isinstance(tests, dict) else {"=": tests}).items()
    )


def _outcome(outcome: dict[str, Any]) -> str:
    if chances := outcome.get("probabilities"):
        return " / ".join(f"{percent(chance)} {action}" for action, chance in chances.items())
    if outcome.get("formula") is not None:
        return "action = " + ", ".join(map(_formula, as_list(outcome["formula"])))
    return show(outcome["action"])


def _formula(formula: dict[str, Any]) -> str:
    terms = (
        f" {'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} × '}{column}"
        for column, weight in formula.get("weights", {}).items()
    )
    return f"{formula.get('bias', 0):g}{''.join(terms)}"
