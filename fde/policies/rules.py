"""Ordered conditions on state columns. They are data: nothing here is evaluated as code."""

import operator
from collections.abc import Callable

import numpy as np

from fde.arrays import Array
from fde.errors import listing
from fde.logs.labels import UNKNOWN_LABEL, encode_rows, like_logged
from fde.policies.binding import Actor, Binding, refuse
from fde.specs.base import Scalar, as_list
from fde.specs.policy import Condition, Formula, Outcome, RulesPolicy

OfStates = Callable[[Array], Array]


def bind(spec: RulesPolicy, binding: Binding) -> Actor:
    tests = [[_test(name, test, binding) for name, test in rule.when.items()] for rule in spec.rules]
    outcomes = [_outcome(outcome, binding) for outcome in [*spec.rules, spec.default]]
    shape = binding.fixed(binding.actions.labels[0]).shape[1:] if binding.is_discrete else None

    def at_states(states: Array) -> Array:
        choices = np.empty((len(states), *(shape or (1, len(binding.actions.columns)))))
        undecided = np.ones(len(states), bool)
        for conditions, outcome in zip([*tests, []], outcomes, strict=True):
            decided = np.logical_and.reduce([undecided, *(holds(states) for holds in conditions)])
            if decided.any():
                choices[decided] = outcome(states[decided])
            undecided &= ~decided
        return choices

    return Actor(at_states)


def _test(name: str, test: Scalar | Condition, binding: Binding) -> OfStates:
    condition = test if isinstance(test, Condition) else Condition.model_validate({"in": [test]})
    place = binding.place_of(name, "rule")
    column = binding.states.columns[place]

    def encoded(values: list[Scalar]) -> Array:
        codes = encode_rows([column], values, f"The rule on {name!r}")[:, 0]
        if column.labels is not None and UNKNOWN_LABEL in codes:
            raise refuse(
                f"A rule asks for {values[codes.argmin()]!r}, but {name!r} holds {listing(column.labels)}."
            )
        return like_logged(binding.states, codes)

    comparisons = [
        (getattr(operator, sign), encoded([bound])[0])
        for sign in ("lt", "le", "gt", "ge")
        if (bound := getattr(condition, sign)) is not None and _require_number(place, binding)
    ]
    memberships = [
        (encoded(values), invert)
        for values, invert in ((condition.one_of, False), (condition.none_of, True))
        if values is not None
    ]
    if not (comparisons or memberships or condition.missing is not None):
        raise refuse(f"The rule on {name!r} tests nothing.")

    def holds(states: Array) -> Array:
        values = states[:, place]
        result = np.isnan(values) == bool(condition.missing)
        for compare, bound in comparisons:
            result &= compare(values, bound)
        for members, invert in memberships:
            result &= np.isin(values, members, invert=invert)
        return result

    return holds


def _require_number(place: int, binding: Binding) -> bool:
    if (column := binding.states.columns[place]).kind == "label":
        raise refuse(f"{column.name!r} holds labels, so a rule can only test it with in or not_in.")
    return True


def _outcome(outcome: Outcome, binding: Binding) -> OfStates:
    if outcome.formula is not None:
        formulas = [_formula(formula, binding) for formula in as_list(outcome.formula)]
        return lambda states: binding.by_value(np.stack([value(states) for value in formulas], axis=1))
    if outcome.probabilities is None:
        choices = binding.fixed(outcome.action)
    elif binding.is_discrete:
        weights = np.array(list(outcome.probabilities.values()))
        choices = weights / weights.sum() @ binding.certain(binding.codes(list(outcome.probabilities)))
    else:
        raise refuse("A rule's probabilities need discrete actions. Use noise_std for continuous ones.")
    return lambda _: choices


def _formula(formula: Formula, binding: Binding) -> OfStates:
    places = [binding.place_of(name, "formula") for name in formula.weights]
    for place in places:
        _require_number(place, binding)

    def value(states: Array) -> Array:
        values = states[:, places] @ np.array(list(formula.weights.values())) + formula.bias
        if np.isnan(values).any():
            raise refuse("A formula meets a missing value. Put a rule that tests missing before it.")
        if formula.round:
            # Halves go up, as in a spreadsheet.
            values = np.floor(values / formula.round + 0.5) * formula.round
        return np.clip(values, *formula.clip)

    return value
