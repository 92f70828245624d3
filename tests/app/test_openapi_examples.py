import json

import jsonschema
import pytest

from app import openapi
from tests.manual import ROOT

FILE_DOWNLOADS = ("text/csv", "application/vnd.apache.parquet")


@pytest.fixture(scope="module")
def document(api):
    return api.json("GET", "/openapi.json")


def test_every_route_has_examples_that_fit_their_schemas(document):
    for path, operations in document["paths"].items():
        for operation in operations.values():
            assert {"401", "422"} <= operation["responses"].keys()
            for body in [*operation["responses"].values(), operation.get("requestBody", {})]:
                for media_type, media in body.get("content", {}).items():
                    if media_type not in FILE_DOWNLOADS:
                        assert "example" in media, (path, media_type)
                        schema = media.get("schema", {}) | {"components": document["components"]}
                        jsonschema.Draft202012Validator(schema).validate(media["example"])


def test_the_server_takes_each_request_example(api, document):
    dataset = api.dataset((ROOT / "examples/maintenance.csv").read_bytes())
    job = api.evaluate(dataset, openapi.RULES, gamma=0.95)
    text = json.dumps(document["paths"]).replace(openapi.DATASET, dataset).replace(openapi.JOB, job)
    for path, operations in json.loads(text).items():
        post = operations.get("post", {})
        ids = {parameter["name"]: parameter.get("example") for parameter in post.get("parameters", [])}
        for media_type, media in post.get("requestBody", {}).get("content", {}).items():
            example = media["example"]
            if media_type == "application/json":
                body = {"json": example}
            else:
                body = {
                    "files": {name: (name if name == "file" else None, example[name]) for name in example}
                }
            reply = api.json("POST", path.format(**ids), params={"wait": 60}, **body)
            # No model's bytes could stand in a document.
            assert not reply.get("error") or path == "/v1/encoders", reply
