import json
import zipfile

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder

import fde
from examples import simulate
from fde.logs.assemble import read_log
from fde.policies.preview import preview
from fde.specs.dataset import DatasetSpec
from fde.specs.job import JobSettings
from tests.manual import ROOT

EXAMPLES = ROOT / "examples"


def test_the_script_writes_the_committed_logs(tmp_path):
    simulate.write_logs(tmp_path)
    written, committed = (
        {log.name: log.read_text() for log in at.glob("*.csv")} for at in (tmp_path, EXAMPLES)
    )
    assert written == committed


@pytest.mark.parametrize(
    "example", json.loads((EXAMPLES / "catalogue.json").read_text()), ids=lambda e: e["log"]
)
def test_each_examples_policies_bind_to_its_log(example):
    log = read_log(EXAMPLES / example["log"], DatasetSpec(**example["spec"]))
    assert JobSettings(**example["settings"]).gamma < 1
    for name in example["policies"]:
        assert preview(fde.load_policy(EXAMPLES / name).spec, None, log, None).binding.agreement > 0.1


def test_the_tutorials_trade_off_holds_in_the_simulator(monkeypatch):
    def true_figures(threshold):
        monkeypatch.setattr(simulate, "CREWS_SERVICE_CHANCE", np.arange(5) >= threshold)
        rows = simulate.maintenance(np.random.default_rng(1), machines=1500, weeks=100)
        returns = np.sort(np.reshape([row["reward"] for row in rows], (1500, 100)) @ 0.95 ** np.arange(100))
        return returns.mean(), returns[:75].mean()

    (early_mean, early_tail), (late_mean, late_tail) = true_figures(3), true_figures(4)
    assert late_mean > early_mean
    assert late_tail < early_tail


def test_the_wheel_ships_the_examples_and_the_pages(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    assert set(zipfile.ZipFile(wheel).namelist()) >= {
        "fde_examples/catalogue.json",
        "fde_examples/maintenance.csv",
        "app/pages/index.html",
        "app/pages/static/main.js",
        "fde/results/templates/report.html",
        "fde/results/assets/report.css",
    }
