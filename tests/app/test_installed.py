"""The package as pip installs it, away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests import logs
from tests.logs import UNIFORM
from tests.service import ROOT, Server, slow


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def committed_copy(folder):
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = "git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy", "--no-gpg-sign", "--no-verify"]):
        run(*git, *step)
    return folder


@slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_serves_from_a_folder_with_its_own_app_and_worker(source, tmp_path):
    checkout, venv, home = committed_copy(tmp_path / "checkout"), tmp_path / "venv", tmp_path / "home"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    # The dependencies are borrowed. The editable install is not: a folder named here has no .pth read.
    packages = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    pip, options = (
        (venv / "bin/python", "-m", "pip", "-q"),
        ("--no-deps", "--no-build-isolation", "--no-index"),
    )
    target = f"git+{checkout.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", *options, checkout, cwd=tmp_path)
        (target,) = tmp_path.glob("*.whl")
    run(*pip, "install", "--ignore-installed", *options, target, cwd=tmp_path)
    shutil.rmtree(checkout)
    assert str(venv) in run(venv / "bin/python", "-c", "import app; print(app.__file__)", cwd=tmp_path)

    home.mkdir()
    for decoy in ("app", "worker", "fde", "migrations"):
        (home / f"{decoy}.py").write_text(f"open('{decoy}.imported', 'w')\nraise SystemExit(1)\n")
    with Server(home, executable=venv / "bin/fde") as server:
        api = server.api
        table = api.evaluate(api.dataset(logs.geometric_chain(0.25)), UNIFORM, gamma=1)
        assert api.query(table)[0]["mean"] == pytest.approx(4)
        network = api.evaluate(api.dataset(logs.gaussian_walk(4_000)), UNIFORM, gamma=0.5)
        assert api.query(network)[0]["mean"] == pytest.approx(1, abs=0.15)
    assert not list(home.glob("*.imported"))
