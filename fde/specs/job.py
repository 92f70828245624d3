"""What to evaluate, and how."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    TypeAdapter,
    model_validator,
)

from fde.specs.base import Number, Positive, Probability, Spec

Count = Annotated[StrictInt, Field(ge=1)]


def _none_or_several(replicates: int) -> int:
    if 0 < replicates < 5:
        raise ValueError("give 0, or at least 5")
    return replicates


Replicates = Annotated[StrictInt, Field(ge=0, le=1_000), AfterValidator(_none_or_several)]


class Blocks(Spec):
    blocks: Count = Field(description="The rows in each block of time.")


class Method(Spec):
    """A divergence's name, and any of its parameters beside it."""

    model_config = ConfigDict(extra="allow", frozen=True)
    __pydantic_extra__: dict[str, Number]

    name: str = "auto"


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


FIELDS_OF_KIND = {
    "neural": {"components", "hidden", "mean", "simulate", "steps", "batch_size", "learning_rate"},
    "linear": {"features", "degree", "family", "std"},
}


class Model(Spec):
    kind: Literal["auto", "tabular", "linear", "neural"] = "auto"

    components: Count | None = Field(None, le=1_000, description="Neural: Gaussians, or quantiles.")
    hidden: list[Annotated[Count, Field(le=4_096)]] | None = Field(
        None, min_length=1, max_length=16, description="Neural: the widths of the hidden layers."
    )
    mean: Literal["separate", "joint"] | None = Field(
        None, description="Neural: fit the mean first by least squares, or with the rest by the method."
    )
    simulate: StrictBool | None = Field(
        None, description="Neural: try to fit the mean in a simulator learnt from the log."
    )
    steps: Count | None = Field(None, le=10_000_000, description="Neural: optimiser steps for each stage.")
    batch_size: Count | None = Field(None, le=65_536, description="Neural: rows in each step.")
    learning_rate: Positive | None = Field(None, le=1e6, description="Neural: the peak rate.")

    features: Literal["affine", "polynomial", "quadratic_form", "simplex"] | None = None
    degree: Count | None = Field(None, le=6, description="Linear: of polynomial features.")
    family: Literal["gaussian", "cdf"] | None = None
    std: Positive | None = Field(None, description="Linear: the return's standard deviation, if known.")

    @model_validator(mode="after")
    def _fields_suit_the_kind(self) -> Self:
        given = self.model_dump(exclude_none=True, exclude={"kind"}).keys()
        if strays := given - FIELDS_OF_KIND.get(self.kind, set()):
            raise ValueError(f"the kind {self.kind} takes no {', '.join(sorted(strays))}")
        return self


class JobSettings(Spec):
    gamma: Probability
    horizon: Count | None = Field(None, le=100_000, description="Count only this many rewards.")
    method: Annotated[Method, BeforeValidator(_named, json_schema_input_type=Method | str)] = Method()
    model: Model = Model()
    split: StrictBool | Count = Field(
        False, description="Give each iteration its own rows: true for the paper's count, or a number."
    )
    start: Literal["first", "latest", "all"] = "first"
    replicates: Replicates = Field(0, description="Bootstrap refits, which give confidence intervals.")
    resample_by: str | Blocks | None = Field(None, description="The independent unit. Default: episodes.")
    on_unsupported: Literal["fail", "behavior", "worst_case"] = "fail"
    seed: StrictInt = Field(0, ge=0, lt=2**63)


JOB_SETTINGS = TypeAdapter(JobSettings)
