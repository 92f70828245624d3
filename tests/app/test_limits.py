"""Each limit, at its real size where it is fixed, on a server whose children have little memory and time."""

import gzip
import io
import json
import zipfile

import h5py
import numpy as np
import polars as pl
import pytest

from fde import limits
from tests import logs
from tests.app.examples import onnx_file
from tests.logs import UNIFORM
from tests.service import Server, slow, stored_files

UPLOAD_BYTES, JSON_BYTES = 40 * 2**20, 4 * 2**20
CAPS = {
    "FDE_MAX_UPLOAD_BYTES": UPLOAD_BYTES,
    "FDE_MAX_JSON_BYTES": JSON_BYTES,
    "FDE_MAX_QUEUED_JOBS": 2,
    "FDE_MEMORY_BYTES": 2**30,
    "FDE_TASK_SECONDS": 60,
}
ENDLESS_LOOP = """
    go = Constant<value = bool {1}>()
    y = Loop("", go, x) <body = again (int64 i, bool c, float[N, 1] a) => (bool d, float[N, 1] b) {
        d = Identity(c)
        b = Sin(a)
    }>
"""


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("limits"), environment=CAPS) as server:
        server.chain = server.api.dataset(logs.geometric_chain())
        server.walk = server.api.dataset(logs.gaussian_walk(200))
        server.job = server.api.evaluate(server.chain, UNIFORM, gamma=0.5)
        yield server


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


def table(state, action=0):
    return parquet(pl.DataFrame({"state": state, "action": action, "reward": 0.0, "terminated": True}))


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def npz_that_declares_terabytes():
    with (
        zipfile.ZipFile(file := io.BytesIO(), "w") as archive,
        archive.open("observations.npy", "w") as array,
    ):
        np.lib.format.write_array_header_1_0(
            array, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        )
    return file.getvalue()


def hdf5_that_declares_terabytes():
    with h5py.File(file := io.BytesIO(), "w") as log:
        log.create_dataset("observations", (10**12,), "f8", chunks=(10,))
    return file.getvalue()


def zip_that_declares_too_much():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("log.csv", "0")
        archive.filelist[0].file_size = limits.UNPACKED_BYTES + 1
    return file.getvalue()


def too_many_files():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("log.csv", "0")
        archive.filelist *= limits.ARCHIVE_MEMBERS + 1
    return gzip.compress(file.getvalue())


def too_many_rows():
    rows = pl.LazyFrame().select(state=pl.repeat(False, limits.ROWS + 1))
    rows.sink_parquet(file := io.BytesIO())
    return file.getvalue()


def too_many_columns():
    states = np.zeros((2, limits.STATE_COLUMNS + 1), np.uint8)
    return npz(observations=states, actions=[0, 0], rewards=[0, 0], terminals=[True, True])


def too_many_labels():
    return table(pl.int_range(limits.LABELS_PER_COLUMN + 1, eager=True).cast(pl.String) + "s")


def too_many_actions():
    return table(0, [f"a{action}" for action in range(limits.DISCRETE_ACTIONS + 1)])


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (npz_that_declares_terabytes, limits.UNPACKED_BYTES),
        (hdf5_that_declares_terabytes, limits.UNPACKED_BYTES),
        (zip_that_declares_too_much, limits.UNPACKED_BYTES),
        (too_many_columns, limits.STATE_COLUMNS),
        (too_many_actions, limits.DISCRETE_ACTIONS),
        pytest.param(too_many_labels, limits.LABELS_PER_COLUMN, marks=slow),
        pytest.param(too_many_files, limits.ARCHIVE_MEMBERS, marks=slow),
        pytest.param(too_many_rows, limits.ROWS, marks=slow),
    ],
)
def test_a_log_past_a_limit_is_refused_within_the_caps(capped, make, limit):
    error = capped.api.upload("datasets", {}, make()).json()["error"]
    assert error["code"] == "limit_exceeded", error
    assert f"{limit:,}" in error["detail"]


