from typing import Annotated, Any, TypeVar

from pydantic import (
    AllowInfNan,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Strict,
    StrictBool,
    StrictInt,
    TypeAdapter,
    ValidationError,
)

from fde.errors import FdeError
from fde.limits import MAGNITUDE

T = TypeVar("T")

Number = Annotated[float, Strict(), AllowInfNan(False), Field(ge=-MAGNITUDE, le=MAGNITUDE)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Positive = Annotated[Number, Field(gt=0)]
Scalar = StrictBool | Annotated[StrictInt, Field(gt=-(2**63), lt=2**63)] | Number | str
Id = Annotated[str, Field(pattern=r"^[0-9A-Za-z_-]{1,64}$")]
Action = Scalar | list[Scalar]


def _flat(value: Any) -> Any:
    """An image may come with its rows and channels as nested lists."""
    while isinstance(value, list) and value and all(isinstance(part, list) for part in value):
        value = [cell for part in value for cell in part]
    return value


State = Annotated[Scalar | list[Scalar | None] | dict[str, Scalar | None] | None, BeforeValidator(_flat)]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    def as_given(self) -> dict[str, Any]:
        """As JSON, without the defaults."""
        return self.model_dump(mode="json", exclude_unset=True)


def parse(adapter: TypeAdapter[T], value: Any) -> T:
    """Validates JSON text or Python values."""
    try:
        is_json = isinstance(value, str | bytes)
        return adapter.validate_json(value) if is_json else adapter.validate_python(value)
    except ValidationError as error:
        raise FdeError.from_validation(error.errors()) from None


def as_list(value: T | list[T]) -> list[T]:
    return value if isinstance(value, list) else [value]
