import json
import socket
import sys

import numpy as np
import pytest

from app.cli import main
from fde.client import connection
from tests import logs
from tests.logs import UNIFORM
from tests.manual import ROOT

LOG = ROOT / "examples/maintenance.csv"
SELL = '{"kind": "constant", "action": "[red]sell\\u001b[2J"}'


@pytest.fixture
def fde(monkeypatch, capsys, server):
    """Runs the command in this process, and gives its exit code, output and errors."""
    monkeypatch.setenv("FDE_URL", f"http://127.0.0.1:{server.port}")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fde", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_a_table_is_a_policy_and_a_terminal_gets_a_bar(fde, tmp_path, monkeypatch):
    (table := tmp_path / "table.csv").write_text("state,action\n0,run\n1,service\n")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    code, out, err = fde("evaluate", LOG, "--policy", table, "--gamma", 0.5, "--json", "--strict")
    assert (code, json.loads(out)["policy"]["kind"], json.loads(out)["job_id"]) == (0, "tabular", None)
    assert "Fitting" in err


def test_an_onnx_file_is_a_policy(fde, server, tmp_path):
    model, log = ROOT / "tests/data/libraries/torch.onnx", tmp_path / "log.npz"
    with np.load(model.with_suffix(".acts.npz")) as acts:
        np.savez(
            log, state=acts["states"], action=acts["actions"], reward=np.ones(200), terminated=np.ones(200)
        )
    code, out, err = fde(
        *(
            "evaluate",
            log,
            "--policy",
            model,
            "--policy-spec",
            '{"output": "action"}',
            "--gamma",
            0,
            "--json",
        ),
        *("--settings", '{"model": {"kind": "linear"}}'),
        *("--url", f"http://127.0.0.1:{server.port}"),
    )
    assert code == 0, err
    assert json.loads(out)["policy"]["agreement"] == 1


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--policy", "nowhere.json"], 1, "no file at 'nowhere.json'"),
        (["--policy", "uniform", "--settings", '{"methd": "kl"}'], 1, "methd"),
        (["--policy", "uniform", "--url", "no-scheme"], 5, "Check the URL"),
        (["--policy", "{kind"], 2, "not valid JSON"),
        (["--policy", "uniform", "--report", "no/such/report.html"], 2, "no folder"),
        (["--policy", SELL, "--json"], 3, '"code": "insufficient_coverage"'),
        (["--policy", SELL, "--on-unsupported", "behavior", "--strict"], 4, "always [red]sell [2J (hybrid)"),
    ],
)
def test_exit_codes_tell_failures_apart(fde, arguments, code, words):
    found, out, err = fde("evaluate", LOG, "--gamma", 0.5, *arguments)
    assert found == code
    assert words in out + err


def test_a_server_that_is_down_has_its_own_exit_code(fde, monkeypatch):
    monkeypatch.setattr(connection, "sleep", lambda _: None)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        code, _, err = fde("list", "--url", f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert (code, "fde serve" in err) == (5, True)


def test_jobs_are_listed_queried_and_cancelled(fde, api):
    done = api.evaluate(api.dataset(logs.geometric_chain()), UNIFORM, gamma=1)
    model = {"kind": "neural", "steps": 10**7}
    endless = api.submit(api.dataset(logs.gaussian_walk(500)), UNIFORM, gamma=0.9, model=model)["id"]
    assert fde("cancel", endless)[:2] == (0, "cancelled\n")
    listed = fde("list", "--limit", 2)[1].splitlines()[2:]
    assert [line.split()[:2] for line in listed] == [[endless, "cancelled"], [done, "succeeded"]]
    assert json.loads(fde("list", "datasets", "--json", "--limit", 1)[1])[0]["summary"]["rows"] == 500

    item = json.loads(fde("query", done, "--state", 0, "--action", 0, "--cdf", 1, "--json")[1])
    assert (item["mean"], item["cdf"]) == (pytest.approx(4), pytest.approx([0.25]))
    assert "holds nothing like" in fde("query", done, "--state", 5)[1]
