import numpy as np

from fde.arrays import Array
from fde.errors import listing
from fde.policies.binding import Actor, Binding, refuse, require_numbers
from fde.specs.policy import LinearPolicy


def bind(spec: LinearPolicy, binding: Binding) -> Actor:
    weights, bias = np.array(spec.weights), np.array(spec.bias or 0.0)
    if weights.shape[1] != len(binding.input_places):
        raise refuse(
            f"Each row of weights has {weights.shape[1]} values, but the policy reads "
            f"{len(binding.input_places)} columns: {listing(c.name for c in binding.input_columns)}.",
            "wrong_shape",
        )
    interpret, outputs = binding.interpreter(spec.output, len(weights))
    # A missing value does no harm in a column that has no weight.
    used = weights.any(0)

    def at_states(states: Array) -> Array:
        return interpret(require_numbers(binding.numeric_inputs(states)[:, used] @ weights.T[used] + bias))

    return Actor(at_states, outputs=outputs)
