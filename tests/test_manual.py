import json
import re

import pytest

from tests import manual
from tests.manual import ROOT
from tests.service import program


@pytest.fixture
def run(server, tmp_path):
    return lambda page: manual.run(page, tmp_path, f"http://127.0.0.1:{server.port}")


def test_the_readme_gives_one_answer_by_curl_by_command_and_in_python(run, tmp_path):
    program("curl"), program("jq")
    printed = run("README.md")
    initial, _ = json.JSONDecoder().raw_decode(printed)
    assert re.search(rf"Mean +{initial['mean']:,.0f}\s", printed)
    in_python = [float(word) for word in printed.splitlines()[-1].split()]
    assert in_python == pytest.approx([initial["mean"], *initial["cvar"]])
    assert '"supported": true' in printed
    assert "Risk table" in (tmp_path / "report.html").read_text()


def test_the_readmes_make_targets_exist():
    ((_, commands),) = manual.blocks("README.md", "console")
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {"serve", "test"} == set(re.findall(r"^make (\w+)", commands, re.MULTILINE)) <= set(targets)


def test_the_tutorial_prints_what_it_says(run, tmp_path):
    printed = " ".join(run("docs/tutorial.md").split())
    for _, shown in manual.blocks("docs/tutorial.md", "text"):
        for line in shown.splitlines():
            assert " ".join(line.split()) in printed
    assert (
        manual.blocks("docs/tutorial.md", "json")[0][1] == (ROOT / "examples/service-early.json").read_text()
    )
    assert "service if state ≥ 4" in (tmp_path / "maintenance.html").read_text()


def test_the_clients_page_runs(run):
    printed = run("docs/client.md")
    assert printed.startswith("sound")
    assert float(printed.split()[-1]) > 1000
