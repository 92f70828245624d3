"""What a policy kind is given to work with, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from fde.arrays import Array, group_rows
from fde.errors import FdeError, listing
from fde.logs.labels import UNKNOWN_LABEL, LabelIndex, encode_rows
from fde.logs.mapping import find_column
from fde.logs.transitions import Transitions
from fde.specs.dataset import ActionSpace, Column, StateSpace
from fde.specs.policy import PROBABILITY_TOLERANCE, Output, PolicyBase


@dataclass
class Actor:
    """A policy's choices before its epsilon or noise.

    Discrete choices are probabilities of shape (n, A + 1): the last column holds every action
    that the log lacks. Continuous ones have shape (n, k, columns): k equally likely actions.
    A row of NaN means that the policy does not say.
    """

    at_states: Callable[[Array], Array] | None
    at_observations: Callable[[Transitions], Array] | None = None
    """For kinds whose choices stand in the log, one for each observation."""
    outputs: list[Any] | None = None
    output_name: str | None = None


def refuse(detail: str, code: str = "invalid_policy") -> FdeError:
    return FdeError(code, detail)


@dataclass
class Binding:
    spec: PolicyBase
    states: StateSpace
    actions: ActionSpace
    example_states: Array
    example_actions: Array
    file: bytes | None = None
    unlogged: list[Any] = field(default_factory=list)
    """Actions that the policy names and the log lacks."""

    @property
    def is_discrete(self) -> bool:
        return self.actions.type == "discrete"

    @cached_property
    def input_places(self) -> list[int]:
        return [self.place_of(name, "inputs") for name in self.spec.inputs or []] or list(
            range(len(self.states.columns))
        )

    @property
    def input_columns(self) -> list[Column]:
        return [self.states.columns[place] for place in self.input_places]

    def place_of(self, name: str, wanted_by: str) -> int:
        names = self.states.names
        return names.index(find_column(name, names, f"The policy's {wanted_by}"))

    def numeric_inputs(self, states: Array) -> Array:
        """The policy's columns, with the file's own values."""
        values = states[:, self.input_places] if self.spec.inputs else states
        for place, column in enumerate(self.input_columns):
            if column.labels is not None:
                if isinstance(column.labels[0], str):
                    raise refuse(f"This policy reads numbers, but {column.name!r} is text. Set inputs.")
                values = values.astype(float)
                known = values[:, place] >= 0
                values[known, place] = np.array(column.labels)[values[known, place].astype(int)]
        return values

    @cached_property
    def _labels(self) -> LabelIndex:
        return LabelIndex(self.actions.labels)

    def codes(self, labels: Sequence[Any], declares: bool = True) -> Array:
        """Each action's column among discrete choices."""
        codes = np.array([self._labels.find(label) for label in labels], dtype=np.int64)
        for place in np.flatnonzero(codes == UNKNOWN_LABEL).tolist() if declares else []:
            if labels[place] not in self.unlogged:
                self.unlogged.append(labels[place])
        return np.where(codes == UNKNOWN_LABEL, len(self.actions.labels), codes)

    def name_of(self, code: int) -> str:
        """A column of discrete choices, as a message shows it."""
        others = listing(self.unlogged) or "an action outside the log's"
        return [*map(repr, self.actions.labels), others][code]

    def certain(self, codes: Array) -> Array:
        return np.eye(len(self.actions.labels) + 1)[codes]

    def fixed(self, action: Any) -> Array:
        """The choices, for one state, of always taking `action`."""
        if self.is_discrete:
            return self.certain(self.codes([action]))
        return encode_rows(self.actions.columns, [action], "The policy's action")[:, None]

    def by_value(self, values: Array) -> Array:
        """Choices from numbers of shape (n, columns) that are the actions themselves."""
        if values.shape[1] != len(self.actions.columns):
            raise refuse(
                f"The policy gives {values.shape[1]} numbers for each state, but an action has "
                f"{len(self.actions.columns)}. Check its shape and its output.",
                "wrong_shape",
            )
        if not self.is_discrete:
            return values[:, None].astype(float)
        group, examples = group_rows(values)
        distinct = values[examples].astype(float).round(9)
        codes = self.codes(distinct.tolist(), declares=False)
        if len(strays := distinct[(codes == len(self.actions.labels)) & (distinct % 1 != 0).any(1)]):
            raise refuse(
                f"The policy gives the action {strays[0].squeeze()}, but the log's actions are "
                "discrete. Round it, or read the log with action_type continuous."
            )
        return self.certain(codes[group])

    def output_labels(self, count: int) -> list[Any]:
        labels = self.spec.actions or list(range(count))
        if len(labels) != count:
            raise refuse(f"actions has {len(labels)} labels for {count} outputs.", "wrong_shape")
        if not self.spec.actions and not all(label in labels for label in self.actions.labels):
            raise refuse(
                f"The policy has {count} outputs and the log's actions are "
                f"{listing(self.actions.labels)}. Say which output is which in actions."
            )
        return labels

    def interpreter(self, output: Output | None, width: int) -> tuple[Callable[[Array], Array], Any]:
        """Returns a function from a model's outputs to choices, and the outputs' labels."""
        if not self.is_discrete:
            if output not in (None, "action"):
                raise refuse(f"The log's actions are continuous, so output cannot be {output}.")
            return self.by_value, None
        if output is None:
            raise refuse("Say what the policy gives in output: action, q_values, logits or probabilities.")
        if output == "action" and not self.spec.actions:
            if any(column.kind == "label" for column in self.actions.columns):
                raise refuse(f"The log's actions are {listing(self.actions.labels)}. Number them in actions.")
            return self.by_value, None
        labels = self.output_labels(len(self.spec.actions or []) if output == "action" else width)
        spread = self.certain(self.codes(labels))
        return lambda values: _probabilities(values, output, len(labels)) @ spread, labels


def _probabilities(values: Array, output: Output, count: int) -> Array:
    values = values.astype(float)
    if output == "logits":
        return softmax(values, axis=1)
    if output == "q_values":
        return np.eye(count)[values.argmax(1)]
    if output == "action":
        if values.shape[1] != 1 or not np.isin(values, range(count)).all():
            raise refuse(f"The policy must give one whole number from 0 to {count - 1}, a place in actions.")
        return np.eye(count)[values[:, 0].astype(int)]
    totals = values.sum(1, keepdims=True)
    if (values < 0).any() or (np.abs(totals - 1) > PROBABILITY_TOLERANCE).any():
        raise refuse("The policy's probabilities must be at least 0 and sum to 1. Are they logits?")
    return values / totals


def require_numbers(values: Array) -> Array:
    """Minus infinity may mask an action, so long as one remains."""
    if not np.isfinite(values.max(1, initial=-np.inf) if values.dtype.kind == "f" else 0).all():
        raise refuse("The policy gives NaN or infinity for some states. Can it read missing values?")
    return values
