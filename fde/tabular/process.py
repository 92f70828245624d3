"""A Markov reward process, and the exact moments of its return."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import gmres

from fde.arrays import Array
from fde.errors import FdeError

MOST_DENSE_STATES = 2_500
MOST_SWEEPS = 200_000
ENDED = -1
Moments = tuple[Array, Array, Array]
"""The return's mean and variance for each pair, and the range of those means over time."""


@dataclass
class Process:
    """States choose pairs, and pairs lead along edges to states or to an ending."""

    choice: sparse.csr_array
    """(states, pairs)"""
    pair: Array
    probability: Array
    reward: Array
    """(edges, d)"""
    next_state: Array
    gamma: float
    horizon: int | None

    @property
    def pairs(self) -> int:
        return int(self.choice.shape[1])

    @property
    def states(self) -> int:
        return int(self.choice.shape[0])

    @cached_property
    def goes_on(self) -> Array:
        return self.next_state != ENDED

    @cached_property
    def moves(self) -> sparse.csr_array:
        """(pairs, states)"""
        on = self.goes_on
        return sparse.csr_array(
            (self.probability[on], (self.pair[on], self.next_state[on])), (self.pairs, self.states)
        )

    @cached_property
    def steps(self) -> sparse.csr_array:
        """(states, states)"""
        return self.choice @ self.moves

    @property
    def columns(self) -> int:
        return int(self.reward.shape[1])

    @cached_property
    def column_moments(self) -> list[Moments]:
        return [self.moments(reward) for reward in self.reward.T]

    def rerouted(self, next_state: Array, choice: sparse.csr_array | None = None) -> "Process":
        changed = replace(self, next_state=next_state, choice=self.choice if choice is None else choice)
        if np.array_equal(next_state, self.next_state):
            changed.moves = self.moves
        return changed

    def average(self, per_edge: Array) -> Array:
        return np.bincount(self.pair, self.probability * per_edge, self.pairs)

    def at_next(self, per_state: Array) -> Array:
        return np.append(per_state, 0)[self.next_state]

    def moments(self, reward: Array) -> Moments:
        means, variances = np.zeros(self.pairs), np.zeros(self.pairs)
        if self.horizon is None:
            means = self._pair_values(self.average(reward), self.gamma)
            variances = self._pair_values(self._one_step(reward, means)[1], self.gamma**2)
            return means, variances.clip(0), np.array([means.min(), means.max()])
        span = np.zeros(2)
        for _ in range(self.horizon):
            means, added = self._one_step(reward, means)
            variances = added + self.gamma**2 * self.moves @ (self.choice @ variances)
            span = np.array([min(span[0], means.min()), max(span[1], means.max())])
        return means, variances, span

    def _one_step(self, reward: Array, next_means: Array) -> tuple[Array, Array]:
        """A backup's mean, and the variance that this one step adds."""
        values, choosing = self.mixed_moments(next_means, np.zeros(self.pairs))
        outcomes = reward + self.gamma * self.at_next(values)
        means = self.average(outcomes)
        return means, self.average((outcomes - means[self.pair]) ** 2) + self.gamma**2 * self.moves @ choosing

    def mixed_moments(self, means: Array, variances: Array) -> tuple[Array, Array]:
        """From each pair's mean and variance to each state's."""
        values, chosen = self.choice @ means, self.choice.tocoo()
        spread = variances[chosen.col] + (means[chosen.col] - values[chosen.row]) ** 2
        return values, np.bincount(chosen.row, chosen.data * spread, self.states)

    def _pair_values(self, gain: Array, discount: float) -> Array:
        return gain + discount * self.moves @ solve(discount * self.steps, self.choice @ gain)


def solve(steps: sparse.csr_array, gain: Array, horizon: int | None = None) -> Array:
    """v = gain + steps @ v, or the first `horizon` terms of that series."""
    if not gain.any():
        return np.zeros_like(gain)
    values = np.zeros_like(gain)
    if horizon is None and len(gain) <= MOST_DENSE_STATES:
        return np.asarray(linalg.solve(np.eye(len(gain)) - steps.toarray(), gain))
    if horizon is None:
        # Quick where states mix well. The sweeps below finish what it leaves, as on long chains.
        values = gmres(sparse.eye_array(len(gain)) - steps, gain, rtol=1e-13, restart=30, maxiter=10)[0]
    for _ in range(MOST_SWEEPS if horizon is None else horizon):
        previous, values = values, gain + steps @ values
        if np.abs(values - previous).max() <= 1e-13 * np.abs(values).max():
            return values
    if horizon is None:
        raise FdeError("not_converged", "Episodes last too long to solve for. Lower gamma, or set a horizon.")
    return values
