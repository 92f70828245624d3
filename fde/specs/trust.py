"""How far an answer can be trusted."""

from typing import Literal

from pydantic import BaseModel, Field

Interval = tuple[float, float]


class Intervals(BaseModel):
    """Our uncertainty about each figure, as against `std`, the return's own spread."""

    mean: Interval
    quantiles: list[Interval]
    cvar: list[Interval]
    cdf: list[Interval]


class Reason(BaseModel):
    check: str
    detail: str
    advice: str


class Verdict(BaseModel):
    level: Literal["sound", "doubtful"] = Field(
        description="Sound means that no check failed. It is no proof."
    )
    summary: str
    reasons: list[Reason]


class CrossCheck(BaseModel):
    """An estimate for the initial states that does not rest, or not only, on the fitted model."""

    estimator: Literal["importance_sampling", "doubly_robust"]
    propensities: Literal["logged", "estimated"]
    mean: float
    standard_error: float
    effective_sample_size: float
    cdf: list[tuple[float, float]] | None = Field(None, description="Pairs of a return and its CDF.")
