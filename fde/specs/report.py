"""Distances between a job's distributions and a reference."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from fde.specs.base import Action, Id, Number, Spec, State

MOST_PAIRS = 10_000
Order = Annotated[Number, Field(ge=1, le=16)]


class ReportSpec(Spec):
    """The reference is `returns`, `dataset_id` or `job_id`."""

    states: list[State] | None = Field(None, min_length=1, max_length=MOST_PAIRS)
    actions: list[Action] | None = Field(None, max_length=MOST_PAIRS)
    returns: list[Annotated[list[Number], Field(min_length=1)]] | None = Field(
        None, description="Sampled returns, a list for each of the states."
    )
    dataset_id: Id | None = Field(None, description="Episodes that the job's policy ran.")
    job_id: Id | None = Field(None, description="Compared at `states`, or else at this job's risk table.")
    metric: Literal["wasserstein", "cramer", "energy"] = "wasserstein"
    p: Order = Field(1, description="The order of the Wasserstein distance.")
    q: Order = Field(1, description="expectation_extended is the 2q-th root of the mean 2q-th power.")
    weights: list[Number] | None = Field(None, description="Vector returns: compare this weighted sum.")

    @model_validator(mode="after")
    def _has_one_reference(self) -> Self:
        if sum(given is not None for given in (self.returns, self.dataset_id, self.job_id)) != 1:
            raise ValueError("give exactly one of returns, dataset_id and job_id")
        if self.dataset_id and self.states:
            raise ValueError("episodes bring their own states")
        if any(
            given is not None and len(given) != len(self.states or [])
            for given in (self.actions, self.returns)
        ):
            raise ValueError("actions and returns must pair up with states")
        if self.p != 1 and self.metric != "wasserstein":
            raise ValueError("p is only for the metric wasserstein")
        return self


class PairDistance(BaseModel):
    state: Any
    action: Any
    distance: float | None = Field(description="Null where either side gives no estimate.")
    noise: float | None = Field(None, description="What so few samples would show even for a perfect fit.")


class Report(BaseModel):
    metric: str
    compared: int
    unsupported: int
    marginal: float = Field(description="Between the pooled distributions.")
    mean: float | None = None
    sup: float | None = None
    expectation_extended: float | None = None
    noise: float | None = Field(None, description="The mean of the pairs' sampling noise.")
    marginal_noise: float | None = None
    crps: float | None = Field(None, description="For episodes, which give one return for each state.")
    pairs: list[PairDistance] = []
