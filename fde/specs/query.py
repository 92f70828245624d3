"""Questions about a fitted job, and their answers."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, TypeAdapter, model_validator

from fde import limits
from fde.specs.base import Action, Number, Spec, State
from fde.specs.job import JobSettings
from fde.specs.policy import PolicyBinding
from fde.specs.trust import CrossCheck, Intervals, Verdict

Level = Annotated[Number, Field(gt=0, lt=1)]
Share = Annotated[Number, Field(gt=0, le=1)]


class Query(Spec):
    states: list[State] | None = Field(None, max_length=limits.QUERY_PAIRS)
    actions: list[Action] | None = Field(None, max_length=limits.QUERY_PAIRS)
    quantiles: list[Level] = Field([0.05, 0.25, 0.5, 0.75, 0.95], max_length=limits.QUERY_LEVELS)
    cvar: list[Share] = Field([0.05], max_length=limits.QUERY_LEVELS)
    cdf: list[Number] = Field([], max_length=limits.QUERY_LEVELS)
    tail: Literal["lower", "upper"] | None = Field(None, description="Default: the bad one.")
    weights: list[Number] | None = Field(None, description="Vector returns: describe this weighted sum.")
    parameters: bool = False
    confidence: Level = Field(0.95, description="Of the intervals, if the job has replicates.")

    @model_validator(mode="after")
    def _pairs_up(self) -> Self:
        if self.actions is not None and (self.states is None or len(self.states) != len(self.actions)):
            raise ValueError("states and actions must pair up one to one")
        return self


class Figures(BaseModel):
    mean: float | None = None
    std: float | None = None
    quantiles: list[float] | None = None
    cvar: list[float] | None = None
    cdf: list[float] | None = None
    parameters: dict[str, Any] | None = None
    intervals: Intervals | None = None


class Support(BaseModel):
    supported: bool
    unsupported_share: float = Field(description="E[γ^τ], with τ the first step outside the log.")
    rows: int | None = Field(None, description="Tables: how often the log holds this state or pair.")


class Item(Figures):
    support: Support
    hybrid: bool = Field(description="Over 1% of this return comes from on_unsupported, not the policy.")
    reason: str | None = Field(None, description="Why there are no figures.")
    components: dict[str, Figures] | None = Field(None, description="Vector returns: each one's figures.")
    covariance: list[list[float]] | None = None


class Items(BaseModel):
    items: list[Item]


class RiskRow(BaseModel):
    state: Any
    action: Any
    component: str
    mean: float | None
    std: float | None
    q05: float | None
    q25: float | None
    q50: float | None
    q75: float | None
    q95: float | None
    cvar05: float | None
    unsupported_share: float
    hybrid: bool


class Levels(BaseModel):
    quantiles: list[float]
    cvar: list[float]
    tail: Literal["lower", "upper"]


class Result(BaseModel):
    settings: JobSettings
    policy: PolicyBinding
    hybrid: bool
    initial: Item
    levels: Levels = Field(description="The levels of the figures in `initial`.")
    verdict: Verdict
    cross_checks: list[CrossCheck] = []
    diagnostics: dict[str, Any]
    version: str


QUERY = TypeAdapter(Query)
