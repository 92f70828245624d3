"""What the commands say when they cannot start."""

import socket

import pytest
import torch

from tests import logs
from tests.logs import UNIFORM
from tests.service import Server, run_fde, slow


def refusal(folder, *arguments, status=1, **settings):
    done = run_fde(*arguments, folder=folder, environment=settings)
    assert done.returncode == status
    (line,) = done.stderr.splitlines()
    return line


def test_a_port_that_is_taken(server):
    assert f"Port {server.port} of 127.0.0.1" in refusal(server.folder, "serve", "--port", server.port)


def test_a_public_address_without_keys(server):
    assert "fde keys create" in refusal(server.folder, "serve", "--host", "0.0.0.0", "--port", server.port)


@pytest.mark.parametrize("command", ["migrate", pytest.param("api", marks=slow)])
def test_a_database_that_does_not_answer(tmp_path, command):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"postgresql://fde:sesame@127.0.0.1:{deaf.getsockname()[1]}/fde"
        line = refusal(tmp_path, command, status=5, FDE_DATABASE_URL=url)
    assert "Connection refused" in line
    assert "FDE_DATABASE_URL" in line
    assert "sesame" not in line


def test_each_wrong_setting_is_named(tmp_path):
    wrong = {
        "FDE_DATABASE_URL": "sqlite:fde",
        "FDE_BROKER_URL": "redis://127.0.0.1:port",
        "FDE_STORAGE_URL": "bucket",
        "FDE_CONCURRENCY": 0,
    }
    line = refusal(tmp_path, "migrate", **wrong)
    assert [name for name in wrong if name not in line] == []


@slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_gpu_worker_without_a_gpu(server):
    assert "CUDA" in refusal(server.folder, "worker", "--queue", "gpu")


@slow
def test_two_servers_may_share_a_data_folder(tmp_path):
    with Server(tmp_path) as first, Server(tmp_path) as second:
        dataset = first.api.dataset(logs.geometric_chain())
        jobs = [server.api.submit(dataset, UNIFORM, gamma=0.5)["id"] for server in [first, second] * 5]
        assert {second.api.job(job, wait=120)["status"] for job in jobs} == {"succeeded"}
        first.stop()
        second.stop()
        assert [first.endings(job) + second.endings(job) for job in jobs] == [["succeeded"]] * 10


def test_logs_hold_no_users_data(server):
    private = "Wilhelmina"
    server.api.post("/v1/datasets?wait=60", files={"file": (private, f"{private},action\n{private},0\n")})
    server.api.post("/v1/jobs", json={private: private})
    server.api.get(f"/v1/jobs/{private}", params={"wait": private})
    server.api.get(f"/{private}")
    assert server.events("request")
    assert private not in server.log.read_text() + server.api.get("/metrics").text
