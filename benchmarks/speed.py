"""Times the service over HTTP, the readers and the hot spots. Run it on a quiet machine.

python -m benchmarks.speed [jobs] [uploads] [readers] [kernels] [--peer PYTHON_WITH_D3RLPY]
"""

import argparse
import io
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import psutil
import torch

from benchmarks.accuracy import ours
from benchmarks.accuracy.reporting_problems import ball_and_beam, greenhouse
from benchmarks.accuracy.simulation import collect_log
from benchmarks.reporting import markdown_table
from benchmarks.trust.intervals import machine
from fde.distributions.gaussian_mixture import GaussianMixture
from fde.divergences import kernels
from fde.divergences.energy import energy
from fde.logs.assemble import read_log
from fde.policies.onnx_model import OnnxModel
from fde.readers import read_table
from fde.specs.dataset import DatasetSpec
from tests.service import Server

Rows = Iterator[list[object]]
RNG = np.random.default_rng(0)
PEER = (
    "import time; from benchmarks.accuracy import d3rlpy_peer, reporting_problems as problems\n"
    "start = time.perf_counter(); d3rlpy_peer.fit(problems.ball_and_beam(), 0, True); "
    "print(time.perf_counter() - start)"
)


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def as_npz(arrays: dict[str, np.ndarray]) -> bytes:
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def wide_log(rows: int, columns: int = 20) -> dict[str, np.ndarray]:
    ends = RNG.random(rows) < 0.01
    return {
        "observations": RNG.random((rows, columns), "f"),
        "actions": RNG.integers(4, size=rows, dtype="i"),
        "rewards": RNG.random(rows, "f"),
        "terminals": ends,
    }


