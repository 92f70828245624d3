"""The default job against Monte Carlo truth, beside the peers' stored errors on the same logs.

python -m benchmarks.accuracy [--tuning] [--quick]
"""

import argparse
import json
import time

import polars as pl
import torch

from benchmarks.accuracy import ours, reporting_problems, scoring, tuning_problems
from benchmarks.accuracy.peers import STORE
from benchmarks.accuracy.simulation import Problem, collect_log
from benchmarks.reporting import IMAGES, markdown_table

FIGURES = ["w1", "mean", "q05", "cvar05"]


def measure(problem: Problem, seed: int) -> dict[str, object]:
    log, start = collect_log(problem, seed), time.perf_counter()
    evaluation = ours.fit(problem, log, seed=seed)
    run = {"peer": "fde", "problem": problem.name, "seed": seed, "seconds": time.perf_counter() - start}
    return run | scoring.errors(problem, ours.figures(evaluation, problem))


def plot(w1: pl.DataFrame) -> None:
    from matplotlib import pyplot

    _, axes = pyplot.subplots(figsize=(7, 3.2), layout="constrained")
    for peer, marker in zip(w1.columns[1:], "os^x", strict=False):
        axes.plot(w1[peer], w1["problem"], marker, label=peer)
    axes.set(xscale="log", xlabel="W1 over the return's standard deviation (lower is better)")
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    pyplot.savefig(IMAGES / "accuracy.png", dpi=100)


def main(tuning: bool, quick: bool) -> None:
    torch.set_num_threads(1)
    problems = (tuning_problems if tuning else reporting_problems).PROBLEMS
    problems = [problem for problem in problems if problem.rows <= 2_000 or not quick]
    runs = [measure(problem, seed) for problem in problems for seed in range(1 if quick else 3)]
    runs += [run for run in json.loads(STORE.read_text()) if run["problem"] in {p.name for p in problems}]
    means = pl.DataFrame(runs).group_by("peer", "problem", maintain_order=True).mean()
    w1 = means.pivot("peer", index="problem", values="w1")
    print(markdown_table(w1.columns, w1.rows()))
    own = means.filter(peer="fde").select("problem", *FIGURES, "seconds")
    print(markdown_table(own.columns, own.rows()))
    overall = means.group_by("peer", maintain_order=True).agg(pl.col(FIGURES).log().mean().exp())
    print(markdown_table(["geometric mean", *FIGURES], overall.rows()))
    if not tuning:
        ratios = w1.select(pl.col("fde") / pl.min_horizontal("d3rlpy", "d3rlpy-tuned")).to_series()
        print(
            f"Against each problem's best d3rlpy: {2 ** ratios.log(2).mean():.2f} overall, "
            f"{ratios.max():.2f} at worst"
        )
    if not (tuning or quick):
        plot(w1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="the half on which defaults may be tuned")
    parser.add_argument("--quick", action="store_true", help="one small problem")
    main(**vars(parser.parse_args()))
