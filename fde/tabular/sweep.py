"""The distributional Bellman operator on fixed atoms, as sparse products."""

import numpy as np
from scipy import sparse

from fde.arrays import Array
from fde.tabular.grids import split_between
from fde.tabular.process import Process


def projection(atoms: Array, values: Array, offsets: Array | int = 0, size: int = 0) -> sparse.csc_array:
    """The matrix that moves a mass at each value onto its two nearest atoms."""
    below, upper = split_between(atoms, values)
    rows = np.stack([below + offsets, below + offsets + 1], -1).ravel().astype(np.int32)
    columns = np.arange(0, len(rows) + 1, 2, dtype=np.int32)
    shares = np.stack([1 - upper, upper], -1).ravel()
    return sparse.csc_array((shares, rows, columns), (size or len(atoms), values.size))


class Routes:
    """Edges that go on, merged by next state and reward, since those share a push-forward."""

    def __init__(self, process: Process, reward: Array, most_rewards: int) -> None:
        on = process.goes_on
        pair, probability, next_state = process.pair[on], process.probability[on], process.next_state[on]
        self.rewards, node = np.unique(reward[on], return_inverse=True)
        self.is_exact = len(self.rewards) <= most_rewards
        if not self.is_exact:
            levels = np.linspace(0, 1, most_rewards // 2)
            spaced = np.linspace(self.rewards[0], self.rewards[-1], len(levels))
            self.rewards = np.union1d(np.quantile(reward[on], levels), spaced)
            below, upper = split_between(self.rewards, reward[on])
            node, probability = (
                np.append(below, below + 1),
                np.append(1 - upper, upper) * np.tile(probability, 2),
            )
            pair, next_state = np.tile(pair, 2), np.tile(next_state, 2)
        keys, route = np.unique(next_state * len(self.rewards) + node, return_inverse=True)
        self.next_state, self.node = np.divmod(keys, max(len(self.rewards), 1))
        self.of_pairs = sparse.csr_array((probability, (pair, route)), (process.pairs, len(keys)))
        self.of_states = process.choice @ self.of_pairs


class Sweep:
    def __init__(self, process: Process, reward: Array, routes: Routes, atoms: Array) -> None:
        self.routes, count = routes, len(atoms)
        offsets = count * np.arange(len(routes.node))[:, None]
        moved = (routes.rewards[:, None] + process.gamma * atoms)[routes.node]
        self._push = projection(atoms, moved, offsets, moved.size)
        ends = ~process.goes_on
        edges = np.arange(ends.sum())
        ending = sparse.csr_array(
            (process.probability[ends], (process.pair[ends], edges)), (process.pairs, len(edges))
        )
        self._pair_endings = ending @ projection(atoms, reward[ends]).T
        self._state_endings = (process.choice @ self._pair_endings).toarray()

    def _pushed(self, masses: Array) -> Array:
        gathered = masses[self.routes.next_state]
        return np.asarray(self._push @ gathered.ravel() if gathered.size else gathered).reshape(
            gathered.shape
        )

    def to_states(self, masses: Array) -> Array:
        """From each state's masses, of shape (states, atoms), to those one step earlier."""
        return np.asarray(self.routes.of_states @ self._pushed(masses) + self._state_endings)

    def to_pairs(self, masses: Array) -> Array:
        return np.asarray(self.routes.of_pairs @ self._pushed(masses) + self._pair_endings)
