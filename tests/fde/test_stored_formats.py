"""What an earlier release stored must open, whole, in this one. Never write these files again."""

import json
from pathlib import Path

import numpy as np
import pytest

from fde import archive
from fde.errors import FdeError
from fde.evaluation import Evaluation, evaluate
from fde.logs.transitions import Transitions
from tests.logs import UNIFORM, ask

STORED = Path(__file__).parents[1] / "data/format-1"


def figures(evaluation):
    items = ask(evaluation) + ask(evaluation, states=[0]) + ask(evaluation, states=[1], actions=["stay"])
    return [[item.mean, item.std, *item.quantiles, *item.cvar, *item.intervals.mean] for item in items]


@pytest.mark.parametrize("kind", ["tabular", "linear", "neural"])
def test_a_stored_result_gives_the_figures_that_it_gave(kind):
    evaluation = Evaluation.from_bytes((STORED / f"{kind}.safetensors").read_bytes())
    expected = json.loads((STORED / "figures.json").read_text())[kind]
    np.testing.assert_allclose(figures(evaluation), expected, rtol=1e-4, atol=1e-5)


def test_a_stored_dataset_can_still_be_evaluated():
    log = Transitions.load(STORED / "dataset")
    assert log.summary.action_space.labels == ["go", "stay"]
    expected = json.loads((STORED / "figures.json").read_text())["tabular"][0][0]
    assert evaluate(log, UNIFORM, gamma=1).result.initial.mean == pytest.approx(expected)


def test_a_newer_format_is_refused(monkeypatch):
    monkeypatch.setattr(archive, "FORMAT_VERSION", 0)
    with pytest.raises(FdeError, match="Upgrade"):
        Evaluation.from_bytes((STORED / "linear.safetensors").read_bytes())
