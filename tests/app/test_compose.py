"""docker-compose.yml as Compose itself reads it, and its commands as plain processes. No engine is needed."""

import json
import re
import secrets
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from app.settings import Settings
from tests import logs
from tests.logs import UNIFORM
from tests.service import ROOT, Api, Process, environment_with, free_port, postgres, program, slow, until

PASSWORDS = {"POSTGRES_PASSWORD": secrets.token_hex(), "REDIS_PASSWORD": secrets.token_hex()}


def configure(settings, file=ROOT / "docker-compose.yml"):
    """Compose checks the file against its schema, and fills in the variables."""
    command = [program("docker-compose"), "--file", file, "--env-file", "/dev/null", "--profile", "gpu"]
    return subprocess.run(
        [*command, "config", "--format", "json"],
        env=environment_with(settings),
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def services():
    configured = configure(PASSWORDS)
    assert configured.returncode == 0, configured.stderr
    return json.loads(configured.stdout)["services"]


def test_the_schema_check_notices_a_misspelt_field(tmp_path):
    (file := tmp_path / "wrong.yml").write_text(
        (ROOT / "docker-compose.yml").read_text().replace("healthcheck:", "healthchek:")
    )
    assert "healthchek" in configure(PASSWORDS, file).stderr


@pytest.mark.parametrize("name", PASSWORDS)
def test_no_password_has_a_default(name):
    refusal = configure(PASSWORDS | {name: ""})
    assert refusal.returncode != 0
    assert name in refusal.stderr


def test_only_the_api_is_published_and_all_that_stays_up_is_checked(services):
    published = {
        name: [port["host_ip"] for port in s["ports"]] for name, s in services.items() if "ports" in s
    }
    assert published == {"api": ["127.0.0.1"]}
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]
    assert services["gpu-worker"]["profiles"] == ["gpu"]


def test_every_setting_can_be_passed(services):
    passed = {name for name in services["worker"]["environment"] if name.startswith("FDE_")}
    assert passed | {"FDE_DATA_DIR"} == {f"FDE_{name.upper()}" for name in Settings.model_fields}


def test_the_image_gets_the_files_that_it_copies_and_is_not_root():
    recipe = (ROOT / "Dockerfile").read_text()
    copied = {name for line in re.findall(r"^COPY ([^-].*) \S+$", recipe, re.M) for name in line.split()}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in copied)
    assert re.findall(r"^USER (.*)", recipe, re.M) == ["10001"]


@slow
def test_its_commands_and_settings_run_a_job(services, tmp_path):
    with ExitStack() as stack:
        owner = services["postgres"]["environment"]
        database = stack.enter_context(postgres(owner["POSTGRES_PASSWORD"]))
        ports = {"5432": database.port, "6379": free_port(), "8000": free_port()}

        def here(text):
            """Only addresses and the volume's place change."""
            text = re.sub(r"\b(5432|6379|8000)\b", lambda found: str(ports[found[0]]), text)
            text = re.sub(r"(?<=@)(postgres|redis)(?=:)|0\.0\.0\.0", "127.0.0.1", text)
            return text.replace("/data/", f"{tmp_path}/data/")

        def start(name, command=None, extra=()):
            settings = {key: here(value) for key, value in services[name]["environment"].items() if value}
            first, *rest = map(here, command or services[name]["command"])
            first = Path(sys.executable).with_name(first) if first in ("fde", "python") else program(first)
            settings["FDE_DATA_DIR"] = tmp_path / "data"
            return stack.enter_context(Process([first, *rest, *extra], tmp_path, settings))

        def is_healthy(name):
            return start(name, services[name]["healthcheck"]["test"][1:]).process.wait() == 0

        # What PostgreSQL's image does at its first start.
        create = [
            "createdb",
            "-h",
            "127.0.0.1",
            "-p",
            "5432",
            "-U",
            owner["POSTGRES_USER"],
            owner["POSTGRES_DB"],
        ]
        assert start("migrate", create).process.wait() == 0
        broker = start("redis", extra=["--bind", "127.0.0.1"])
        until(lambda: is_healthy("postgres") and is_healthy("redis"))
        assert start("migrate").process.wait() == 0
        making = start("migrate", ["fde", "keys", "create"])
        assert making.process.wait() == 0
        start("api")
        for _ in range(services["worker"]["deploy"]["replicas"]):
            start("worker")
        until(lambda: is_healthy("api") and is_healthy("worker"))

        api = Api(ports["8000"], making.log.read_text().strip())
        job = api.evaluate(api.dataset(logs.geometric_chain(0.25)), UNIFORM, gamma=1)
        assert api.query(job)[0]["mean"] == pytest.approx(4)
        broker.kill()
        assert [is_healthy(name) for name in ("redis", "api", "worker")] == [False] * 3