def test_a_table_with_too_many_cells_is_refused(capped):
    rows = np.arange(limits.TABLE_CELLS // limits.DISCRETE_ACTIONS + 1)
    dataset = capped.api.dataset(table(rows, rows % limits.DISCRETE_ACTIONS), action_type="discrete")
    job = capped.api.submit(dataset, UNIFORM, wait=120, gamma=0.5, model={"kind": "tabular"})
    assert f"{limits.TABLE_CELLS:,}" in job["error"]["detail"]


@pytest.mark.parametrize(
    ("rows", "columns", "limit"), [(100, 50, limits.LINEAR_FEATURES), (120_000, 40, limits.LINEAR_CELLS)]
)
def test_a_linear_model_that_is_too_large_is_refused(capped, rows, columns, limit):
    states, zeros = (
        np.random.default_rng(0).integers(2, size=(rows, columns), dtype=np.uint8),
        np.zeros(rows, int),
    )
    dataset = capped.api.dataset(npz(observations=states, actions=zeros, rewards=zeros, terminals=zeros == 0))
    model = {"kind": "linear", "features": "polynomial", "degree": 2}
    job = capped.api.submit(dataset, UNIFORM, wait=120, gamma=0.5, model=model)
    assert job["error"]["detail"].endswith(f"limit of {limit:,}.")


@slow
def test_a_models_file_past_its_size_is_refused(api, tmp_path):
    with (tmp_path / "model").open("wb+") as file:
        file.truncate(limits.POLICY_BYTES + 1)
        assert f"{limits.POLICY_BYTES:,}" in api.upload("policies", {"kind": "onnx"}, file).json()["detail"]


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize(
    ("path", "kind", "limit"),
    [
        ("/v1/datasets", "multipart/form-data; boundary=b", UPLOAD_BYTES),
        ("/v1/jobs", "application/json", JSON_BYTES),
    ],
)
def test_a_request_past_its_size_is_refused_and_leaves_nothing(capped, path, kind, limit, is_chunked):
    before = stored_files(capped.folder)
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="log"\r\n\r\n' + b"0" * limit
    reply = capped.api.post(
        path, content=iter([body]) if is_chunked else body, headers={"Content-Type": kind}
    )
    assert (reply.status_code, reply.json()["code"]) == (413, "limit_exceeded")
    assert f"{limit:,}" in reply.json()["detail"]
    assert stored_files(capped.folder) == before


def test_a_spec_may_be_as_large_in_a_form_as_in_json(capped):
    spec = {"kind": "tabular", "rows": [{"state": state, "action": 0} for state in range(40_000)]}
    assert len(json.dumps(spec)) > 2**20
    assert capped.api.upload("policies", spec).json()["status"] == "ready"


def test_text_that_is_not_unicode_is_refused(capped):
    body = json.dumps({"dataset_id": capped.chain, "policy": UNIFORM, "gamma": 0.5, "resample_by": "\ud800"})
    reply = capped.api.post("/v1/jobs", content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, reply.json()["code"]) == (422, "invalid_request")


def test_a_form_with_a_wrong_field_or_shape_is_refused(capped):
    def detail(**request):
        reply = capped.api.post("/v1/datasets", **request)
        assert reply.is_client_error
        return reply.json()["detail"]

    assert "'sepc'" in detail(files={"file": b"x"}, data={"sepc": "{}"})
    assert "one file at a time" in detail(files=[("file", b"x"), ("file", b"y")])
    assert "multipart" in detail(content=b"x", headers={"Content-Type": "multipart/form-data; boundary=b"})


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ({"states": [0] * (limits.QUERY_PAIRS + 1)}, str(limits.QUERY_PAIRS)),
        ({"cdf": [0] * (limits.QUERY_LEVELS + 1)}, str(limits.QUERY_LEVELS)),
        ({"states": [0] * limits.QUERY_PAIRS, "cdf": [0] * limits.QUERY_LEVELS}, f"{limits.QUERY_FIGURES:,}"),
    ],
    ids=["pairs", "levels", "figures"],
)
def test_a_query_past_a_limit_is_refused(capped, query, named):
    reply = capped.api.post(f"/v1/jobs/{capped.job}/distributions", json=query)
    assert reply.is_client_error
    assert named in reply.json()["detail"]


def test_a_full_queue_refuses_jobs_until_one_ends(capped):
    api, model = capped.api, {"kind": "neural", "steps": 10**7}
    body = {"dataset_id": capped.walk, "policy": UNIFORM, "gamma": 0.9, "model": model}
    *accepted, refused = (api.post("/v1/jobs", json=body) for _ in range(3))
    for job in accepted:
        api.post(f"/v1/jobs/{job.json()['id']}/cancel")
    assert (refused.status_code, refused.json()["code"]) == (429, "too_many_jobs")
    assert "Retry-After" in refused.headers
    assert api.submit(capped.chain, UNIFORM, wait=120, gamma=0.5)["status"] == "succeeded"


def test_a_model_that_hoards_memory_is_stopped(capped):
    hoard = """
        size = Constant<value = int64[1] {150000000}>()
        one = ReduceMax<keepdims = 0>(x)
        a = Expand(one, size)
        b = Sin(a)
        c = Concat<axis = 0>(a, b)
        top = ReduceMax<keepdims = 0>(c)
        y = Add(x, top)
    """
    policy = capped.api.ready("policies", {"kind": "onnx", "output": "action"}, onnx_file(hoard))
    assert capped.api.submit(capped.walk, policy, wait=120, gamma=0.5)["error"]["code"] == "memory_limit"


@slow
def test_an_endless_model_and_an_endless_archive_are_stopped_and_leave_nothing(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    settings = CAPS | {
        "FDE_TASK_SECONDS": 3,
        "FDE_QUERY_SECONDS": 2,
        "FDE_CHECK_SECONDS": 1.5,
        "TMPDIR": temporary,
    }
    with Server(tmp_path, environment=settings) as server:
        api = server.api
        walk = api.dataset(logs.gaussian_walk(200))
        policy = api.ready("policies", {"kind": "onnx", "output": "action"}, onnx_file(ENDLESS_LOOP))
        assert api.submit(walk, policy, wait=120, gamma=0.5)["error"]["code"] == "time_limit"
        preview = api.post("/v1/policies/preview", json={"dataset_id": walk, "policy_id": policy})
        assert preview.json()["code"] == "time_limit"
        assert api.post("/v1/policies/preview", json={"dataset_id": walk, "policy": UNIFORM}).is_success

        before = stored_files(tmp_path)
        bomb = gzip.compress(b"0" * 2**24) * (limits.UNPACKED_BYTES // 2**24 + 1)
        dataset = api.upload("datasets", {}, bomb).json()
        assert dataset["error"]["code"] in ("time_limit", "limit_exceeded")
        api.delete(f"/v1/datasets/{dataset['id']}")
        policy = api.upload("policies", {"kind": "tabular"}, bomb).json()
        assert "limit of 1.5 seconds" in policy["error"]["detail"]
        api.delete(f"/v1/policies/{policy['id']}")
        assert stored_files(tmp_path) == before
        assert not list(temporary.rglob("log"))
