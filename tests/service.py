"""Real processes for tests and benchmarks: the service, PostgreSQL and Redis, all on loopback."""

import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

FDE = str(Path(sys.executable).parent / "fde")
ROOT = Path(__file__).parents[1]
EVERYTHING = bool(os.environ.get("FDE_TEST_EVERYTHING"))
slow = pytest.mark.skipif(not EVERYTHING, reason="slow: set FDE_TEST_EVERYTHING=1")


def environment_with(settings):
    """The developer's own settings and credentials stay out."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("FDE_", "AWS_", "PG"))}
    return clean | {name: str(value) for name, value in (settings or {}).items()}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)
    return found


def lacking(reason):
    (pytest.fail if EVERYTHING else pytest.skip)(reason)


def program(name):
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    if found is None:
        lacking(f"{name} is not installed")
    return str(found)


class Process:
    """A command in its own process group, with its output in a file."""

    def __init__(self, command, folder, environment=None, **options):
        self.command, self.folder, self.options = [str(part) for part in command], Path(folder), options
        self.environment = environment_with(environment)
        self.log = self.folder / f"{Path(self.command[0]).name}-{time.time_ns()}.log"
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                env=self.environment,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self.options,
            )

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait(60)

    def events(self, name):
        # A line may be half written, or cut short by a kill.
        lines = re.findall(r"^\{[^{\n]*\}$", self.log.read_text(), re.MULTILINE)
        return [event for event in map(json.loads, lines) if event["event"] == name]

    def endings(self, task_id):
        return [event["ending"] for event in self.events("task") if event["id"] == task_id]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Api(httpx.Client):
    def __init__(self, port, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=300, trust_env=False)

    def is_up(self):
        with suppress(httpx.TransportError):
            return self.get("/healthz").is_success

    def json(self, method, path, **options):
        response = self.request(method, path, **options)
        assert response.is_success, response.text
        return response.json()

    def upload(self, route, spec, file=None, wait=120, **options):
        parts = {"spec": (None, json.dumps(spec))} | ({} if file is None else {"file": ("upload", file)})
        return self.post(f"/v1/{route}", files=parts, params={"wait": wait}, **options)

    def ready(self, route, spec, file=None):
        resource = self.upload(route, spec, file).json()
        assert resource["status"] == "ready", resource
        return resource["id"]

    def dataset(self, table, **spec):
        return self.ready("datasets", spec, table if isinstance(table, bytes) else table.write_csv().encode())

    def submit(self, dataset_id, policy, wait=0, **settings):
        named = {"policy_id" if isinstance(policy, str) else "policy": policy}
        return self.json(
            "POST", "/v1/jobs", json={"dataset_id": dataset_id, **named, **settings}, params={"wait": wait}
        )

    def job(self, job_id, wait=0):
        return self.json("GET", f"/v1/jobs/{job_id}", params={"wait": wait})

    def evaluate(self, dataset_id, policy, **settings):
        job = self.submit(dataset_id, policy, wait=240, **settings)
        assert job["status"] == "succeeded", job
        return job["id"]

    def query(self, job_id, **query):
        return self.json("POST", f"/v1/jobs/{job_id}/distributions", json=query)["items"]


class Server(Process):
    def __init__(self, folder, command="serve", environment=None, executable=FDE, wrapper=(), **options):
        self.port = free_port()
        self.api = Api(self.port)
        super().__init__([*wrapper, executable, command, "--port", self.port], folder, environment, **options)

    def start(self):
        super().start()
        try:
            until(lambda: self.api.is_up() or self.process.poll() is not None)
            assert self.process.poll() is None, self.log.read_text()
        except BaseException:
            self.kill()
            raise


def run_fde(*arguments, folder, environment=None):
    command = [FDE, *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=environment_with(environment), capture_output=True, text=True, timeout=240
    )


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def postgres(password=None):
    """Gives the process, with its `url` and `port`."""
    initdb, server, is_ready = (program(name) for name in ("initdb", "postgres", "pg_isready"))
    # PostgreSQL refuses to run as root.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "nobody")
        data, port = f"{folder}/data", free_port()
        options = ["--auth=trust", "--username=fde", "--encoding=UTF8", "--no-locale", "--no-sync"]
        if password:
            Path(folder, "password").write_text(password)
            options += ["--auth=scram-sha-256", "--pwfile=password"]
        subprocess.run([initdb, *options, data], check=True, capture_output=True, cwd=folder, **user)
        with Process(
            [server, "-D", data, "-p", port, "-h", "127.0.0.1", "-k", folder], folder, **user
        ) as process:
            until(
                lambda: subprocess.run([is_ready, "-q", "-h", "127.0.0.1", "-p", str(port)]).returncode == 0
            )
            process.url, process.port = f"postgresql://fde@127.0.0.1:{port}/postgres", port
            try:
                yield process
            finally:
                process.stop(signal.SIGINT)


@contextmanager
def redis(folder):
    port = free_port()
    with Process(
        [program("redis-server"), "--port", port, "--bind", "127.0.0.1", "--save", ""], folder
    ) as process:
        until(lambda: accepts(port))
        process.url = f"redis://127.0.0.1:{port}/0"
        yield process


@contextmanager
def s3(folder):
    """A SeaweedFS server with one bucket. Gives the process, with the `settings` that reach it."""
    weed, secret = program("weed"), secrets.token_hex()
    (data := Path(folder, "s3")).mkdir()
    identity = {
        "name": "fde",
        "credentials": [{"accessKey": "fde", "secretKey": secret}],
        "actions": ["Admin"],
    }
    (data / "keys.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    options = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")} | {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": ".",
        "master.telemetry": "false",
        "master.raftHashicorp": "true",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 100,
        "volume.minFreeSpace": "100MiB",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "keys.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    command, port = (
        [weed, "server", *(f"-{name}={value}" for name, value in options.items())],
        options["s3.port"],
    )
    with Process(command, data) as process:
        until(lambda: accepts(port) or process.process.poll() is not None)
        assert process.process.poll() is None, process.log.read_text()
        # To this server, a bucket is a folder under /buckets.
        bucket = f"http://127.0.0.1:{options['filer.port']}/buckets/logs/"
        httpx.post(bucket, trust_env=False).raise_for_status()
        process.settings = {
            "FDE_STORAGE_URL": "s3://logs/team",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "fde",
            "AWS_SECRET_ACCESS_KEY": secret,
        }
        yield process


def stored_files(folder):
    """What local storage holds, apart from the locks of temporary folders."""
    found = os.walk(Path(folder, "fde-data/files"))
    return {Path(parent, name) for parent, _, names in found for name in names if name != "lock"}
