"""One resource of each kind, and a valid body for each route that takes JSON."""

import onnx.parser

from tests import logs


def onnx_file(body):
    header = '<ir_version: 8, opset_import: ["" : 17]> policy (float[N, 1] x) => (float[N, 1] y)'
    return onnx.parser.parse_model(f"{header} {{ {body} }}").SerializeToString()


def bodies(ids):
    """By the name of the body's schema."""
    inputs = {"dataset_id": ids["datasets"], "policy_id": ids["policies"]}
    return {
        "DatasetSpec": {},
        "Query": {},
        "PreviewRequest": inputs,
        "JobRequest": inputs | {"gamma": 0.5},
        "ReportSpec": {"job_id": ids.get("jobs")},
        "ComparisonRequest": {
            "dataset_id": ids["datasets"],
            "policies": [ids["policies"], logs.UNIFORM],
            "gamma": 0.5,
            "replicates": 0,
        },
    }


def one_of_each(api):
    """Ids, by the name of their collection."""
    paths = api.json("GET", "/openapi.json")["paths"]
    ids = {
        "datasets": api.dataset(logs.geometric_chain()),
        "policies": api.ready("policies", {"kind": "tabular"}, b"state,action\n0,0\n"),
    }
    ids["jobs"] = api.evaluate(ids["datasets"], ids["policies"], gamma=0.5)
    for collection, path, request in [
        ("encoders", "/v1/encoders", {"files": {"file": onnx_file("y = Identity(x)")}}),
        ("w1-reports", "/v1/jobs/{id}/w1-reports", {"json": bodies(ids)["ReportSpec"]}),
        ("comparisons", "/v1/comparisons", {"json": bodies(ids)["ComparisonRequest"]}),
    ]:
        if path in paths:
            ids[collection] = api.json("POST", path.format(id=ids["jobs"]) + "?wait=120", **request)["id"]
    return ids
