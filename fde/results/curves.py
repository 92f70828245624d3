"""The points that draw one distribution. They come from ordinary queries, so every family has them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from fde.arrays import Array
from fde.specs.query import Item
from fde.specs.trust import Interval

CVAR_SHARES = [0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
UNDRAWN_TAIL = 0.001
BINS = 80
FEW_ATOMS = 24


@dataclass
class Curve:
    x: list[float]
    y: list[float]
    band: list[Interval] | None = None
    """A confidence interval for each y."""


@dataclass
class Curves:
    density: Curve
    """The mean density of each bin, or the probability of each atom if `is_discrete`."""
    cdf: Curve
    cvar: Curve
    is_discrete: bool

    @classmethod
    def trace(cls, ask: Callable[..., Item]) -> Self:
        """`ask` takes a query's fields, for a distribution that has an estimate."""
        tails = ask(quantiles=[UNDRAWN_TAIL, 1 - UNDRAWN_TAIL], cvar=CVAR_SHARES, parameters=True)
        low, high = tails.quantiles or []
        atoms = np.array((tails.parameters or {}).get("atoms", []))
        atoms = atoms[(low <= atoms) & (atoms <= high)] if low < high else np.array([low])
        is_discrete = 0 < len(atoms) <= FEW_ATOMS
        points = atoms if is_discrete else _bin_edges(low, high, atoms)
        body = ask(cdf=points.tolist())
        below = np.array(body.cdf)
        if is_discrete:
            x, y = points, np.diff(below, prepend=0)
        else:
            x, y = (points[1:] + points[:-1]) / 2, np.diff(below) / np.diff(points)
        return cls(
            Curve(x.tolist(), y.tolist()),
            Curve(points.tolist(), below.tolist(), body.intervals.cdf if body.intervals else None),
            Curve(CVAR_SHARES, tails.cvar or [], tails.intervals.cvar if tails.intervals else None),
            is_discrete,
        )


def _bin_edges(low: float, high: float, atoms: Array) -> Array:
    edges = np.linspace(low, high, BINS + 1)
    if not len(atoms):
        return np.unique(edges)
    # Even bins would hold now two atoms of a lattice and now three, and draw a ripple that is not there.
    padded = np.concatenate([[2 * atoms[0] - atoms[1]], atoms, [2 * atoms[-1] - atoms[-2]]])
    between = (padded[1:] + padded[:-1]) / 2
    return np.unique(np.append(between[0], between[np.searchsorted(between, edges[1:])]))
