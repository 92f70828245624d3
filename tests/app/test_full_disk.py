"""The server runs on a small file system of its own, which only its processes see."""

import errno
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests import logs
from tests.logs import UNIFORM
from tests.service import Server, lacking, program, slow, stored_files, until


def fill(disk, leaving):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        (disk / "probe").write_bytes(b"x")
    os.truncate(disk / "filler", (disk / "filler").stat().st_size - leaving)


@slow
def test_a_full_disk_is_named_and_damages_nothing(tmp_path):
    (tmp_path / "disk").mkdir()
    mounting = 'mount -t tmpfs -o size=32m tmpfs disk && exec "$@"'
    wrapper = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", mounting, "sh"]
    if subprocess.run([*wrapper, "true"], cwd=tmp_path).returncode:
        lacking("this user may not make a private mount")
    settings = {"FDE_DATA_DIR": "disk/fde-data", "TMPDIR": tmp_path / "disk", "FDE_LEASE_SECONDS": 3}
    with Server(tmp_path, environment=settings, wrapper=wrapper) as server:
        api, disk = server.api, Path(f"/proc/{server.process.pid}/cwd/disk")
        chain = api.dataset(logs.geometric_chain())
        walk = api.dataset(logs.gaussian_walk(50_000))
        done = api.evaluate(chain, UNIFORM, gamma=0.5)
        answer, files = api.query(done), stored_files(disk)
        running = api.submit(walk, UNIFORM, gamma=0.5, model={"kind": "neural", "steps": 2000})["id"]
        until(lambda: api.job(running)["status"] == "running")

        fill(disk, leaving=0)
        refusals = [
            api.upload("datasets", {}, b"0" * 10**5),
            api.upload("datasets", {}, b"0" * 10**7),
            api.upload("policies", {"kind": "tabular", "rows": [{"state": "s" * 10**7, "action": 0}]}),
            api.post(
                "/v1/jobs",
                json={"dataset_id": chain, "policy": {"kind": "constant", "action": "a" * 10**7}, "gamma": 0},
            ),
        ]
        assert [(reply.status_code, reply.json()["code"]) for reply in refusals] == [
            (507, "storage_full")
        ] * 4
        assert api.query(done) == answer

        (disk / "filler").unlink()
        assert api.job(running, wait=120)["status"] == "succeeded"

        fill(disk, leaving=2**19)
        again = api.json("POST", f"/v1/datasets/{walk}/reread?wait=120", json={})
        assert again["error"]["code"] == "storage_full", again

        (disk / "filler").unlink()
        until(lambda: stored_files(disk) == files)
        assert api.query(api.evaluate(chain, UNIFORM, gamma=0.5)) == answer
