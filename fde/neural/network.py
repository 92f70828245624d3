"""A small perceptron. At this size autograd's bookkeeping costs as much as the arithmetic, so the
backward pass is written out."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import silu

from fde.arrays import Array

# Rows that stay in the processor's cache.
BLOCK_ROWS = 2_048


class Network:
    def __init__(self, layers: list[Tensor]) -> None:
        """Each layer is (inputs + 1, outputs), with its biases as the last row."""
        self.layers = layers
        self._views = [(layer[:-1], layer[-1]) for layer in layers]

    @classmethod
    def random(cls, widths: Sequence[int], rng: np.random.Generator, device: torch.device) -> Self:
        layers = []
        for depth, (inputs, outputs) in enumerate(pairwise(widths)):
            is_first, is_last = depth == 0, depth == len(widths) - 2
            layer = rng.standard_normal((inputs + 1, outputs))
            layer[:-1] *= (0.01 if is_last else 1 if is_first else 1.3) / math.sqrt(inputs)
            # The first layer's kinks start spread over the data.
            layer[-1] *= 0.5 * (is_first and not is_last)
            layers.append(torch.tensor(layer, dtype=torch.float32, device=device))
        return cls(layers)

    def copy(self) -> Self:
        return type(self)([layer.clone() for layer in self.layers])

    def features(self, inputs: Tensor) -> Tensor:
        for weights, biases in self._views[:-1]:
            inputs = silu(torch.addmm(biases, inputs, weights), inplace=True)
        return inputs

    def __call__(self, inputs: Tensor) -> Tensor:
        weights, biases = self._views[-1]
        parts = inputs.split(BLOCK_ROWS) if inputs.is_cpu else [inputs]
        return torch.cat([torch.addmm(biases, self.features(part), weights) for part in parts])

    def forward(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The outputs, and what `backward` needs."""
        tape = [inputs]
        for weights, biases in self._views[:-1]:
            tape.append(torch.addmm(biases, tape[-1], weights))
            tape.append(silu(tape[-1]))
        weights, biases = self._views[-1]
        return torch.addmm(biases, tape[-1], weights), tape

    def backward(self, tape: list[Tensor], slope: Tensor, gradient: "Network") -> None:
        """From the loss's gradient at the outputs, fills `gradient` with that of each layer."""
        for depth in reversed(range(len(self.layers))):
            of_weights, of_biases = gradient._views[depth]
            torch.mm(tape[2 * depth].T, slope, out=of_weights)
            torch.sum(slope, 0, out=of_biases)
            if depth:
                slope = torch.ops.aten.silu_backward(slope @ self._views[depth][0].T, tape[2 * depth - 1])

    def weights(self) -> list[Tensor]:
        """Without the biases."""
        return [weights for weights, _ in self._views]

    def store(self) -> dict[str, Array]:
        return {str(depth): layer.cpu().numpy() for depth, layer in enumerate(self.layers)}

    @classmethod
    def restore(cls, stored: dict[str, Array]) -> Self:
        return cls([torch.tensor(stored[str(depth)]) for depth in range(len(stored))])
