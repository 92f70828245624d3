"""The paper's LQR experiment (E.1): Table 4 and Figure 2.

python -m benchmarks.paper.lqr [--quick]
"""

import argparse
import time
from typing import Any

import numpy as np
import torch
from scipy.linalg import solve_discrete_lyapunov

from benchmarks.reporting import IMAGES, markdown_table
from fde.arrays import Array
from fde.errors import FdeError
from fde.evaluation import Evaluation, evaluate
from fde.logs.assemble import assemble
from fde.methods import BUILT_IN
from fde.readers.table import from_arrays
from fde.specs.dataset import DatasetSpec

A, B = np.diag([0.6, 0.8]), np.diag([0.2, 0.1])
Q, R = np.array([[4, 1], [1, 4]]), np.array([[2, 1], [1, 2]])
GAMMA = 0.99
STD = 1 / np.sqrt(1 - GAMMA**2)
VALUE = solve_discrete_lyapunov(np.sqrt(GAMMA) * (A + B).T, Q + R)
POLICY = {"kind": "linear", "weights": [[1, 0], [0, 1]]}
MODEL = {"kind": "linear", "features": "quadratic_form", "std": STD}
SIZES = [300, 400, 500, 700, 1_000]
# Table 4's mean errors at N = 300 and 1,000.
PAPER = {
    "energy": (0.627, 0.100),
    "laplace": (0.336, 0.098),
    "rbf": (0.307, 0.095),
    "pdf_l2": (0.264, 0.094),
    "kl": (0.630, 0.100),
    "fle": (1.567, 1.477),
}


def _points(radius: Array, angle: Array) -> Array:
    return radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]


def _quadratic(points: Array, form: Array) -> Array:
    return np.einsum("ni,ij,nj->n", points, form, points)


def fit(rows: int, seed: int, **settings: Any) -> Evaluation:
    rng = np.random.default_rng([rows, seed])
    radius, angle = rng.random(rows), rng.uniform(0, 2 * np.pi, rows)
    states, actions = (
        _points(radius, angle),
        _points(radius, angle + 2 * np.pi / 5 * rng.integers(5, size=rows)),
    )
    rewards = _quadratic(states, Q) + _quadratic(actions, R) + rng.normal(size=rows)
    arrays = {"state": states, "action": actions, "reward": rewards, "next_state": states @ A + actions @ B}
    log = assemble(from_arrays(arrays, "arrays"), DatasetSpec())
    return evaluate(log, POLICY, gamma=GAMMA, model=MODEL, seed=seed, **settings)


def error(rows: int, seed: int, **settings: Any) -> float:
    """Equation 8 with W1 and q = 1, over d_π: logged states, run on until a geometric time."""
    rng = np.random.default_rng(0)
    states = _points(rng.random(20_000), rng.uniform(0, 2 * np.pi, 20_000))
    states *= np.diag(A + B) ** (rng.geometric(1 - GAMMA, (20_000, 1)) - 1)
    predictions = fit(rows, seed, **settings).predictions(states, states)
    means = np.concatenate([prediction.distribution(np.ones(1)).mean() for prediction in predictions])
    # Between Gaussians of one spread, W1 is the distance of their means.
    return float(np.sqrt(np.mean((means - _quadratic(states, VALUE)) ** 2)))


def _mean_error(rows: int, seeds: int, **settings: Any) -> float:
    try:
        return float(np.mean([error(rows, seed, **settings) for seed in range(seeds)]))
    except FdeError:
        return np.nan


def _plot(curves: dict[str, list[float]]) -> None:
    from matplotlib import pyplot

    _, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for place, (name, errors) in enumerate(curves.items()):
        axes.plot(SIZES, errors, color="black" if name == "default" else f"C{place}", label=name)
        axes.plot([300, 1_000], PAPER.get(name, [np.nan] * 2), "x", color=f"C{place}")
    axes.set(
        yscale="log", xlabel="rows", ylabel="mean error", title="LQR: ours as lines, the paper's as crosses"
    )
    axes.legend(ncols=2)
    pyplot.savefig(IMAGES / "lqr.png", dpi=100)


def main(quick: bool) -> None:
    torch.set_num_threads(1)
    start = time.perf_counter()
    default_seeds, seeds = (5, 1) if quick else (200, 20)
    curves = {"default": [_mean_error(rows, default_seeds) for rows in SIZES]}
    print(
        f"A default fit and its error take "
        f"{(time.perf_counter() - start) / default_seeds / len(SIZES):.3f} s\n"
    )
    table = [["default", curves["default"][0], curves["default"][-1], "", "", "", ""]]
    for name in (info.name for info in BUILT_IN if "linear" in info.models and "scalar" in info.returns):
        sizes = SIZES if name in PAPER and not quick else SIZES[:: len(SIZES) - 1]
        split = [_mean_error(rows, seeds, method=name, split=True) for rows in sizes]
        whole = (
            [""] * 2 if name == "fle" else [_mean_error(rows, seeds, method=name) for rows in (300, 1_000)]
        )
        table.append([f"`{name}`", *whole, split[0], split[-1], *PAPER.get(name, [""] * 2)])
        curves |= {name: split} if name in PAPER else {}
    print(
        markdown_table(
            ["Method", "All rows, 300", "1,000", "Split, 300", "1,000", "Paper, 300", "1,000"], table
        )
    )
    if not quick:
        _plot(curves)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few seeds, and no figure")
    main(parser.parse_args().quick)
