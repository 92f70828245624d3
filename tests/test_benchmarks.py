"""The benchmarks' quick modes still run."""

import subprocess
import sys

import pytest

from tests.service import slow


@slow
@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("accuracy", "| greenhouse |"),
        ("paper.lqr", "| `tvd` |"),
        ("paper.atari Breakout", "| `energy` |"),
        ("trust.intervals", "| cvar05 |"),
    ],
)
def test_a_quick_mode_prints_its_table(command, shown):
    printed = subprocess.check_output(
        [sys.executable, "-m", *f"benchmarks.{command} --quick".split()], text=True
    )
    assert shown in printed
