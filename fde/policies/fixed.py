"""Policies that do not look at the state."""

import numpy as np

from fde.arrays import Array, even_points
from fde.policies.binding import Actor, Binding
from fde.specs.policy import ConstantPolicy, UniformPolicy

UNIFORM_POINTS = 64


def _always(choices: Array) -> Actor:
    return Actor(lambda states: np.broadcast_to(choices, (len(states), *choices.shape[1:])))


def bind_constant(spec: ConstantPolicy, binding: Binding) -> Actor:
    return _always(binding.fixed(spec.action))


def bind_uniform(spec: UniformPolicy, binding: Binding) -> Actor:
    """Over `actions` or within `clip` where given, else over what the log holds."""
    if binding.is_discrete:
        codes = binding.codes(spec.actions or binding.actions.labels)
        return _always(binding.certain(codes).mean(0, keepdims=True))
    columns = binding.actions.columns
    low, high = np.array(spec.clip or binding.actions.range)
    return _always((low + (high - low) * even_points(UNIFORM_POINTS, len(columns)))[None])
