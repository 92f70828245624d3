"""How often the verdict flags bad fits and good ones, on problems that it was not tuned on.

A fit is bad if its W1 is above a quarter of the return's standard deviation. A job that fails, or
withholds an answer, has misled nobody, and is counted apart.

python -m benchmarks.trust.verdicts [--tuning]
"""

import sys
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import torch

from benchmarks.accuracy import ours, reporting_problems, scoring, tuning_problems
from benchmarks.accuracy.simulation import Problem, collect_log
from benchmarks.reporting import markdown_table
from fde.errors import FdeError
from fde.evaluation import evaluate

BAD, SEEDS = 0.25, 3
CONDITIONS = ["as it is", "little data", "poor coverage", "hidden column", "little training"]


def outcome(problem: Problem, condition: str, seed: int) -> tuple[float, list[str]]:
    problem = replace(problem, rows=min(problem.rows, 50_000) // (20 if condition == "little data" else 1))
    if condition == "poor coverage":
        problem = replace(
            problem,
            behavior=replace(
                problem.behavior,
                weights=np.multiply(problem.behavior.weights, 0.3),
                randomness=problem.behavior.randomness / 5,
            ),
        )
    log, policy, columns = collect_log(problem, seed), problem.target.spec(), slice(None)
    if condition == "hidden column":
        rng, columns = np.random.default_rng(seed), slice(1, None)
        policy = {"kind": "columns", "action": "plan", "next_action": "next_plan"}
        for prefix in ("", "next_"):
            log[f"{prefix}plan"] = problem.target.act(log[f"{prefix}observations"], rng)
            log[f"{prefix}observations"] = log[f"{prefix}observations"][:, columns]
    model = {"kind": "neural"} | ({"steps": 30} if condition == "little training" else {})
    try:
        evaluation = evaluate(ours.as_log(log), policy, gamma=problem.gamma, model=model, seed=seed)
    except FdeError as error:
        return np.nan, [error.code]
    checks = [reason.check for reason in evaluation.result.verdict.reasons]
    return scoring.errors(problem, ours.figures(evaluation, problem, columns))["w1"], checks


if __name__ == "__main__":
    torch.set_num_threads(1)
    tally: Counter[tuple[str, str]] = Counter()
    for problem in (tuning_problems if "--tuning" in sys.argv else reporting_problems).PROBLEMS:
        for condition, seed in product(CONDITIONS, range(SEEDS)):
            w1, checks = outcome(problem, condition, seed)
            print(problem.name, condition, seed, w1, *checks, sep="\t", flush=True)
            tally[
                "refused" if np.isnan(w1) else "bad" if w1 > BAD else "good",
                "flagged" if checks else "passed",
            ] += 1
    rows = [[kind, tally[kind, "flagged"], tally[kind, "passed"]] for kind in ("bad", "good", "refused")]
    print(markdown_table(["Fits", "Flagged", "Passed"], rows))
