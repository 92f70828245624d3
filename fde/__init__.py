"""Distributional off-policy evaluation. Names load on first use, so importing this is quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fde.errors import FdeError
    from fde.evaluation import Evaluation, evaluate

__version__ = "0.1.0"
__all__ = ["Evaluation", "FdeError", "evaluate"]

_HOMES = {"Evaluation": "evaluation", "evaluate": "evaluation", "FdeError": "errors"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fde' has no attribute {name!r}")
    return getattr(import_module(f"fde.{_HOMES[name]}"), name)
