"""A policy bound to a dataset's columns and actions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from fde.archive import Stored, as_tensor
from fde.arrays import Array, even_points
from fde.errors import FdeError
from fde.logs.transitions import Transitions
from fde.policies import fixed, linear, logged, onnx_graph, onnx_policy, rules, tabular
from fde.policies.binding import Actor, Binding, refuse
from fde.policies.onnx_model import choose_output, open_session
from fde.specs.base import as_list
from fde.specs.dataset import DatasetSummary
from fde.specs.policy import POLICY_SPEC, OnnxPolicy, PolicyBinding, PolicySpec, TabularPolicy

KINDS: dict[str, Callable[[Any, Binding], Actor]] = {
    "tabular": tabular.bind,
    "linear": linear.bind,
    "onnx": onnx_policy.bind,
    "rules": rules.bind,
    "columns": logged.bind_columns,
    "constant": fixed.bind_constant,
    "uniform": fixed.bind_uniform,
    "behavior": logged.bind_behavior,
}
NOISE_POINTS = 32
AGREEMENT_ROWS = 20_000
AGREEMENT_TOLERANCE = 0.05


def check_file(spec: PolicySpec, file: bytes | None) -> None:
    """Checks as much as can be checked without a dataset."""
    spec.require_file(file is not None)
    if file is not None and isinstance(spec, OnnxPolicy):
        choose_output(open_session(onnx_graph.parse(file)), spec.output_name)
    if file is not None and isinstance(spec, TabularPolicy):
        tabular.read_file(file)


class Policy:
    """Gives choices as `Actor` describes them. Discrete ones include epsilon; `draw` adds noise."""

    def __init__(
        self, spec: PolicySpec, file: bytes | None, summary: DatasetSummary, states: Array, actions: Array
    ) -> None:
        """`states` and `actions` are a sample of the log's rows."""
        spec.require_file(file is not None)
        self.spec = spec
        self.binding = Binding(spec, summary.state_space, summary.action_space, states, actions, file)
        self._check_fields()
        self._actor = KINDS[spec.kind](spec, self.binding)
        self._uniform = np.append(np.ones(len(summary.action_space.labels)), len(self.binding.unlogged))

    @classmethod
    def for_log(cls, spec: PolicySpec, file: bytes | None, log: Transitions) -> "Policy":
        rows = log.sample_rows(10_000 if spec.kind == "behavior" else 64)
        return cls(spec, file, log.summary, log.observations[rows], log.actions[rows])

    def store(self) -> Stored:
        binding = self.binding
        tensors = {"states": binding.example_states, "actions": binding.example_actions}
        file = {} if binding.file is None else {"file": as_tensor(binding.file)}
        return Stored(tensors | file, self.spec.as_given())

    @classmethod
    def restore(cls, stored: Stored, summary: DatasetSummary) -> "Policy":
        tensors = stored.tensors
        file = tensors["file"].tobytes() if "file" in tensors else None
        return cls(
            POLICY_SPEC.validate_python(stored.facts), file, summary, tensors["states"], tensors["actions"]
        )

    def _check_fields(self) -> None:
        spec, width = self.spec, len(self.binding.actions.columns)
        if self.binding.is_discrete:
            if np.any(spec.noise_std) or spec.clip:
                raise refuse(
                    "noise_std and clip are for continuous actions, and the log's are discrete. "
                    "Use epsilon, or read the log with action_type continuous."
                )
            self.binding.codes(spec.actions or [])
        elif spec.epsilon or spec.actions:
            raise refuse("epsilon and actions are for discrete actions, and the log's are continuous.")
        for field, values in (("noise_std", spec.noise_std), ("clip", spec.clip[0] if spec.clip else 0)):
            if len(as_list(values)) not in (1, width):
                raise refuse(
                    f"{field} needs one value, or {width}: one for each action column.", "wrong_shape"
                )

    @property
    def stands_in_log(self) -> bool:
        return self._actor.at_observations is not None

    def at_states(self, states: Array) -> Array:
        if self._actor.at_states is None:
            raise FdeError(
                "actions_required", "This policy is known only in the log's rows. Name the actions."
            )
        return self._with_epsilon(self._actor.at_states(states))

    def at_observations(self, log: Transitions, indices: Array | slice = slice(None)) -> Array:
        if self._actor.at_observations is None:
            return self.at_states(log.observations[indices])
        return self._with_epsilon(self._actor.at_observations(log)[indices])

    def _with_epsilon(self, choices: Array) -> Array:
        if not self.spec.epsilon:
            return choices
        return (1 - self.spec.epsilon) * choices + self.spec.epsilon * self._uniform / self._uniform.sum()

    def draw(self, choices: Array, normal: Array) -> Array:
        """Continuous actions, from choices and standard normal noise that broadcast together."""
        actions = choices + np.array(self.spec.noise_std) * normal
        return np.clip(actions, *self.spec.clip) if self.spec.clip else actions

    def spread_out(self, choices: Array) -> Array:
        """Equally likely continuous actions, (n, k, columns), that stand for the noisy policy."""
        count = max(choices.shape[1], NOISE_POINTS if np.any(self.spec.noise_std) else 1)
        normal = ndtri(even_points(count, choices.shape[2]))
        # Midpoints fall short of unit variance.
        normal /= normal.std(0) if count > 1 else 1
        return self.draw(choices[:, np.arange(count) % choices.shape[1]], normal)

    def describe(self, log: Transitions | None = None) -> PolicyBinding:
        return PolicyBinding(
            kind=self.spec.kind,
            inputs=[column.name for column in self.binding.input_columns],
            actions=self._actor.outputs,
            output_name=self._actor.output_name,
            agreement=None if log is None else self._agreement(log),
        )

    def _agreement(self, log: Transitions) -> float:
        rows = log.sample_rows(AGREEMENT_ROWS)
        choices, taken = self.at_observations(log, rows), log.actions[rows]
        if log.is_discrete:
            return float(np.nan_to_num(choices[np.arange(len(rows)), taken]).mean())
        ranges = np.ptp(self.binding.actions.range, axis=0)
        distances = np.abs(self.spread_out(choices) - taken[:, None])
        return float((distances <= AGREEMENT_TOLERANCE * ranges).all(2).mean())
