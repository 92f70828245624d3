"""Finds the columns that play each part."""

import re

from fde.errors import FdeError, listing
from fde.specs.base import as_list
from fde.specs.dataset import Columns

Mapping = dict[str, list[str]]

STATE_NAMES = ["state", "states", "obs", "observation", "observations"]
CONVENTIONAL = {
    "episode": ["episode", "episode_id", "eps_id", "trajectory", "trajectory_id", "traj_id"],
    "step": ["step", "timestep", "time_step", "t", "timestamp", "date", "time"],
    "next_state": [f"{prefix}_{name}" for prefix in ("next", "new") for name in STATE_NAMES],
    "state": STATE_NAMES,
    "action": ["action", "actions"],
    "reward": ["reward", "rewards"],
    "cost": ["cost", "costs"],
    "terminated": ["terminated", "terminateds", "terminal", "terminals", "terminations"],
    "truncated": ["truncated", "truncateds", "timeout", "timeouts", "truncations"],
    "done": ["done", "dones"],
    # Not "weight", which is more often a measurement.
    "weight": ["sample_weight", "row_weight"],
    "propensity": ["propensity", "action_prob", "pscore"],
}
VECTOR_PARTS = {"state", "next_state", "action", "reward", "cost"}


def plain(name: str) -> str:
    """A name without the case and punctuation that people vary."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def find_column(name: str, available: list[str], wanted_by: str) -> str:
    if name in available:
        return name
    matches = [column for column in available if plain(column) == plain(name)]
    if len(matches) != 1:
        raise FdeError(
            "missing_column", f"{wanted_by} names {name!r}, but the columns are {listing(available, 40)}."
        )
    return matches[0]


def resolve(columns: Columns, available: list[str]) -> Mapping:
    mapping = {
        part: [find_column(name, available, f"columns.{part}") for name in as_list(names)]
        for part, names in columns.model_dump(exclude_none=True).items()
    }
    for part in CONVENTIONAL:
        is_settled = part in mapping or (part in ("reward", "cost") and {"reward", "cost"} & set(mapping))
        is_declined = part in columns.model_fields_set
        if not is_settled and not is_declined:
            taken = {name for names in mapping.values() for name in names}
            free = [name for name in available if name not in taken]
            if found := conventional(part, free):
                mapping[part] = found
    for part in ("state", "action", "cost" if "cost" in mapping else "reward"):
        if part not in mapping:
            raise FdeError(
                "missing_column",
                f"No {part} column was found among {listing(available, 40)}. Name it in columns.{part}.",
            )
    if "next_state" not in mapping.keys() | columns.model_fields_set:
        mapping |= _next_of_each(mapping["state"], available)
    return mapping


def conventional(part: str, free: list[str]) -> list[str]:
    conventions = CONVENTIONAL[part]
    for convention in conventions:
        if exact := [name for name in free if plain(name) == convention]:
            if len(exact) > 1:
                raise FdeError(
                    "ambiguous_file", f"The {part} could be {listing(exact)}. Choose in columns.{part}."
                )
            return exact
    for convention in conventions if part in VECTOR_PARTS else []:
        numbered = {name: re.fullmatch(rf"{convention}_?(\d+)", plain(name)) for name in free}
        if places := {name: int(match[1]) for name, match in numbered.items() if match}:
            return sorted(places, key=places.__getitem__)
        if members := [name for name in free if name.casefold().startswith(f"{convention}.")]:
            return members
    return []


def _next_of_each(states: list[str], available: list[str]) -> Mapping:
    by_plain_name = {plain(name): name for name in available if name not in states}
    for pattern in ("next_{}", "{}_next"):
        wanted = [pattern.format(plain(name)) for name in states]
        if all(name in by_plain_name for name in wanted):
            return {"next_state": [by_plain_name[name] for name in wanted]}
    return {}
