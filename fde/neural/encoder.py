"""A frozen ONNX model that turns states, such as images, into features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fde.arrays import Array
from fde.errors import FdeError
from fde.policies.onnx_model import OnnxModel


@dataclass
class Encoder:
    file: Array
    examples: Array

    @cached_property
    def _model(self) -> OnnxModel:
        model = OnnxModel(self.file.tobytes(), None, self.examples)
        if model.samples:
            raise FdeError(
                "invalid_encoder", "The encoder draws random numbers. Export it in evaluation mode."
            )
        return model

    def __call__(self, states: Array) -> Array:
        features = self._model(states)
        if not np.isfinite(features).all():
            raise FdeError("invalid_encoder", "The encoder gives NaN or infinity for some states.")
        return features
