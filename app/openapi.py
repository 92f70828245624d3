"""Gives each route's request, reply and errors an example. Their figures are for illustration."""

import json
from typing import Any

from fastapi import FastAPI

import fde
from fde.errors import FdeError

Json = dict[str, Any]

DATASET, POLICY, JOB, OTHER_JOB, REPORT, COMPARISON, ENCODER = (
    f"06643d73{digit * 24}" for digit in "1234567"
)
IDS = {
    "datasets": DATASET,
    "policies": POLICY,
    "encoders": ENCODER,
    "w1-reports": REPORT,
    "comparisons": COMPARISON,
}
SHA256 = "5e" * 32
RULES = {
    "kind": "rules",
    "rules": [{"when": {"state": {">=": 3}}, "action": "service"}],
    "default": {"action": "run"},
}
COLUMNS = {"episode": "episode", "step": "step", "state": "state", "action": "action", "reward": "reward"}
BINDING = {"kind": "rules", "inputs": ["state"], "actions": None, "agreement": 0.83}
SUPPORT = {"supported": True, "unsupported_share": 0.0, "rows": 412}
ITEM = {
    "mean": 10308,
    "std": 2515,
    "quantiles": [5148, 10910],
    "cvar": [3428],
    "support": SUPPORT,
    "hybrid": False,
}
SUMMARY = {
    "format": "csv",
    "columns": COLUMNS,
    "unused_columns": [],
    **{"rows": 7800, "transitions": 7800, "episodes": 150, "terminations": 0, "truncations": 150},
    "state_space": {"columns": [{"name": "state", "kind": "integer"}], "dtype": "int64", "shape": [1]},
    "distinct_states": 5,
    "action_space": {
        "type": "discrete",
        "columns": [{"name": "action", "kind": "label"}],
        "labels": ["run", "service"],
    },
    **{"reward_names": ["reward"], "reward_range": [[-10000, 1390]], "is_cost": False},
    **{"left_out": {}, "filled_in": {}},
    "preview": [{"row": 2, "state": 0, "action": "run", "reward": 1060, "next_state": 1}],
}


def _resource(resource_id: str, status: str, spec: Json, **more: Any) -> Json:
    times = {"created_at": "2026-03-02T09:00:00Z", "finished_at": "2026-03-02T09:00:01Z"}
    return {"id": resource_id, "status": status, "error": None, "spec": spec} | times | more


def _form(**parts: Any) -> Json:
    return {name: part if isinstance(part, str) else json.dumps(part) for name, part in parts.items()}


