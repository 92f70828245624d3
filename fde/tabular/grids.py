"""Chooses the atoms on which a table's distributions stand."""

import numpy as np

from fde.arrays import Array


def split_between(atoms: Array, values: Array) -> tuple[Array, Array]:
    """The atom below each value, and the share for the atom above that keeps the value's mean."""
    below = (np.searchsorted(atoms, values, side="right") - 1).clip(0, len(atoms) - 2)
    upper = ((values - atoms[below]) / (atoms[below + 1] - atoms[below])).clip(0, 1)
    # Rounding must not leak mass off an exact atom.
    return below, np.where(np.abs(upper - upper.round()) < 1e-9, upper.round(), upper)


def first_grid(core: tuple[float, float], span: tuple[float, float], count: int) -> Array:
    """Even over the core, and ever wider from there to the ends of the span."""
    spacing = (core[1] - core[0]) / count
    tails = [
        edge + np.sign(end - edge) * np.geomspace(spacing, max(abs(end - edge), spacing), count // 8)
        for edge, end in zip(core, span, strict=True)
    ]
    return np.unique(np.concatenate([np.linspace(*core, count), *tails]).clip(*span))


def refined_grid(atoms: Array, mass: Array, count: int) -> Array:
    """Dense where `mass` lies. The square root, the best rule for W1, keeps atoms in the tails."""
    between = mass[:-1] + mass[1:]
    demands = between, np.sqrt(between * np.diff(atoms)), np.ones(len(between))
    demand = sum(share * part / part.sum() for share, part in zip((0.3, 0.65, 0.05), demands, strict=True))
    return np.interp(np.linspace(0, 1, count), np.append(0, np.cumsum(demand)), atoms)


def with_pins(grid: Array, pins: Array) -> Array:
    """Adds atoms that must stand exactly, in place of any that all but coincide with them."""
    pins = np.unique(pins[(pins >= grid[0]) & (pins <= grid[-1])])
    if not len(pins):
        return np.unique(grid)
    distance = np.abs(grid[:, None] - pins).min(1)
    return np.union1d(grid[distance > 1e-13 * (grid[-1] - grid[0])], pins)
