"""Runs a peer on the reporting half, and stores its errors in peers.json. A fit takes over a minute.

python -m benchmarks.accuracy.peers paper --seeds 0
python -m benchmarks.accuracy.peers d3rlpy-tuned    # in an environment with torch and d3rlpy
"""

import argparse
import json
from pathlib import Path

import torch

from benchmarks.accuracy import scoring
from benchmarks.accuracy.reporting_problems import PROBLEMS
from benchmarks.accuracy.simulation import Array, Problem

STORE = Path(__file__).with_name("peers.json")
PEERS = ["d3rlpy-tuned", "d3rlpy", "paper"]


def run(peer: str, problem: Problem, seed: int) -> dict[str, Array]:
    if peer == "paper":
        from benchmarks.accuracy import paper_peer

        return paper_peer.fit(problem, seed)
    from benchmarks.accuracy import d3rlpy_peer

    return scoring.figures(d3rlpy_peer.fit(problem, seed, tuned=peer == "d3rlpy-tuned"))


def record(peer: str, problem: Problem, seed: int, estimate: dict[str, Array]) -> None:
    key = {"peer": peer, "problem": problem.name, "seed": seed}
    runs = [run for run in json.loads(STORE.read_text()) if not key.items() <= run.items()]
    lines = sorted(map(json.dumps, [*runs, key | scoring.errors(problem, estimate)]))
    STORE.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--problems", nargs="+", default=[problem.name for problem in PROBLEMS])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for seed in arguments.seeds:
        for problem in PROBLEMS:
            if problem.name in arguments.problems:
                record(arguments.peer, problem, seed, run(arguments.peer, problem, seed))