BY_SCHEMA: dict[str, Json] = {
    "DatasetSpec": {"columns": COLUMNS, "episode_end": "truncated"},
    "PreviewRequest": {"dataset_id": DATASET, "policy": RULES, "states": [3]},
    "JobRequest": {"dataset_id": DATASET, "policy": RULES, "gamma": 0.95},
    "Query": {"states": [3], "actions": ["run"], "quantiles": [0.05, 0.5], "cvar": [0.05]},
    "ReportSpec": {"states": [3], "actions": ["run"], "returns": [[9800, 11250, 4300, 10900]]},
    "ComparisonRequest": {
        "dataset_id": DATASET,
        "policies": [RULES, {"kind": "behavior"}],
        "gamma": 0.95,
        "rank_by": {"cvar": 0.05},
    },
    "PlotRequest": {"job_ids": [JOB], "state": 3},
    "DatasetView": _resource(
        DATASET, "ready", {}, filename="maintenance.csv", sha256=SHA256, summary=SUMMARY
    ),
    "UploadView": _resource(POLICY, "ready", {"kind": "onnx"}, filename="model.onnx", sha256=SHA256),
    "JobView": _resource(
        JOB,
        "succeeded",
        {"gamma": 0.95},
        progress=1,
        dataset_id=DATASET,
        dataset_sha256=SHA256,
        policy_id=POLICY,
        started_at="2026-03-02T09:00:00Z",
    ),
    "ReportView": _resource(
        REPORT,
        "ready",
        {"metric": "wasserstein"},
        job_id=JOB,
        report={"metric": "wasserstein", "compared": 1, "unsupported": 0, "marginal": 1350, "mean": 1350},
    ),
    "ComparisonView": _resource(
        COMPARISON,
        "succeeded",
        {"gamma": 0.95, "rank_by": {"cvar": 0.05}},
        job_ids=[JOB, OTHER_JOB],
        ranking=[
            {"policy": 0, "job_id": JOB, "rank": 1, "value": 8191, "difference": 0, "tied_for_best": True},
            {"policy": 1, "job_id": OTHER_JOB, "rank": 2, "value": 1801, "difference": -6390},
        ],
    ),
    "Preview": {
        "binding": BINDING,
        "actions": ["run", "service", None],
        "items": [{"state": 3, "action": "service", "probabilities": [0, 1, 0]}],
    },
    "Result": {
        "settings": {"gamma": 0.95, "model": {"kind": "tabular"}, "seed": 0},
        "policy": BINDING,
        "hybrid": False,
        "initial": ITEM,
        "levels": {"quantiles": [0.05, 0.5], "cvar": [0.05], "tail": "lower"},
        "verdict": {"level": "sound", "summary": "No check found a problem.", "reasons": []},
        "diagnostics": {"unsupported_share": 0.0},
        "version": fde.__version__,
    },
    "Items": {"items": [ITEM]},
    "RiskRow": {
        **{"state": 3, "action": "run", "component": "reward", "mean": 10308, "std": 2515, "cvar05": 3428},
        **{"q05": 5148, "q25": 9260, "q50": 10910, "q75": 12005, "q95": 13315},
        **{"unsupported_share": 0.0, "hybrid": False},
    },
    "MethodInfo": {"name": "cramer", "description": "The squared distance between CDFs."},
    "Recipe": {
        "label": "service if state ≥ 3, else run",
        "log": {"name": "maintenance.csv", "sha256": SHA256},
        "dataset_spec": {},
        "policy": RULES,
    },
    "Plots": {
        "figures": {"cdf": {"data": [{"x": [5148, 10910], "y": [0.05, 0.5]}], "layout": {}}},
        "html": {"table": "<table>…</table>"},
    },
}
# For bodies whose schemas have no name of their own.
BY_PATH: dict[str, Any] = {
    "/v1/datasets": _form(
        file="state,action,reward\n0,run,1060\n1,run,1130\n", spec={"columns": {"state": "state"}}
    ),
    "/v1/policies": _form(file="state,action\n0,run\n1,service\n", spec={"kind": "tabular"}),
    "/v1/encoders": _form(file="(the bytes of an ONNX model)"),
    "/v1/jobs/{id}/events": f"data: {json.dumps(BY_SCHEMA['JobView'])}\n\n",
    "/v1/jobs/{id}/report": "<!doctype html>…",
    "/healthz": {"status": "ok"},
    "/readyz": {"status": "ok"},
    "/metrics": "# TYPE …\n",
}
PROBLEMS = {
    "400": ("invalid_request", "There was an error parsing the body"),
    "401": ("unauthorized", "Send a valid API key, as Authorization: Bearer KEY."),
    "403": ("foreign_request", "This server has no API keys, so it serves only its own machine."),
    "404": ("not_found", f"There is no job with the id {JOB}."),
    "409": ("not_ready", "The job's status is running. Wait for it with ?wait=SECONDS."),
    "413": ("limit_exceeded", "200,000,000 rows is past the limit of 100,000,000."),
    "422": ("invalid_request", "gamma: Input should be less than or equal to 1"),
    "429": ("too_many_jobs", "1,000 jobs are unfinished, which is the limit. Try again later."),
    "503": ("unavailable", "The database or the file storage does not answer. Try again."),
    "507": ("storage_full", "The server's disk is full. Free some space, and try again."),
}


def _example(path: str, status: str, media: Json) -> Any:
    if status in PROBLEMS:
        return FdeError(*PROBLEMS[status], int(status)).problem.model_dump()
    name = media.get("schema", {}).get("$ref", "").rpartition("/")[2]
    if name.startswith("Page_") and (item := BY_SCHEMA.get(name.split("_")[1])):
        return {"items": [item], "next_cursor": None}
    return BY_SCHEMA.get(name, BY_PATH.get(path))


def _fill(path: str, operation: Json) -> None:
    for status, body in (operation["responses"] | {"request": operation.get("requestBody", {})}).items():
        for media in body.get("content", {}).values():
            if (example := _example(path, status, media)) is not None:
                media["example"] = example
    for parameter in operation.get("parameters", []):
        if parameter["in"] == "path":
            parameter["example"] = IDS.get(path.split("/")[2], JOB)


def add_examples(app: FastAPI) -> None:
    generate = app.openapi

    def with_examples() -> Json:
        document = generate()
        for path, operations in document["paths"].items():
            for operation in operations.values():
                _fill(path, operation)
        return document

    app.openapi = with_examples  # type: ignore[method-assign]
