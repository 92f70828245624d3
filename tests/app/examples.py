"""One resource of each kind, and valid bodies for the routes that take JSON."""

import onnx.parser

from tests import logs


def onnx_file(body):
    header = '<ir_version: 8, opset_import: ["" : 17]> policy (float[N, 1] x) => (float[N, 1] y)'
    return onnx.parser.parse_model(f"{header} {{ {body} }}").SerializeToString()


def bodies(ids):
    """By the name of their schema. Between them they use every field that takes an id."""
    inputs = {"dataset_id": ids["datasets"], "policy_id": ids["policies"]}
    encoded = {"encoder_id": ids["encoders"], "gamma": 0.5, "model": {"kind": "neural", "steps": 1}}
    policies = {"dataset_id": ids["datasets"], "policies": [ids["policies"], logs.UNIFORM], "replicates": 0}
    return {
        None: [None],
        "DatasetSpec": [{}],
        "Query": [{}],
        "PlotRequest": [{"job_ids": [ids["jobs"]]}],
        "PreviewRequest": [inputs],
        "JobRequest": [inputs | encoded],
        "ReportSpec": [{"job_id": ids["other jobs"]}, {"dataset_id": ids["datasets"]}],
        "ComparisonRequest": [policies | encoded],
    }


def one_of_each(api):
    """Ids, by the name of their collection."""

    def made(path, **request):
        return api.json("POST", path, params={"wait": 120}, **request)["id"]

    ids = {
        "datasets": api.dataset(logs.geometric_chain()),
        "policies": api.ready("policies", {"kind": "tabular"}, b"state,action\n0,0\n"),
        "encoders": made("/v1/encoders", files={"file": onnx_file("y = Identity(x)")}),
    }
    for name in ("jobs", "other jobs"):
        ids[name] = api.evaluate(ids["datasets"], ids["policies"], gamma=0.5)
    ids["w1-reports"] = made(f"/v1/jobs/{ids['jobs']}/w1-reports", json={"job_id": ids["other jobs"]})
    comparison = {
        "dataset_id": ids["datasets"],
        "policies": [logs.UNIFORM] * 2,
        "gamma": 0.5,
        "replicates": 0,
    }
    return ids | {"comparisons": made("/v1/comparisons", json=comparison)}
