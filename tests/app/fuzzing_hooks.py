"""Loaded by Schemathesis. Made-up ids would stop nearly every request at a 404."""

import json
import os

import schemathesis

IDS = json.loads(os.environ["EXAMPLE_IDS"])
FIELDS = {"dataset_id": "datasets", "policy_id": "policies", "job_id": "other jobs", "encoder_id": "encoders"}


@schemathesis.hook
def before_call(context, case, kwargs):
    if "id" in (case.path_parameters or {}):
        if case.method.upper() != "DELETE":
            case.path_parameters["id"] = IDS[case.path.split("/")[2]]
        elif case.path_parameters["id"] in IDS.values():
            case.path_parameters["id"] = "spared"
    if isinstance(case.body, dict):
        case.body |= {
            name: IDS[kind] for name, kind in FIELDS.items() if isinstance(case.body.get(name), str)
        }
