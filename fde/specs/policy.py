"""The policies that can be evaluated."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from fde.errors import FdeError
from fde.specs.base import Action, Number, Positive, Probability, Scalar, Spec, State, as_list
from fde.specs.dataset import Names

Output = Literal["action", "q_values", "logits", "probabilities"]
Range = tuple[Number | list[Number], Number | list[Number]]
Spread = Annotated[Number, Field(ge=0)]
PROBABILITY_TOLERANCE = 1e-3


def _require_ordered(bounds: Range | None, field: str) -> None:
    if bounds is not None:
        low, high = as_list(bounds[0]), as_list(bounds[1])
        if len(low) != len(high) or any(a > b for a, b in zip(low, high, strict=True)):
            raise ValueError(f"{field} is [low, high]: two numbers, or two lists of one length")


class PolicyBase(Spec):
    epsilon: Probability = Field(0, description="Discrete actions: the share of uniform choices.")
    noise_std: Spread | list[Spread] = Field(0, description="Continuous actions: Gaussian noise.")
    clip: Range | None = Field(None, description="Continuous actions: applied after the noise.")
    inputs: list[str] | None = Field(None, min_length=1, description="The state columns that it reads.")
    actions: list[Action] | None = Field(None, min_length=1, description="The labels of its outputs.")

    @model_validator(mode="after")
    def _clip_is_ordered(self) -> Self:
        _require_ordered(self.clip, "clip")
        return self

    @property
    def needs_file(self) -> bool:
        return False

    def require_file(self, given: bool) -> None:
        if self.needs_file and not given:
            raise FdeError("invalid_policy", "This policy needs its file. Upload both to /v1/policies.")
        if given and not self.needs_file:
            raise FdeError("invalid_policy", "This policy's spec is complete, so it takes no file.")


class TabularRow(Spec):
    state: State
    action: Action
    probability: Probability = 1


class TabularPolicy(PolicyBase):
    kind: Literal["tabular"]
    rows: list[TabularRow] | None = Field(None, min_length=1, description="Or send a table as the file.")

    @property
    def needs_file(self) -> bool:
        return self.rows is None


class LinearPolicy(PolicyBase):
    kind: Literal["linear"]
    weights: list[list[Number]] = Field(min_length=1, description="Outputs by state columns.")
    bias: list[Number] | None = None
    output: Output | None = None

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        if len({len(row) for row in self.weights}) > 1:
            raise ValueError("the rows of weights differ in length")
        if self.bias is not None and len(self.bias) != len(self.weights):
            raise ValueError(f"bias needs {len(self.weights)} values, one for each row of weights")
        return self


class OnnxPolicy(PolicyBase):
    kind: Literal["onnx"]
    output: Output | None = None
    output_name: str | None = None
    rescale: Range | None = Field(None, description="Stretches outputs in [-1, 1] to [low, high].")

    @model_validator(mode="after")
    def _rescale_is_ordered(self) -> Self:
        _require_ordered(self.rescale, "rescale")
        return self

    @property
    def needs_file(self) -> bool:
        return True


class Condition(Spec):
    """All of the given tests must hold. A missing value passes only `missing`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    lt: Number | None = Field(None, alias="<")
    le: Number | None = Field(None, alias="<=")
    gt: Number | None = Field(None, alias=">")
    ge: Number | None = Field(None, alias=">=")
    one_of: list[Scalar] | None = Field(None, alias="in")
    none_of: list[Scalar] | None = Field(None, alias="not_in")
    missing: bool | None = None


class Formula(Spec):
    """bias + Σ weights · state, rounded and then clipped."""

    weights: dict[str, Number] = {}
    bias: Number = 0
    round: Positive | None = Field(None, description="To the nearest multiple of this.")
    clip: tuple[Number | None, Number | None] = (None, None)

    @model_validator(mode="after")
    def _clip_is_ordered(self) -> Self:
        low, high = self.clip
        _require_ordered(None if low is None or high is None else (low, high), "clip")
        return self


class Outcome(Spec):
    action: Action | None = None
    probabilities: dict[str, Probability] | None = None
    formula: Formula | list[Formula] | None = Field(None, description="One for each action column.")

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if sum(value is not None for value in (self.action, self.probabilities, self.formula)) != 1:
            raise ValueError("give exactly one of action, probabilities and formula")
        if (
            self.probabilities is not None
            and abs(sum(self.probabilities.values()) - 1) > PROBABILITY_TOLERANCE
        ):
            raise ValueError("probabilities must sum to 1")
        return self


class Rule(Outcome):
    when: dict[str, Scalar | Condition] = Field(min_length=1)


class RulesPolicy(PolicyBase):
    kind: Literal["rules"]
    rules: list[Rule] = Field([], max_length=10_000, description="The first that holds decides.")
    default: Outcome


class ColumnsPolicy(PolicyBase):
    kind: Literal["columns"]
    action: Names | None = None
    probabilities: Names | None = None
    next_action: Names | None = None
    next_probabilities: Names | None = None

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if (self.action is None) == (self.probabilities is None):
            raise ValueError("give either action or probabilities")
        return self


class ConstantPolicy(PolicyBase):
    kind: Literal["constant"]
    action: Action


class UniformPolicy(PolicyBase):
    kind: Literal["uniform"]


class BehaviorPolicy(PolicyBase):
    kind: Literal["behavior"]


PolicySpec = Annotated[
    TabularPolicy
    | LinearPolicy
    | OnnxPolicy
    | RulesPolicy
    | ColumnsPolicy
    | ConstantPolicy
    | UniformPolicy
    | BehaviorPolicy,
    Field(discriminator="kind"),
]
POLICY_SPEC: TypeAdapter[PolicySpec] = TypeAdapter(PolicySpec)


class PolicyBinding(BaseModel):
    """How a policy meets a dataset."""

    kind: str
    inputs: list[str]
    actions: list[Any] | None = Field(description="The action that each output stands for.")
    output_name: str | None = None
    agreement: float | None = Field(
        None,
        description="How often it takes the logged action. Continuous actions agree within a "
        "twentieth of the logged range.",
    )


class Choice(BaseModel):
    """What a policy does in one state."""

    state: Any
    action: Any = Field(description="The likeliest discrete action, or the mean one before any noise.")
    probabilities: list[float] | None = Field(None, description="One for each of the preview's actions.")
    logged_action: Any = None


class Preview(BaseModel):
    binding: PolicyBinding
    actions: list[Any] | None = Field(description="The log's actions, then null for any that it lacks.")
    items: list[Choice]
