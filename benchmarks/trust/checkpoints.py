"""Ranks the checkpoints of a policy in training from one log, beside d3rlpy's FQE and the truth.

python -m benchmarks.trust.checkpoints
python -m benchmarks.trust.checkpoints --peer    # in an environment with d3rlpy; writes checkpoints.json
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.accuracy.reporting_problems import delta
from benchmarks.accuracy.simulation import Array, Controller, Problem, collect_log, roll_out
from benchmarks.reporting import markdown_table

STORE = Path(__file__).with_name("checkpoints.json")
CHECKPOINTS, RIVALS, STRIDE, EPSILON = 8, 16, 0.5, 0.1


def first_pairs(problem: Problem, count: int, rng: np.random.Generator) -> dict[str, Array]:
    states = problem.reset(count, rng)
    actions = problem.target.act(states, rng)
    return {"states": states, "actions": actions, "returns": roll_out(problem, states, actions, rng)}


def train() -> list[Problem]:
    """An evolution strategy, from a random linear policy."""
    rng, checkpoints = np.random.default_rng(0), []

    def acting(values: Array) -> Problem:
        return replace(delta(), target=Controller(values[:, :-1], values[:, -1], EPSILON))

    values = rng.normal(size=(3, 3))
    for _ in range(CHECKPOINTS):
        checkpoints.append(acting(values))
        changes = rng.normal(size=(RIVALS, *values.shape))
        scores = np.array([first_pairs(acting(values + c), 50, rng)["returns"].mean() for c in changes])
        values = values + STRIDE * np.tensordot((scores - scores.mean()) / scores.std(), changes, 1) / RIVALS
    return checkpoints


def peer_values() -> list[float]:
    from benchmarks.accuracy import d3rlpy_peer

    rng = np.random.default_rng(1)
    return [float(d3rlpy_peer.fit(p, 0, True, first_pairs(p, 4_000, rng)).mean()) for p in train()]


def main() -> None:
    from scipy import stats

    from benchmarks.accuracy import ours
    from fde.trust.ranking import rank

    problems = train()
    # The same draws for each, so that close checkpoints are told apart.
    true = np.array(
        [first_pairs(problem, 400_000, np.random.default_rng(1))["returns"].mean() for problem in problems]
    )
    standings = rank({place: ours.fit(p, collect_log(p, 0)) for place, p in enumerate(problems)}, "mean")
    found = {
        "fde": np.array([standing.value for standing in sorted(standings, key=lambda each: each.policy)]),
        "d3rlpy, tuned": np.array(json.loads(STORE.read_text())),
    }
    print(markdown_table(["Truth", *found], np.column_stack([true, *found.values()]).tolist()))
    rows = [
        [name, stats.spearmanr(true, own)[0], true.max() - true[own.argmax()], np.abs(own - true).mean()]
        for name, own in found.items()
    ]
    print(markdown_table(["Evaluator", "Rank correlation", "Regret of its pick", "Mean error"], rows))


if __name__ == "__main__":
    torch.set_num_threads(1)
    if "--peer" in sys.argv:
        STORE.write_text(json.dumps(peer_values()) + "\n")
    else:
        main()
