"""Solves a process for the distribution of every pair's return."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import ndtr

from fde.arrays import Array
from fde.backup import possible_returns
from fde.distributions.atoms import Atoms
from fde.errors import FdeError
from fde.tabular import grids
from fde.tabular.process import MOST_SWEEPS, Moments, Process, solve
from fde.tabular.sweep import Routes, Sweep, projection

MOST_EXACT_ATOMS, FINE_ATOMS, COARSE_ATOMS, FEWEST_ATOMS = 8_192, 2_048, 256, 64
MOST_REWARD_NODES, FEWEST_REWARD_NODES, MOST_ZOOMS = 128, 16, 6
# Cells in the stored table, products in one sweep and in all, and routes times sweeps.
TABLE_BUDGET, SWEEP_BUDGET, SOLVE_BUDGET, ROUTE_BUDGET = 2**24, 2**23, 2**29, 2**22
SWEEPS_PER_HORIZON = 6
# Rewards of many values give smooth returns, which need less detail in a large table.
SPLIT_ROUTES, SPLIT_SWEEP_BUDGET = 2**14, 2**21
EXACT_TOLERANCE, GRID_TOLERANCE = 1e-10, 1e-3
# A grid widens what is projected on it. Past this share of the spread, that is taken out again.
SPREAD_TOLERANCE = 0.01


@dataclass
class Solution:
    """Row i puts masses[i] on shift[i] + scale[i] · atoms. Pairs come first, then states."""

    atoms: Array
    masses: Array
    shift: Array
    scale: Array

    def atoms_at(self, rows: Any, factor: float) -> Atoms:
        """The laws of `factor` times these rows' returns."""
        masses = self.masses[rows].astype(float)
        values = factor * (self.shift[rows][..., None] + self.scale[rows][..., None] * self.atoms)
        return Atoms(
            torch.from_numpy(masses / masses.sum(-1, keepdims=True).clip(1e-300)), torch.from_numpy(values)
        )


def solve_distributions(process: Process, reward: Array, moments: Moments) -> tuple[Solution, bool]:
    """Also says whether the atoms are the exact returns."""
    solver = _Solver(process, reward, moments, MOST_REWARD_NODES)
    pair_masses, atoms, is_exact = solver.run()
    return _matched(solver, pair_masses, atoms, SPREAD_TOLERANCE), is_exact


def solve_on(process: Process, reward: Array, atoms: Array, are_exact: bool) -> Solution:
    """Quicker and rougher, for replicates: their means and variances are exact all the same."""
    solver = _Solver(
        process, reward, process.moments(reward), MOST_REWARD_NODES if are_exact else FEWEST_REWARD_NODES
    )
    sweep, masses, _ = solver.settle(atoms, None, 1e-5 if are_exact else 20 * GRID_TOLERANCE)
    return _matched(solver, sweep.to_pairs(masses), atoms, SPREAD_TOLERANCE * are_exact)


def _matched(solver: "_Solver", pair_masses: Array, atoms: Array, tolerance: float) -> Solution:
    process = solver.process
    pair_masses = pair_masses / pair_masses.sum(1, keepdims=True).clip(1e-300)
    masses = np.vstack([pair_masses, process.choice @ pair_masses])
    means, variances = np.hstack([[solver.means, solver.variances], solver.state_moments])
    held_means = masses @ atoms
    centred = atoms - atoms.mean()
    held_stds = np.sqrt((masses @ centred**2 - (masses @ centred) ** 2).clip(0))
    stds = np.sqrt(variances)
    slack = tolerance * stds + 1e-7 * np.ptp(atoms)
    is_off = np.maximum(np.abs(held_stds - stds), np.abs(held_means - means)) > slack
    scale = np.where(is_off, stds / held_stds.clip(1e-9 * np.ptp(atoms)), 1)
    shift = np.where(is_off, means - scale * held_means, 0)
    stored = masses if masses.size <= TABLE_BUDGET // 8 else masses.astype(np.float32)
    return Solution(atoms, stored, shift, scale)


