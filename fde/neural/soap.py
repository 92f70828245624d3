"""SOAP (Vyas et al., 2024, arXiv:2409.11321): Adam, in the eigenbasis of each layer's gradients."""

import math

import torch
from torch import Tensor

MOMENTUM, SQUARES, COVARIANCES = 0.95, 0.99, 0.98
EARLY_REFRESHES, REFRESH_STEPS = (1, 5, 15), 40
# A side longer than this costs more to rotate than it gains.
LONGEST_ROTATED = 256


class Soap:
    def __init__(self, layers: list[Tensor]) -> None:
        self._layers = layers
        self._means = [torch.zeros_like(layer) for layer in layers]
        self._squares = [torch.zeros_like(layer) for layer in layers]
        self._bases = [
            [
                torch.eye(size, device=layer.device) if size <= LONGEST_ROTATED else None
                for size in layer.shape
            ]
            for layer in layers
        ]
        self._covariances = [
            [None if b is None else torch.zeros_like(b) for b in pair] for pair in self._bases
        ]

    def state(self) -> list[Tensor]:
        sides = [side for pair in self._bases + self._covariances for side in pair if side is not None]
        return self._means + self._squares + sides

    def step(self, gradients: list[Tensor], rate: float, count: int) -> None:
        """`count` is 1 at the first step."""
        if count % 2 or count < REFRESH_STEPS:
            for gradient, (rows, columns) in zip(gradients, self._covariances, strict=True):
                if rows is not None:
                    rows.addmm_(gradient, gradient.T, beta=COVARIANCES)
                if columns is not None:
                    columns.addmm_(gradient.T, gradient, beta=COVARIANCES)
        if count % REFRESH_STEPS == 0 or count in EARLY_REFRESHES:
            self._refresh_bases()

        rotated = []
        for gradient, (left, right) in zip(gradients, self._bases, strict=True):
            gradient = gradient if left is None else left.T @ gradient
            rotated.append(gradient if right is None else gradient @ right)
        torch._foreach_lerp_(self._means, rotated, 1 - MOMENTUM)
        torch._foreach_mul_(self._squares, SQUARES)
        torch._foreach_addcmul_(self._squares, rotated, rotated, 1 - SQUARES)
        roots = torch._foreach_sqrt(self._squares)
        torch._foreach_add_(roots, 1e-12)
        size = rate * math.sqrt(1 - SQUARES**count) / (1 - MOMENTUM**count)
        for layer, update, (left, right) in zip(
            self._layers, torch._foreach_div(self._means, roots), self._bases, strict=True
        ):
            update = update if left is None else left @ update
            layer.add_(update, alpha=-size) if right is None else layer.addmm_(update, right.T, alpha=-size)

    def _refresh_bases(self) -> None:
        for mean, square, bases, covariances in zip(
            self._means, self._squares, self._bases, self._covariances, strict=True
        ):
            for side, (basis, covariance) in enumerate(zip(bases, covariances, strict=True)):
                if basis is None or covariance is None:
                    continue
                # The ridge keeps the solver off matrices of exact zeros, on which it can fail.
                ridge = 1e-9 * torch.eye(len(basis), device=basis.device)
                fresh = torch.linalg.eigh(covariance / (covariance.trace() + 1e-30) + ridge)[1]
                turn = fresh.T @ basis
                for moment, change in ((mean, turn), (square, turn.square())):
                    moment.copy_(moment @ change.T if side else change @ moment)
                basis.copy_(fresh)
