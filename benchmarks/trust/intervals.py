"""How often 95% intervals hold the truth, and how wide they are against the estimates' real scatter.

python -m benchmarks.trust.intervals [machine] [greenhouse] [trading] [--quick]
"""

import argparse
import time

import numpy as np
import torch
from numpy.random import Generator

from benchmarks.accuracy import ours, scoring
from benchmarks.accuracy.reporting_problems import greenhouse, trading
from benchmarks.accuracy.simulation import Array, Controller, Problem, collect_log, roll_out, truth
from benchmarks.reporting import markdown_table
from fde.specs.query import Query


def machine() -> Problem:
    """Six levels of wear, noisy income, repairs, and a loss that grows likelier with wear."""

    def step(states: Array, actions: Array, rng: Generator) -> tuple[Array, Array, Array]:
        wear, count = states[:, 0] * (actions == 0), len(states)
        income = 5 - wear / 2 - 6 * actions + rng.normal(size=count) - 20 * (rng.random(count) < 0.02 * wear)
        return np.minimum(wear + rng.integers(2, size=count), 5)[:, None], income, np.zeros(count, bool)

    target = Controller([[0], [1]], [0, -3.5], 0.1)
    return Problem(
        "machine",
        0.9,
        4_000,
        20,
        lambda n, rng: rng.integers(6, size=(n, 1)),
        step,
        target,
        target.with_randomness(0.6),
    )


def measure(problem: Problem, logs: int, replicates: int) -> list[list[object]]:
    pairs, rng = truth(problem), np.random.default_rng(0)
    states, actions = pairs["states"][:16], pairs["actions"][:16]
    # The stored truth is too noisy to judge intervals by.
    returns = [
        roll_out(problem, states[[pair] * 50_000], actions[[pair] * 50_000], rng) for pair in range(16)
    ]
    true, found, seconds = scoring.figures(np.sort(returns)), [], []
    for seed in range(logs):
        log, start = collect_log(problem, seed), time.process_time()
        # A log that falls just short of coverage counts too, although its hybrid is not quite the policy.
        evaluation = ours.fit(problem, log, seed=seed, replicates=replicates, on_unsupported="behavior")
        seconds.append(time.process_time() - start)
        found.append(evaluation.answer(Query(states=states.tolist(), actions=actions.tolist())))
    start = time.process_time()
    ours.fit(problem, log, on_unsupported="behavior")
    alone, rows = time.process_time() - start, []
    for name, field in (("mean", "mean"), ("cvar05", "cvar")):
        low, high = np.array(
            [[np.ravel(getattr(item.intervals, field)) for item in items] for items in found]
        ).T
        covered = np.mean((true[name] >= low.T) & (true[name] <= high.T))
        width = np.mean((high - low).mean(1) / (1.96 * (high + low).std(1, ddof=1)))
        rows.append([problem.name, logs, replicates, name, covered, width, float(np.median(seconds)), alone])
    return rows


RUNS = {
    "machine": (machine(), 200, 200),
    "greenhouse": (greenhouse(), 40, 10),
    "trading": (trading(), 40, 10),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(RUNS))
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    runs = [(machine(), 3, 200)] if arguments.quick else [RUNS[name] for name in arguments.problems]
    rows = [row for run in runs for row in measure(*run)]
    print(
        markdown_table(
            ["Problem", "Logs", "Replicates", "Figure", "Covered", "Width", "CPU s", "Without"], rows
        )
    )
