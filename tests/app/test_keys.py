import json
import re

import pytest

from app import keys
from app.backend import Backend
from app.settings import Settings
from tests.app.examples import bodies, one_of_each
from tests.service import Api, Server, run_fde

OPEN_PATHS = {"/healthz", "/readyz"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("keys")) as server:
        yield server


def member_of(server, project):
    with Backend(Settings(data_dir=server.folder / "fde-data")).database.writing() as session:
        return Api(server.port, keys.create(session, project))


def operations(api):
    """Each route's method and path, and the name of its JSON body's schema."""
    for path, methods in api.json("GET", "/openapi.json")["paths"].items():
        for method, operation in methods.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            yield method, path, body and body["schema"]["$ref"].rpartition("/")[2]


def test_a_key_is_made_listed_and_revoked_and_never_stored(guarded):
    def command(*arguments):
        return run_fde("keys", *arguments, folder=guarded.folder).stdout.strip()

    secret = command("create", "--project", "clinic")
    assert Api(guarded.port, secret).get("/v1/jobs", headers={"Host": "fde.example"}).status_code == 200
    command("revoke", re.search(r"(\w+)\tclinic\t.*\tactive", command("list"))[1])
    assert [Api(guarded.port, key).get("/v1/jobs").status_code for key in (secret, None)] == [401, 401]
    written = [guarded.log, *guarded.folder.glob("fde-data/*.sqlite*")]
    assert not [file for file in written if secret.encode() in file.read_bytes()]


@pytest.mark.parametrize("key", [None, "fde_wrong"])
def test_every_route_needs_a_key(guarded, key):
    member_of(guarded, "anyone")
    stranger = Api(guarded.port, key)
    answered = {
        path
        for method, path, _ in operations(stranger)
        if stranger.request(method, path.replace("{id}", "x")).status_code != 401
    }
    assert answered == OPEN_PATHS


def test_another_projects_key_gets_nothing_from_any_route(guarded):
    owner, other = member_of(guarded, "owner"), member_of(guarded, "other")
    owned = one_of_each(owner)
    assert "fde_jobs{" in owner.get("/metrics").text
    assert "fde_jobs{" not in other.get("/metrics").text
    own = one_of_each(other)

    def snapshot():
        return [owner.json("GET", f"/v1/{name}") for name in owned if name != "other jobs"]

    def requests(ids):
        for method, path, schema in operations(owner):
            url = path.format(id=ids[path.split("/")[2]]) if "{" in path else path
            yield from ((method, url, body) for body in bodies(ids)[schema])

    before = snapshot()
    # One foreign id at a time, so that no check can hide behind another.
    for name, foreign in owned.items():
        attempts = [request for request in requests(own | {name: foreign}) if foreign in json.dumps(request)]
        assert attempts
        for method, url, body in attempts:
            assert other.request(method, url, json=body).status_code == 404, (method, url, body)
    for url in (url for method, url, _ in requests(own) if method == "get"):
        reply = other.get(url).raise_for_status()
        assert not [name for name in owned if owned[name] in reply.text], url
    assert snapshot() == before

    # The refusals were for the key alone: the owner's same requests work.
    with_ids = [
        request for request in requests(owned) if any(i in json.dumps(request) for i in owned.values())
    ]
    # Deletions go last, and a report's before its job's.
    with_ids.reverse()
    for method, url, body in sorted(with_ids, key=lambda request: request[0] == "delete"):
        reply = owner.request(method, url, json=body, params={"wait": 120})
        assert reply.is_success, (method, url, reply.text)


def test_projects_do_not_share_idempotency_keys(guarded):
    made = [
        member_of(guarded, project).upload("policies", {"kind": "uniform"}, headers={"Idempotency-Key": "k"})
        for project in ("first", "second", "first")
    ]
    first, second, again = (reply.json()["id"] for reply in made)
    assert first == again != second


@pytest.mark.parametrize("path", ["/v1/jobs", "/metrics", "/openapi.json"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "fde.example"},
        {"Host": "127.0.0.1.fde.example"},
        {"Host": "[::1"},
        {"Origin": "https://fde.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_without_keys_only_the_servers_own_machine_and_pages_are_served(api, path, headers):
    assert api.get(path, headers=headers).json()["code"] == "foreign_request"
    assert api.get(path, headers={"Host": "localhost:80", "Origin": "http://localhost:80"}).status_code == 200
