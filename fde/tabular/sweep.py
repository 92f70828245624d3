"""The distributional Bellman operator on fixed atoms, as sparse products."""

import numpy as np
from scipy import sparse

from fde.arrays import Array
from fde.tabular.grids import split_between
from fde.tabular.process import Process

NEGLIGIBLE = 1e-24


def projection(atoms: Array, values: Array) -> sparse.csc_array:
    """The matrix that moves a mass at each value onto its two nearest atoms."""
    return _split_matrix(*_splits(atoms, values, float), len(atoms))


def _splits(atoms: Array, values: Array, precision: type) -> tuple[Array, Array]:
    below, upper = split_between(atoms, values)
    return np.stack([below, below + 1], -1, dtype=np.int32), np.stack([1 - upper, upper], -1, dtype=precision)


def _split_matrix(rows: Array, shares: Array, size: int) -> sparse.csc_array:
    columns = np.arange(0, rows.size + 1, 2, dtype=np.int32)
    return sparse.csc_array((shares.ravel(), rows.ravel(), columns), (size, rows.size // 2))


class Routes:
    """Edges that go on, merged by next state and reward, since those share a push-forward."""

    def __init__(self, process: Process, reward: Array, most_exact: int, nodes: int) -> None:
        """Over `most_exact` different rewards are split between about so many `nodes`."""
        on = process.goes_on
        pair, probability, next_state = process.pair[on], process.probability[on], process.next_state[on]
        ordered = np.sort(reward[on])
        self.rewards = ordered[np.diff(ordered, prepend=-np.inf) > 0]
        self.is_exact = len(self.rewards) <= most_exact
        if self.is_exact:
            node = np.searchsorted(self.rewards, reward[on])
        else:
            quantiles = ordered[np.linspace(0, len(ordered) - 1, nodes // 2).astype(int)]
            self.rewards = np.union1d(quantiles, np.linspace(ordered[0], ordered[-1], nodes // 2))
            below, upper = split_between(self.rewards, reward[on])
            node, probability = (
                np.append(below, below + 1),
                np.append(1 - upper, upper) * np.tile(probability, 2),
            )
            pair, next_state = np.tile(pair, 2), np.tile(next_state, 2)
        keys = next_state * len(self.rewards) + node
        is_used = np.bincount(keys) > 0
        self.next_state, self.node = np.divmod(np.flatnonzero(is_used), max(len(self.rewards), 1))
        route = (np.cumsum(is_used) - 1)[keys]
        self.of_pairs = sparse.csr_array((probability, (pair, route)), (process.pairs, len(self.node)))
        self.of_states = process.choice @ self.of_pairs


class Sweep:
    def __init__(
        self, process: Process, reward: Array, routes: Routes, atoms: Array, precision: type
    ) -> None:
        """`precision` is that of the sweeps between states, whose speed is that of the memory."""
        self.routes, self._of_states = routes, routes.of_states.astype(precision)
        rows, shares = _splits(atoms, routes.rewards[:, None] + process.gamma * atoms, precision)
        offsets = len(atoms) * np.arange(len(routes.node), dtype=np.int32)[:, None, None]
        self._push = _split_matrix(
            rows[routes.node] + offsets, shares[routes.node], len(offsets) * len(atoms)
        )
        ends = ~process.goes_on
        edges = np.arange(ends.sum())
        ending = sparse.csr_array(
            (process.probability[ends], (process.pair[ends], edges)), (process.pairs, len(edges))
        )
        self._pair_endings = ending @ projection(atoms, reward[ends]).T
        self._state_endings = (process.choice @ self._pair_endings).toarray()

    def _pushed(self, masses: Array) -> Array:
        # Masses that fade below the smallest normal number would slow the processor a hundredfold.
        gathered = np.where(np.abs(masses) > NEGLIGIBLE, masses, 0).astype(self._push.dtype, copy=False)[
            self.routes.next_state
        ]
        return np.asarray(self._push @ gathered.ravel() if gathered.size else gathered).reshape(
            gathered.shape
        )

    def to_states(self, masses: Array) -> Array:
        """From each state's masses, of shape (states, atoms), to those one step earlier."""
        return np.asarray(self._of_states @ self._pushed(masses) + self._state_endings)

    def to_pairs(self, masses: Array) -> Array:
        return np.asarray(self.routes.of_pairs @ self._pushed(masses) + self._pair_endings)
