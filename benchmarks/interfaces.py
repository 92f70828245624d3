"""Times one job, from upload to result, through plain HTTP, the client and the command line.

Run `python -m benchmarks.interfaces` on an idle machine.
"""

import argparse
import io
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import polars as pl

import fde
from app.cli import cli
from tests.service import FDE, Api, Server

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL_LOG, POLICY, GAMMA = EXAMPLES / "maintenance.csv", EXAMPLES / "service-early.json", 0.95
COPIES_IN_LARGE_LOG = 256
BASELINE = "plain HTTP"


def write_large_log(path: Path) -> Path:
    log = pl.read_csv(SMALL_LOG)
    episodes = log["episode"].n_unique()
    copies = (log.with_columns(pl.col("episode") + episodes * copy) for copy in range(COPIES_IN_LARGE_LOG))
    pl.concat(copies).write_csv(path)
    return path


def over_http(api: Api, log: Path, policy: dict[str, object]) -> None:
    with log.open("rb") as file:
        dataset = api.ready("datasets", {}, file)
    api.json("GET", f"/v1/jobs/{api.evaluate(dataset, policy, gamma=GAMMA)}/result")


def in_this_process(arguments: list[str]) -> None:
    with redirect_stdout(io.StringIO()):
        cli(arguments, standalone_mode=False)


def in_a_new_process(arguments: list[str]) -> None:
    subprocess.run([FDE, *arguments], check=True, capture_output=True)


def median_seconds(ways: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The ways take turns, so that a busy moment slows them alike. A first round warms them up."""
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(1 + rounds):
        for name, run in ways.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: median(taken[1:]) for name, taken in times.items()}


def main(rounds: int) -> None:
    print(f"Medians of {rounds} rounds, on {os.cpu_count()} cores with a load of {os.getloadavg()[0]:.1f}.\n")
    print("| Job | Through | Seconds | Over plain HTTP |\n|---|---|---|---|")
    policy = fde.load_policy(POLICY).json
    with TemporaryDirectory() as folder, Server(folder) as server:
        url = f"http://127.0.0.1:{server.port}"
        client = fde.Client(url)
        for log in (SMALL_LOG, write_large_log(Path(folder, "large.csv"))):
            arguments = ["evaluate", str(log), "--policy", str(POLICY), "--gamma", str(GAMMA), "--url", url]
            ways: dict[str, Callable[[], object]] = {
                BASELINE: partial(over_http, server.api, log, policy),
                "client": partial(client.evaluate, log, POLICY, gamma=GAMMA),
                "command line, start-up aside": partial(in_this_process, arguments),
                "command line, with start-up": partial(in_a_new_process, arguments),
            }
            seconds, rows = median_seconds(ways, rounds), len(pl.read_csv(log))
            for name, taken in seconds.items():
                print(f"| {rows:,} rows | {name} | {taken:.3f} | {taken / seconds[BASELINE] - 1:+.1%} |")
    helped = median_seconds({"help": partial(in_a_new_process, ["--help"])}, rounds)["help"]
    print(f"\n`fde --help` takes {helped:.2f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    main(parser.parse_args().rounds)
