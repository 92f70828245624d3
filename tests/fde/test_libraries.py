"""Files that the real libraries wrote, against what their own loaders and policies give."""

import io
import json
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest
from scipy import stats

from fde.errors import FdeError
from fde.logs.transitions import TERMINAL
from fde.policies.onnx_model import OnnxModel
from tests.fde.test_policies import bind
from tests.logs import read

FILES = Path(__file__).parents[1] / "data/libraries"


def transitions(log):
    rows = np.flatnonzero(log.next_index >= TERMINAL)
    ended = log.next_index[rows] == TERMINAL
    actions = np.array(log.summary.action_space.labels)[log.actions] if log.is_discrete else log.actions
    following = log.observations[log.next_index[rows]] * ~ended[:, None]
    return np.column_stack([log.observations[rows], actions[rows], log.rewards[rows], following, ended])


@pytest.mark.parametrize(
    "name",
    [
        *("d3rlpy0.h5", "d3rlpy1.h5", "d3rlpy2.h5", "d3rlpy2-tuple.h5", "scope-rl.npz", "rllib.json"),
        *("minari-hdf5.zip", "minari-dict.zip", "minari-arrow.zip", "minari-parquet.zip"),
    ],
)
def test_a_reader_gives_the_librarys_own_transitions(name):
    log = read((FILES / name).read_bytes())
    expected = np.load((FILES / name).with_suffix(".expected.npy"))
    np.testing.assert_allclose(transitions(log), expected, rtol=1e-6)
    assert log.summary.terminations > 0
    assert log.summary.truncations > 0


def test_rllibs_columns_as_parquet():
    lines = [json.loads(line) for line in (FILES / "rllib.json").read_text().splitlines()]
    steps = pl.concat(pl.DataFrame({key: line[key] for key in line if key != "type"}) for line in lines)
    steps.write_parquet(file := io.BytesIO())
    np.testing.assert_allclose(
        transitions(read(file.getvalue())), np.load(FILES / "rllib.expected.npy"), rtol=1e-6
    )


def test_rllibs_pickled_observations_are_refused_with_the_setting_to_change():
    with pytest.raises(FdeError, match="output_compress_columns"):
        read((FILES / "rllib-compressed.json").read_bytes())


def test_d4rl_in_hdf5():
    with h5py.File(file := io.BytesIO(), "w") as log:
        log["observations"], log["actions"] = np.arange(5.0)[:, None], np.full((5, 1), 0.5)
        log["rewards"], log["infos/action_log_probs"] = np.ones((5, 1)), np.zeros(5)
        log["terminals"], log["timeouts"] = np.arange(5)[:, None] == 1, np.arange(5) == 4
        log["metadata/algorithm"] = "SAC"
    log = read(file.getvalue())
    assert transitions(log)[:, [0, 3, 4]].tolist() == [[0, 1, 0], [1, 0, 1], [2, 3, 0], [3, 4, 0]]
    assert log.propensity.tolist() == [1] * 5


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("d3rlpy-dqn", {"output": "action"}),
        ("d3rlpy-bc", {}),
        ("sb3-ppo", {"output": "action"}),
        ("sb3-sac", {"rescale": [-2, 2]}),
        ("torch", {}),
    ],
)
def test_an_exported_policy_acts_as_in_its_library(name, spec):
    file, known = (FILES / f"{name}.onnx").read_bytes(), np.load(FILES / f"{name}.acts.npz")
    policy = bind({"kind": "onnx"} | spec, known["states"], known["actions"], file)

    choices = policy.at_states(known["states"])

    np.testing.assert_allclose(
        choices.argmax(1) if choices.ndim == 2 else choices[:, 0], known["actions"], atol=1e-5
    )
    assert OnnxModel(file, None, known["states"]).takes_batches


def test_a_model_that_samples_gives_its_librarys_distribution_and_repeats():
    known = np.load(FILES / "sb3-sac-sampling.acts.npz")
    file = (FILES / "sb3-sac-sampling.onnx").read_bytes()
    policy = bind({"kind": "onnx", "rescale": [-2, 2]}, known["states"], known["actions"][:, :1], file)
    states = known["states"].repeat(30, axis=0)

    draws = policy.at_states(states)

    for ours, theirs in zip(draws.reshape(3, -1), known["actions"], strict=True):
        assert stats.ks_2samp(ours, theirs).pvalue > 0.001
    assert np.array_equal(policy.at_states(states), draws)