class _Solver:
    def __init__(self, process: Process, reward: Array, moments: Moments, reward_nodes: int) -> None:
        self.process, self.reward = process, reward
        self.means, self.variances, mean_range = moments
        self.state_moments = process.mixed_moments(self.means, self.variances)
        self.sweeps = sweeps = 10 + (
            process.horizon
            or SWEEPS_PER_HORIZON * solve(process.gamma * process.steps, np.ones(process.states)).max()
        )
        nodes = min(ROUTE_BUDGET / (process.states * sweeps), reward_nodes)
        split = min(nodes, SPLIT_ROUTES / process.states)
        self.routes = Routes(process, reward, *(int(max(n, FEWEST_REWARD_NODES)) for n in (nodes, split)))
        work = len(self.routes.node) + self.routes.of_states.nnz // 8 + process.states
        affordable = (
            min(SWEEP_BUDGET if self.routes.is_exact else SPLIT_SWEEP_BUDGET, SOLVE_BUDGET / sweeps) / work
        )
        self.most_atoms = int(max(FEWEST_ATOMS, min(TABLE_BUDGET / process.pairs, affordable)))

        spread = math.sqrt(self.variances.max())
        reach = 25 * max(spread, np.abs(reward).max()) or 1.0
        low, high = mean_range[0] - reach, mean_range[1] + reach
        # Where the rewards bound the return, no atom is wasted beyond that.
        steps = min(process.horizon or math.inf, 1 / (1 - process.gamma) if process.gamma < 1 else math.inf)
        if steps < math.inf:
            low, high = max(low, steps * min(reward.min(), 0)), min(high, steps * max(reward.max(), 0))
        margin = 1e-9 * reach
        self.span = low - margin, high + margin
        self.core = (
            max(low, mean_range[0] - 4 * spread) - margin,
            min(high, mean_range[1] + 4 * spread) + margin,
        )

    def run(self) -> tuple[Array, Array, bool]:
        process = self.process
        last = np.unique(np.append(self.reward[~process.goes_on], [0.0] * bool(process.horizon)))
        most = min(MOST_EXACT_ATOMS, 8 * self.most_atoms)
        going_on = self.routes.rewards if self.routes.is_exact else np.empty(0)
        returns, are_all = possible_returns(last, going_on, process.gamma, self.span, most)
        if are_all and self.routes.is_exact and (~process.goes_on).sum() + bool(process.horizon) > 1:
            # Two atoms at least, so that every value has a pair to fall between.
            atoms = np.union1d(returns, [self.span[1] + 1] * (len(returns) == 1))
            sweep, masses, _ = self.settle(atoms, None, EXACT_TOLERANCE)
            return sweep.to_pairs(masses), atoms, True

        fine = min(FINE_ATOMS, self.most_atoms)
        coarse, pins = min(COARSE_ATOMS, fine), np.append(returns[: fine // 8], 0)
        atoms, start, width = grids.first_grid(self.core, self.span, coarse), None, math.inf
        # A rare disaster makes the first grid far too wide for the ordinary returns, so zoom in.
        for zoom in range(MOST_ZOOMS):
            sweep, masses, seen = self.settle(atoms, start, 10 * GRID_TOLERANCE)
            pooled = seen + sweep.to_pairs(masses)[:-1].mean(0)
            quartiles = np.interp([0.25, 0.75], np.cumsum(pooled) / pooled.sum(), atoms)
            is_sharp = np.ptp(quartiles) > min(0.7 * width, np.ptp(self.core) / 32) or zoom == MOST_ZOOMS - 1
            grid = grids.refined_grid(atoms, pooled, fine if is_sharp else coarse)
            start, width = (atoms, masses), np.ptp(quartiles)
            atoms = grids.with_pins(grid, pins) if is_sharp else np.unique(grid)
            if is_sharp:
                break
        sweep, masses, _ = self.settle(atoms, start, GRID_TOLERANCE)
        return sweep.to_pairs(masses), atoms, False

    def settle(
        self, atoms: Array, start: tuple[Array, Array] | None, tolerance: float
    ) -> tuple[Sweep, Array, Array]:
        """Returns the operator, the states' masses, and the mass that each atom had to hold."""
        process = self.process
        # Single precision loses about 1e-7 of the mass in each sweep.
        is_rough = 1e-6 * self.sweeps < tolerance
        sweep = Sweep(process, self.reward, self.routes, atoms, np.float32 if is_rough else float)
        if process.horizon is not None:
            masses = np.tile(projection(atoms, np.zeros(1)).toarray().T, (process.states, 1))
            seen = masses.mean(0)
            for _ in range(process.horizon - 1):
                masses = sweep.to_states(masses)
                seen += masses.mean(0)
            return sweep, masses, seen / process.horizon

        masses = self._gaussians(atoms) if start is None else (projection(atoms, start[0]) @ start[1].T).T
        # What is left of the first guess shrinks with the discount and with every ending.
        left, horizon = np.ones(process.states), 0.0
        for count in range(MOST_SWEEPS):
            previous, masses = masses, sweep.to_states(masses)
            horizon, left = horizon + left.max(), process.gamma * process.steps @ left
            if count % 8 == 0:
                change = np.abs(np.cumsum(masses - previous, axis=1)).max()
                remaining = horizon / max(1 - left.max(), 1e-9)
                if change * remaining < tolerance or left.max() < 1e-4 * tolerance:
                    return sweep, masses, masses.mean(0)
        raise FdeError("not_converged", "Episodes last too long to solve for. Lower gamma, or set a horizon.")

    def _gaussians(self, atoms: Array) -> Array:
        means, variances = (moment[:, None] for moment in self.state_moments)
        below = ndtr(((atoms[1:] + atoms[:-1]) / 2 - means) / np.sqrt(variances).clip(1e-9 * np.ptp(atoms)))
        return np.diff(below, prepend=0, append=1)
