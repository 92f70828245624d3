"""How to read a log, and how it was read."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, TypeAdapter, model_validator

from fde.specs.base import Number, Positive, Spec

Names = str | Annotated[list[str], Field(min_length=1)]


class Columns(Spec):
    """Which of the file's columns play which part. Conventional names need no entry."""

    episode: Names | None = None
    step: str | None = None
    state: Names | None = None
    action: Names | None = None
    reward: Names | None = None
    cost: Names | None = None
    next_state: Names | None = None
    terminated: str | None = None
    truncated: str | None = None
    weight: str | None = None
    propensity: str | None = None

    @model_validator(mode="after")
    def _reward_or_cost(self) -> Self:
        if self.reward and self.cost:
            raise ValueError("give reward or cost, not both")
        return self


class DatasetSpec(Spec):
    columns: Columns = Columns()
    episode_end: Literal["terminated", "truncated"] | None = Field(
        None, description="What an episode's last row is, where no flag says."
    )
    action_type: Literal["discrete", "continuous"] | None = None
    max_gap: Positive | Annotated[timedelta, Field(gt=timedelta(0))] | None = Field(
        None, description="In the step's units. For dates: days, or a duration such as PT6H."
    )
    missing_reward: Number | None = None
    missing_state: Literal["keep", "carry_forward"] | None = None
    categorical: list[str] = Field([], description="Columns whose values are labels, as they stand.")
    date_order: Literal["day_first", "month_first"] | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = Field(None, description="The worksheet, where a workbook has several.")


class Column(BaseModel):
    name: str
    kind: Literal["number", "integer", "boolean", "label"]
    labels: list[Any] | None = None
    low: float | None = None
    high: float | None = None
    missing: int = 0


class StateSpace(BaseModel):
    columns: list[Column]
    dtype: str
    shape: list[int]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


class ActionSpace(BaseModel):
    type: Literal["discrete", "continuous"]
    columns: list[Column]
    labels: list[Any] = Field([], description="Every discrete action that the log holds.")

    @property
    def range(self) -> tuple[list[float], list[float]]:
        return [column.low or 0 for column in self.columns], [column.high or 0 for column in self.columns]


class DatasetSummary(BaseModel):
    """How a log was read."""

    format: str
    columns: Columns
    unused_columns: list[str]
    rows: int
    transitions: int
    episodes: int | None
    terminations: int
    truncations: int
    state_space: StateSpace
    distinct_states: int | None = Field(description="Null where states hardly ever repeat.")
    action_space: ActionSpace
    reward_names: list[str]
    reward_range: list[tuple[float, float]] = Field(description="One range for each reward column.")
    is_cost: bool
    left_out: dict[str, int] = Field(description="Rows that give no transition, by reason.")
    filled_in: dict[str, int] = Field(description="Blank cells that were given a value, by kind.")
    preview: list[dict[str, Any]]


DATASET_SPEC = TypeAdapter(DatasetSpec)
