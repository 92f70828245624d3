import numpy as np

from fde.arrays import Array
from fde.policies.binding import Actor, Binding, refuse, require_numbers
from fde.policies.onnx_model import OnnxModel
from fde.specs.policy import OnnxPolicy

# A model that samples is asked again and again: more often where the states are few.
DRAW_BUDGET, FEWEST_DRAWS, MOST_CONTINUOUS_DRAWS, MOST_DISCRETE_DRAWS = 2**20, 4, 64, 2**14


def bind(spec: OnnxPolicy, binding: Binding) -> Actor:
    examples = binding.numeric_inputs(binding.example_states)
    model = OnnxModel(binding.file or b"", spec.output_name, examples)
    interpret, outputs = binding.interpreter(spec.output, model.width)
    most_draws = MOST_DISCRETE_DRAWS if binding.is_discrete else MOST_CONTINUOUS_DRAWS

    def at_states(states: Array) -> Array:
        draws = int(np.clip(DRAW_BUDGET // max(len(states), 1), FEWEST_DRAWS, most_draws))
        draws = draws if model.samples else 1
        model.restart()
        values = require_numbers(model(np.repeat(binding.numeric_inputs(states), draws, axis=0)))
        choices = interpret(_rescaled(values, spec))
        choices = choices.reshape(len(states), draws, choices.shape[-1])
        return choices.mean(1) if binding.is_discrete else choices

    return Actor(at_states, outputs=outputs, output_name=model.output_name)


def _rescaled(values: Array, spec: OnnxPolicy) -> Array:
    if spec.rescale is None:
        return values
    low, high = map(np.array, spec.rescale)
    if low.size not in (1, values.shape[1]):
        raise refuse(f"rescale has {low.size} ranges for {values.shape[1]} outputs.", "wrong_shape")
    if np.abs(values).max(initial=0) > 1.001:
        raise refuse("rescale stretches outputs in [-1, 1], but the model's go beyond. Use clip.")
    return low + (values + 1) / 2 * (high - low)
