"""The service's resources as methods. Each waits until its resource settles, and raises if it failed."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Self, TypeVar

import httpx
from pydantic import TypeAdapter

from fde import inputs
from fde.client.connection import Connection, as_exception
from fde.client.remote import Comparison, RemoteEstimate
from fde.client.uploading import WatchedFile
from fde.errors import FdeError
from fde.methods import MethodInfo
from fde.progress import OnProgress, reporting
from fde.results.estimate import Estimate
from fde.results.wording import name_policy
from fde.specs.base import Id, parse
from fde.specs.job import JOB_SETTINGS
from fde.specs.recipe import Recipe
from fde.specs.report import Report
from fde.specs.resources import (
    ComparisonView,
    DatasetView,
    JobView,
    Page,
    ReportView,
    ResourceView,
    UploadView,
)

V = TypeVar("V", bound=ResourceView)
Log = inputs.LogInput | DatasetView
Policy = inputs.PolicyInput | UploadView
Route = Literal["datasets", "policies", "encoders", "jobs", "comparisons", "w1-reports"]

DEFAULT_URL = "http://127.0.0.1:8000"
# The server holds each poll, and answers the moment that the resource settles.
POLL = {"wait": 0.5}
ID = TypeAdapter[str](Id)


class Client:
    """`url` and `key` default to the variables FDE_URL and FDE_API_KEY."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        progress: bool | OnProgress = True,
        retries: int = 5,
        timeout: float = 300,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        url, key = url or os.environ.get("FDE_URL") or DEFAULT_URL, key or os.environ.get("FDE_API_KEY")
        try:
            http = httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {key.strip()}"} if key else {},
                timeout=httpx.Timeout(timeout, connect=10),
                transport=transport,
                # Loading certificates takes 20 ms, and plain HTTP has no use for them.
                verify=not url.startswith("http://"),
            )
        except (httpx.InvalidURL, UnicodeEncodeError):
            raise FdeError("invalid_request", "The URL or the API key is malformed.") from None
        self._connection, self._progress = Connection(http, retries), progress

    def evaluate(
        self, log: Log, policy: Policy, *, gamma: float, spec: inputs.SpecInput = None, **settings: Any
    ) -> RemoteEstimate:
        """As `fde.evaluate`, on the server. An interrupt cancels the job."""
        job = self.submit(log, policy, gamma=gamma, spec=spec, **settings)
        with self._on_interrupt(lambda: self.cancel(job.id)):
            return self._follow(job)

    def submit(
        self, log: Log, policy: Policy, *, gamma: float, spec: inputs.SpecInput = None, **settings: Any
    ) -> JobView:
        """Starts a job and does not wait for it."""
        body, stored = self._job_fields(gamma, settings), self._reference(policy)
        body["policy_id" if isinstance(stored, str) else "policy"] = stored
        body["dataset_id"] = self._dataset_id(log, spec)
        return self._connection.read(JobView, "POST", "/v1/jobs", json=body)

    def estimate(self, job_id: str) -> RemoteEstimate:
        """Waits for the job, if it is still running."""
        return self._follow(self.job(job_id))

    def compare(
        self,
        log: Log,
        policies: Sequence[Policy] | Mapping[str, Policy],
        *,
        gamma: float,
        rank_by: str | Mapping[str, float] = "mean",
        spec: inputs.SpecInput = None,
        **settings: Any,
    ) -> Comparison:
        """Ranks policies on one log. A dict's keys become their labels."""
        given = list(policies.values() if isinstance(policies, Mapping) else policies)
        loaded = [
            policy if isinstance(policy, UploadView) else inputs.load_policy(policy) for policy in given
        ]
        labels = list(policies if isinstance(policies, Mapping) else map(_label, loaded))
        body = self._job_fields(gamma, settings) | {"rank_by": inputs.plain(rank_by)}
        body |= {"policies": list(map(self._reference, loaded)), "dataset_id": self._dataset_id(log, spec)}
        view = self._connection.read(ComparisonView, "POST", "/v1/comparisons", json=body)
        job_ids = view.job_ids
        with (
            self._on_interrupt(lambda: [self.cancel(job_id) for job_id in job_ids]),
            reporting(self._progress) as report,
        ):
            view = self._settled("comparisons", view, lambda _: report("Fitting", self._share_done(job_ids)))
        estimates: list[Estimate] = []
        for standing in view.ranking or []:
            if standing.job_id and not standing.error:
                estimates.append(RemoteEstimate(self._connection, standing.job_id))
                estimates[-1].label = labels[standing.policy]
        return Comparison(view, labels, estimates)

    def w1_report(self, job_id: str, /, **reference: Any) -> Report:
        """`reference` is a report's spec: states with returns, a dataset_id or a job_id."""
        path, body = f"{_path('jobs', job_id)}/w1-reports", inputs.plain(reference)
        view = self._settled("w1-reports", self._connection.read(ReportView, "POST", path, json=body))
        return Report.model_validate(view.report)

    def upload_log(self, log: inputs.LogInput, spec: inputs.SpecInput = None) -> DatasetView:
        """Upload once, and pass the dataset in place of the log."""
        form = {"spec": inputs.dataset_spec(spec).model_dump_json(exclude_unset=True)}
        with (
            reporting(self._progress) as report,
            inputs.log_file(log) as path,
            WatchedFile(path, report) as file,
        ):
            parts = {"data": form, "files": {"file": (path.name, file)}}
            view = self._connection.read(DatasetView, "POST", "/v1/datasets", params=POLL, **parts)
            return self._settled("datasets", view, lambda _: report("Reading", 0))

    def upload_policy(self, policy: inputs.PolicyInput) -> UploadView:
        loaded = inputs.load_policy(policy)
        return self._upload("policies", loaded.json, loaded.file)

    def upload_encoder(self, path: inputs.FilePath) -> UploadView:
        return self._upload("encoders", None, inputs.NamedBytes.read(path))

    def dataset(self, dataset_id: str) -> DatasetView:
        return self._connection.read(DatasetView, "GET", _path("datasets", dataset_id))

    def job(self, job_id: str) -> JobView:
        return self._connection.read(JobView, "GET", _path("jobs", job_id))

    def recipe(self, job_id: str) -> Recipe:
        return self._connection.read(Recipe, "GET", f"{_path('jobs', job_id)}/recipe")

    def cancel(self, job_id: str) -> JobView:
        return self._connection.read(JobView, "POST", f"{_path('jobs', job_id)}/cancel")

    def delete(self, route: Route, resource_id: str) -> None:
        self._connection.send("DELETE", _path(route, resource_id))

    def datasets(self) -> Iterator[DatasetView]:
        return self._connection.pages(Page[DatasetView], "/v1/datasets")

    def policies(self) -> Iterator[UploadView]:
        return self._connection.pages(Page[UploadView], "/v1/policies")

    def jobs(self) -> Iterator[JobView]:
        return self._connection.pages(Page[JobView], "/v1/jobs")

    def comparisons(self) -> Iterator[ComparisonView]:
        return self._connection.pages(Page[ComparisonView], "/v1/comparisons")

    def methods(self) -> list[MethodInfo]:
        return self._connection.read(Page[MethodInfo], "GET", "/v1/methods").items

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _job_fields(self, gamma: float, settings: dict[str, Any]) -> dict[str, Any]:
        """Checks the settings here, so that a slip shows before a long upload and not after it."""
        given = inputs.plain(settings | {"gamma": gamma})
        encoder = given.pop("encoder", None)
        fields = parse(JOB_SETTINGS, given).as_given()
        if encoder is None:
            return fields
        stored = encoder if isinstance(encoder, UploadView) else self.upload_encoder(encoder)
        return fields | {"encoder_id": stored.id}

    def _dataset_id(self, log: Log, spec: inputs.SpecInput) -> str:
        if not isinstance(log, DatasetView):
            return self.upload_log(log, spec).id
        if spec is None:
            return log.id
        body = inputs.dataset_spec(spec).as_given()
        path = f"/v1/datasets/{log.id}/reread"
        return self._settled("datasets", self._connection.read(DatasetView, "POST", path, json=body)).id

    def _reference(self, policy: Policy) -> str | dict[str, Any]:
        """An id, or a spec that can stand inline."""
        if isinstance(policy, UploadView):
            return policy.id
        loaded = inputs.load_policy(policy)
        return self.upload_policy(loaded).id if loaded.file else loaded.json

    def _upload(
        self, route: Route, spec: dict[str, Any] | None, file: inputs.NamedBytes | None
    ) -> UploadView:
        parts: dict[str, Any] = {} if spec is None else {"spec": (None, json.dumps(spec))}
        parts |= {"file": (file.name, file.content)} if file else {}
        return self._settled(route, self._connection.read(UploadView, "POST", f"/v1/{route}", files=parts))

    def _follow(self, job: JobView) -> RemoteEstimate:
        with reporting(self._progress) as report:
            self._settled(
                "jobs", job, lambda j: report("Queued" if j.status == "queued" else "Fitting", j.progress)
            )
        return RemoteEstimate(self._connection, job.id)

    def _share_done(self, job_ids: list[str]) -> float:
        return sum(1 if job.finished_at else job.progress for job in map(self.job, job_ids)) / max(
            1, len(job_ids)
        )

    def _settled(self, route: Route, view: V, watch: Callable[[V], None] = lambda _: None) -> V:
        while view.finished_at is None:
            watch(view)
            view = self._connection.read(type(view), "GET", _path(route, view.id), params=POLL)
        if view.error:
            raise as_exception(view.error)
        if view.status == "cancelled":
            raise FdeError("cancelled", f"The job {view.id} was cancelled.", 409)
        return view

    @contextmanager
    def _on_interrupt(self, clean_up: Callable[[], object]) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            clean_up()
            raise


def _path(route: Route, resource_id: str) -> str:
    return f"/v1/{route}/{parse(ID, json.dumps(resource_id))}"


def _label(policy: inputs.LoadedPolicy | UploadView) -> str:
    if isinstance(policy, UploadView):
        return name_policy(policy.spec, policy.filename)
    return policy.label
