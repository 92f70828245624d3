from typing import Any

from app.routes.common import make_router
from fde.methods import MethodInfo, all_methods
from fde.specs.resources import Page

router = make_router("/v1/methods", "jobs")


@router.get("", response_model=Page[MethodInfo])
def list_methods() -> Any:
    """Each method, its parameters, and the models and returns that it goes with."""
    return {"items": list(all_methods().values()), "next_cursor": None}
