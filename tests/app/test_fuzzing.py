import json
import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.app.examples import one_of_each
from tests.service import FDE, ROOT, Server, environment_with, postgres, slow

CAPS = {"FDE_TASK_SECONDS": 5, "FDE_MEMORY_BYTES": 2 * 2**30}


@slow
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_schemathesis_finds_no_server_error(database, tmp_path):
    with (
        nullcontext() if database == "sqlite" else postgres() as own,
        Server(tmp_path, environment=CAPS | {"FDE_DATABASE_URL": own.url if own else ""}) as server,
    ):
        hooks = {"SCHEMATHESIS_HOOKS": ROOT / "tests/app/fuzzing_hooks.py", "NO_PROXY": "127.0.0.1"}
        done = subprocess.run(
            [
                *(Path(FDE).with_name("schemathesis"), "run", f"http://127.0.0.1:{server.port}/openapi.json"),
                *(
                    "--checks=not_a_server_error",
                    "--phases=coverage,fuzzing",
                    "--max-examples=40",
                    "--seed=0",
                ),
                *("--request-timeout=120", "--suppress-health-check=all", "--generation-database=none"),
            ],
            cwd=tmp_path,
            env=environment_with(hooks | {"EXAMPLE_IDS": json.dumps(one_of_each(server.api))}),
            capture_output=True,
            text=True,
        )
        print(done.stdout, done.stderr)
        assert done.returncode == 0
        # These also show faults in the work that the requests started.
        assert server.events("exception") == []
