"""The methods that a job can name. Listing them imports no torch.

Another package adds one with an entry point in the group `fde.methods` that gives a `MethodInfo`.
"""

from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from fde.errors import FdeError, listing
from fde.specs.job import Method

if TYPE_CHECKING:
    from fde.divergences import Divergence


class Parameter(BaseModel):
    default: float
    above: float = 0
    below: float = 1_000
    description: str


class MethodInfo(BaseModel):
    name: str
    description: str
    factory: str = Field(exclude=True, default="")
    """"module:function", from the parameters as keywords to a `Divergence`."""
    parameters: dict[str, Parameter] = {}
    principled: bool = Field(True, description="A Bregman divergence. The others are baselines.")
    family: Literal["gaussian_mixture", "quantiles", "implicit_quantiles"] = "gaussian_mixture"
    models: list[str] = ["tabular", "linear", "neural"]
    returns: list[Literal["scalar", "vector"]] = ["scalar", "vector"]
    takes_dimensions: bool = Field(False, exclude=True)
    """Whether the factory also takes the return's `dimensions`."""

    def settle(self, method: Method) -> Method:
        """With every parameter checked, and the defaults filled in."""
        given = method.model_extra or {}
        for name, value in given.items():
            if (parameter := self.parameters.get(name)) is None:
                known = listing(self.parameters) or "none"
                raise FdeError("invalid_job", f"{self.name} has no parameter {name!r}. It has {known}.")
            if not parameter.above < value < parameter.below:
                raise FdeError(
                    "invalid_job",
                    f"method.{name} must lie in ({parameter.above:g}, {parameter.below:g}).",
                )
        return Method(name=self.name, **{name: p.default for name, p in self.parameters.items()} | given)


def _width(default: float, description: str) -> Parameter:
    return Parameter(
        default=default, above=1e-4, description=f"{description}, in units of the return's spread."
    )


def _method(
    name: str, factory: str, description: str, parameters: dict[str, Parameter], **more: object
) -> MethodInfo:
    fields = {"name": name, "factory": f"fde.divergences.{factory}", "description": description}
    return MethodInfo.model_validate(fields | {"parameters": parameters} | more)


def _floor(default: float = 0.2) -> dict[str, Parameter]:
    return {"floor": _width(default, "The smoothing of both densities")}


def _bandwidth(default: float) -> dict[str, Parameter]:
    return {"bandwidth": _width(default, "The kernel's width")}


BETA = {"beta": Parameter(default=1, below=2, description="The power of the distance.")}
NU = {"nu": Parameter(default=1.5, above=0.2, description="The smoothness.")}
GROWTH = {"growth": Parameter(default=0.5, description="How much more the tails count: 1 + growth · z².")}
ORDER = {"order": Parameter(default=1.5, above=1, below=4, description="The power of the density.")}
BASELINE = {"principled": False, "models": ["linear", "neural"]}
QUANTILES = BASELINE | {"models": ["neural"], "returns": ["scalar"]}

BUILT_IN = [
    _method("energy", "energy:energy", "The energy distance.", BETA),
    _method("cramer", "energy:cramer", "The squared distance between CDFs.", {}, returns=["scalar"]),
    _method("pdf_l2", "kernels:pdf_l2", "The squared distance between densities.", _floor()),
    _method("rbf", "kernels:rbf", "MMD with a Gaussian kernel.", _bandwidth(0.5)),
    _method(
        "rbf_transformed",
        "kernels:rbf_transformed",
        "rbf, weighted toward the tails.",
        _bandwidth(0.5) | GROWTH,
    ),
    _method("matern", "kernels:matern", "MMD with a Matérn kernel.", NU | _bandwidth(1.5)),
    _method("laplace", "kernels:laplace", "MMD with a Laplace kernel.", _bandwidth(2)),
    _method(
        "coulomb",
        "kernels:coulomb",
        "MMD with a Coulomb kernel.",
        _floor(),
        returns=["vector"],
        takes_dimensions=True,
    ),
    _method("kl", "kl:kl", "The Kullback-Leibler divergence. What auto means.", _floor(0.1)),
    _method("hyvarinen", "scores:hyvarinen", "Score matching.", _floor(0.7)),
    _method("spherical", "scores:spherical", "The spherical score.", _floor(0.3)),
    _method("tsallis", "scores:tsallis", "The Tsallis score.", ORDER | _floor()),
    _method("brier", "kernels:pdf_l2", "The Brier score, which on densities is pdf_l2.", _floor()),
    _method("survival", "scores:survival", "A score on the hazard rate.", _floor()),
    _method(
        "fle",
        "scores:fle",
        "Fitted likelihood estimation: one draw a row, on split data.",
        _floor(0.1),
        **BASELINE,
    ),
    _method("tvd", "scores:tvd", "Total variation, which is not a valid method.", _floor(), **BASELINE),
    _method(
        "qr", "quantile:pinball", "Quantile regression at fixed levels.", {}, family="quantiles", **QUANTILES
    ),
    _method(
        "iqn",
        "quantile:pinball",
        "Quantile regression at random levels.",
        {},
        family="implicit_quantiles",
        **QUANTILES,
    ),
]


@cache
def all_methods() -> dict[str, MethodInfo]:
    added = [entry.load() for entry in entry_points(group="fde.methods")]
    built_in = {info.name: info for info in BUILT_IN}
    return built_in | {info.name: info for info in added if info.name not in built_in}


def find_method(name: str) -> MethodInfo:
    if (info := all_methods().get("kl" if name == "auto" else name)) is None:
        raise FdeError(
            "invalid_job", f"There is no method {name[:80]!r}. Choose from {listing(all_methods(), 50)}."
        )
    return info


def divergence(method: Method, dimensions: int) -> "Divergence":
    info = find_method(method.name)
    extra = {"dimensions": dimensions} if info.takes_dimensions else {}
    return resolve_name(info.factory)(**(method.model_extra or {}), **extra)
