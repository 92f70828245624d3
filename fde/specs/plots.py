"""What the pages ask for, to draw jobs side by side."""

from typing import Any

from pydantic import BaseModel, Field

from fde.specs.base import Action, Id, Spec, State

MOST_OVERLAID = 8


class PlotRequest(Spec):
    job_ids: list[Id] = Field(min_length=1, max_length=MOST_OVERLAID)
    state: State = Field(None, description="Default: the log's initial states.")
    action: Action | None = Field(None, description="Default: the policy chooses.")


class Plots(BaseModel):
    figures: dict[str, dict[str, Any]] = Field(description="Plotly figures: density, cdf and cvar.")
    html: dict[str, str] = Field(description="The report's sections, with users' text escaped.")
