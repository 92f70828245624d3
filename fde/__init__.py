"""Distributional off-policy evaluation. Names load on first use, so importing this is quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fde.client import Client
    from fde.errors import FdeError
    from fde.inputs import load_policy
    from fde.local import evaluate
    from fde.results.distribution import ReturnDistribution, plot
    from fde.results.estimate import Estimate

__version__ = "0.1.0"
__all__ = ["Client", "Estimate", "FdeError", "ReturnDistribution", "evaluate", "load_policy", "plot"]

_HOMES = {
    "Client": "client",
    "Estimate": "results.estimate",
    "FdeError": "errors",
    "ReturnDistribution": "results.distribution",
    "evaluate": "local",
    "load_policy": "inputs",
    "plot": "results.distribution",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fde' has no attribute {name!r}")
    return getattr(import_module(f"fde.{_HOMES[name]}"), name)