def jobs(server: Server, peer: str | None) -> Rows:
    api, small, large = server.api, machine(), ball_and_beam()
    table, network = (api.dataset(as_npz(collect_log(problem, 0))) for problem in (small, large))
    yield [
        "Tabular job, 4,000 rows",
        seconds(lambda: api.evaluate(table, small.target.spec(), gamma=0.9), 9),
        "",
    ]
    yield [
        "The same with 200 replicates",
        seconds(lambda: api.evaluate(table, small.target.spec(), gamma=0.9, replicates=200)),
        "",
    ]
    state = RNG.integers(500, size=10**6)
    ends = RNG.random(10**6) < 0.1
    arrays = {
        "state": state,
        "action": RNG.integers(8, size=10**6),
        "next_state": (state + RNG.integers(9, size=10**6)) % 500,
        "terminated": ends,
    }
    for title, reward in (
        ("a reward at the end", ends * (state % 2)),
        ("noisy rewards", RNG.normal(state % 3)),
    ):
        dataset = api.dataset(as_npz(arrays | {"reward": reward}))
        took = seconds(lambda dataset=dataset: api.evaluate(dataset, {"kind": "uniform"}, gamma=1), 3)
        fitted = api.json("GET", f"/v1/jobs/{api.json('GET', '/v1/jobs')['items'][0]['id']}/result")[
            "diagnostics"
        ]["seconds"]
        yield [f"Tabular job, a million rows, 500 states, {title}", took, f"the fit alone: {fitted:.2f}"]
    pairs = np.arange(200_000) % 10_000
    many = {"state": pairs // 8, "action": pairs % 8, "reward": pairs // 8 % 3}
    many["next_state"] = (many["state"] + RNG.integers(3, size=len(pairs))) % 1_250
    job = api.evaluate(api.dataset(as_npz(many)), {"kind": "uniform"}, gamma=0.9)
    body = {"states": many["state"][:10_000].tolist(), "actions": many["action"][:10_000].tolist()}
    took = seconds(lambda: api.post(f"/v1/jobs/{job}/distributions", json=body).raise_for_status())
    yield ["Query, tabular, 10,000 distinct pairs", took, ""]
    made = []
    short = api.dataset(as_npz(collect_log(greenhouse(), 0)))
    for count in (0, 10, 40):
        took = seconds(
            lambda n=count: api.evaluate(short, greenhouse().target.spec(), gamma=0.9, replicates=n), 1
        )
        yield [f"Neural job, 2,000 rows, {count} replicates", took, ""]
    took = seconds(lambda: made.append(api.evaluate(network, large.target.spec(), gamma=0.99)), 3)
    theirs = peer and float(
        subprocess.check_output([peer, "-c", PEER], stderr=subprocess.DEVNULL).split()[-1]
    )
    yield ["Neural job, 50,000 rows", took, f"tuned d3rlpy: {theirs:.1f}" if theirs else ""]
    for title, job, problem in (
        ("tabular", api.evaluate(table, small.target.spec(), gamma=0.9), small),
        ("neural", made[0], large),
    ):
        log = collect_log(problem, 1)
        for count in (1, 10_000):
            body = {
                name: log[key][np.arange(count) % problem.rows].tolist()
                for name, key in (("states", "observations"), ("actions", "actions"))
            }
            took = seconds(
                lambda job=job, body=body: api.post(
                    f"/v1/jobs/{job}/distributions", json=body
                ).raise_for_status(),
                51 if count == 1 else 5,
            )
            yield [f"Query, {title}, {count:,} pairs", took, ""]


def uploads(server: Server, folder: Path) -> Rows:
    for rows in (10**6, 10**7):
        arrays, peak, idle, is_done = wide_log(rows), [0], set(server.family()), threading.Event()
        np.savez(path := folder / "log.npz", **arrays)

        def watch(
            idle: set[psutil.Process] = idle, peak: list[int] = peak, is_done: threading.Event = is_done
        ) -> None:
            while not is_done.wait(0.05):
                for child in set(server.family()) - idle:
                    try:
                        peak.append(child.memory_info().rss)
                    except psutil.NoSuchProcess:
                        continue

        threading.Thread(target=watch, daemon=True).start()
        with path.open("rb") as file:
            took = seconds(lambda file=file: server.api.ready("datasets", {}, file), 1)
        is_done.set()
        size = sum(array.nbytes for array in arrays.values())
        yield [
            f"Upload until ready, {rows:,} rows of 20 columns",
            took,
            f"peak {max(peak) / 2**20:,.0f} MiB, {max(peak) / size:.1f} times its arrays",
        ]


def readers(folder: Path) -> Rows:
    arrays, path = wide_log(10**6, 8), folder / "log"
    frame = pl.DataFrame(arrays["observations"], [f"obs_{place}" for place in range(8)]).with_columns(
        **{key: arrays[key] for key in list(arrays)[1:]}
    )

    def write_hdf5(path: Path) -> None:
        with h5py.File(path, "w") as file:
            file.update(arrays)

    def write_episodes(path: Path) -> None:
        with h5py.File(path, "w") as file:
            file["num_episodes"] = 5_000
            for index in range(5_000):
                file.update(
                    {f"{key}_{index}": arrays[key][200 * index :][:200] for key in list(arrays)[:3]}
                    | {f"terminated_{index}": True}
                )

    def read_hdf5(path: Path) -> object:
        with h5py.File(path) as file:
            return [file[key][()] for key in file]

    for name, write, read in (
        ("CSV", frame.write_csv, pl.read_csv),
        ("Parquet", frame.write_parquet, pl.read_parquet),
        ("JSON Lines", frame.write_ndjson, pl.read_ndjson),
        ("NPZ", lambda path: path.write_bytes(as_npz(arrays)), lambda path: dict(np.load(path))),
        ("D4RL", write_hdf5, read_hdf5),
        ("d3rlpy 2", write_episodes, read_hdf5),
    ):
        write(path)
        plain, table, whole = (
            seconds(lambda work=work: work(path), 3)
            for work in (read, read_table, lambda path: read_log(path, DatasetSpec()))
        )
        yield [
            f"Read {name}, a million rows",
            table,
            f"plain load: {plain:.3f}; with every check and link: {whole:.3f}",
        ]


def hot_spots() -> Rows:
    def gradient(loss: Callable[..., torch.Tensor], dtype: torch.dtype) -> float:
        model, backup = (GaussianMixture(*torch.rand(3, 32, 100, dtype=dtype).unbind()) for _ in "ab")
        model = model.map(lambda part: part.requires_grad_())
        return seconds(lambda: loss(model, backup, RNG).sum().backward(), 51)

    def plain(gap: torch.Tensor, variance: torch.Tensor) -> torch.Tensor:
        return -(2 * variance / np.pi).sqrt() * torch.exp(-(gap**2) / (2 * variance)) - gap * torch.erf(
            gap / (2 * variance).sqrt()
        )

    written, automatic = (
        gradient(energy(1), torch.float32),
        gradient(kernels.discrepancy(plain), torch.float64),
    )
    yield ["Energy loss and gradient, 32 by 100", f"{written:.5f}", f"float64 autograd: {automatic:.4f}"]
    states, file = (
        RNG.random((10**6, 3), "f"),
        Path(__file__).parents[1] / "tests/data/libraries/d3rlpy-dqn.onnx",
    )
    yield [
        "d3rlpy's fixed-batch ONNX policy on a million rows",
        seconds(lambda: OnnxModel(file.read_bytes(), None, states)(states), 3),
        "",
    ]
    for rows in (10**5, 10**6):
        log = ours.as_log(wide_log(rows))
        yield [
            f"Neural fit in process, {rows:,} rows of 20 columns",
            seconds(lambda log=log: ours.evaluate(log, {"kind": "uniform"}, gamma=0.9), 1),
            "",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["jobs", "uploads", "readers", "kernels"])
    parser.add_argument("--peer")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, Server(scratch) as running:
        parts = {
            "jobs": jobs(running, arguments.peer),
            "uploads": uploads(running, Path(scratch)),
            "readers": readers(Path(scratch)),
            "kernels": hot_spots(),
        }
        print(
            markdown_table(
                ["What", "Seconds", "Beside it"], [row for part in arguments.parts for row in parts[part]]
            )
        )
