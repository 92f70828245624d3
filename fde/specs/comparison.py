"""Several policies on one log, ranked."""

from typing import Literal

from pydantic import BaseModel, Field

from fde.errors import Problem
from fde.specs.base import Number, Spec
from fde.specs.query import Level, Share
from fde.specs.trust import Interval


class ByQuantile(Spec):
    quantile: Level


class ByCvar(Spec):
    cvar: Share


class ByCdf(Spec):
    cdf: Number


RankBy = Literal["mean"] | ByQuantile | ByCvar | ByCdf


class Standing(BaseModel):
    """One policy's figure, from the log's initial states."""

    policy: int = Field(description="Its place in the request's policies.")
    job_id: str | None = None
    rank: int | None = Field(None, description="1 is best. Null if its job failed.")
    value: float | None = None
    interval: Interval | None = None
    difference: float | None = Field(None, description="Its value minus the best one's.")
    difference_interval: Interval | None = None
    tied_for_best: bool = False
    hybrid: bool = False
    verdict: str | None = None
    error: Problem | None = None
