"""Which states the log has been near."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

LANDMARKS, ROWS_PER_LANDMARK = 256, 32
BOX_MARGIN, DISTANCE_MARGIN = 0.25, 2
# In standard deviations. With few columns, landmarks lie so close that any new tail state would be far.
LEAST_REACH = 2
BLOCK_ROWS = 1_024


def nearest(points: Tensor, landmarks: Tensor) -> Tensor:
    """The distance to each point's nearest landmark."""
    lengths = landmarks.square().sum(1)
    closest = [
        torch.addmm(lengths, block, landmarks.T, alpha=-2).amin(1) + block.square().sum(1)
        for block in points.split(BLOCK_ROWS)
    ]
    return torch.cat(closest).clamp(min=0).sqrt()


@dataclass
class Territory:
    """A state is known if it is near the range of every column, and not far from every landmark."""

    box: Tensor
    landmarks: Tensor
    reach: Tensor

    @classmethod
    def around(cls, states: Tensor, sample: Tensor) -> Self:
        # Each landmark is the state furthest from those before it, so that thin fringes get some.
        distances, chosen = torch.full_like(sample[:, 0], torch.inf), [0]
        lengths = sample.square().sum(1)
        for _ in range(min(LANDMARKS, len(sample) // ROWS_PER_LANDMARK) - 1):
            squared = torch.addmv(lengths, sample, sample[chosen[-1]], alpha=-2) + lengths[chosen[-1]]
            distances = torch.minimum(distances, squared)
            chosen.append(int(distances.argmax()))
        box, landmarks = torch.stack(states.aminmax(dim=0)), sample[chosen]
        margin = BOX_MARGIN * (box[1] - box[0]) + 1e-5
        reach = (DISTANCE_MARGIN * nearest(states, landmarks).max()).clamp(min=LEAST_REACH)
        return cls(torch.stack([box[0] - margin, box[1] + margin]), landmarks, reach)

    def holds(self, states: Tensor) -> Tensor:
        in_box = ((states >= self.box[0]) & (states <= self.box[1])).all(1)
        return in_box & (nearest(states, self.landmarks) <= self.reach)
