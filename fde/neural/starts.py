"""The log's initial states, kept with a fit so that it can describe the return from them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from fde.arrays import Array, thinned
from fde.neural.actions import Actions, Choices
from fde.neural.network import Network
from fde.neural.rows import Rows, with_clock

MOST_STATES, MOST_CELLS = 8_192, 2**23


def unsupported_share(share: Network | None, actions: Actions, states: Tensor, supported: Choices) -> Array:
    later = 0 if share is None else actions.over(share, states, supported)[..., 0]
    return (supported.leak + (supported.probabilities * later).sum(1)).clamp(0, 1).cpu().double().numpy()


@dataclass
class Starts:
    """A sample of them, each with one action that the policy takes there."""

    states: Array
    actions: Array
    weights: Array
    """(1 + replicates, pairs). A row sums to less than 1 by the chance of the worst case."""
    share: Array

    @classmethod
    def sample(cls, rows: Rows, share: Network | None, falls_back: bool) -> Self:
        task, rng = rows.task, rows.trainer.rng("starts")
        first, most = task.log.start_rows(task.settings.start), min(MOST_STATES, MOST_CELLS // rows.width)
        first, weights = thinned(first, task.log.weights_of(first), most)
        observations, draws = rows.tensor(first), 2 * int(np.clip(most // len(first) // 2, 1, 64))
        states, supported = rows.states[observations], rows.choices(observations, rng, False, draws)
        shares = unsupported_share(share, rows.actions, with_clock(states, None, rows.horizon), supported)
        choices = rows.choices(observations, rng, falls_back, draws)
        chances = (choices.probabilities.cpu().numpy() * weights[:, None]).ravel()
        # With no supported choice at all, one pair of no weight stands in.
        pairs = np.flatnonzero(chances) if chances.any() else np.zeros(1, int)
        pairs, kept = thinned(pairs, chances[pairs] + 1e-300, 2 * most)
        state, choice = np.divmod(pairs, choices.probabilities.shape[1])
        kept = kept * np.array([factor[first[state]] for factor in task.row_factors()])
        return cls(
            states.cpu().numpy()[state],
            rows.actions.listed(choices).cpu().numpy()[state, choice],
            kept / kept.sum(1, keepdims=True) * chances.sum(),
            weights[None] @ shares,
        )
