"""Builds Transitions from a table and its spec, with an account of how it was read."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fde import limits
from fde.arrays import Array
from fde.errors import FdeError
from fde.logs.cells import Cells
from fde.logs.episodes import Episodes, at_time_limit, find_episodes, sort_rows
from fde.logs.labels import decode_actions, decode_rows
from fde.logs.mapping import Mapping, find_column, resolve
from fde.logs.spaces import describe, join, read_actions
from fde.logs.states import States, count_distinct, read_states
from fde.logs.transitions import AT_TIME_LIMIT, NEXT_UNKNOWN, TERMINAL, Transitions
from fde.readers import read_table
from fde.readers.table import Table
from fde.specs.dataset import Columns, DatasetSpec, DatasetSummary, StateSpace

PREVIEW_ROWS = 5
PREVIEW_COLUMNS = 100


def read_log(path: Path, spec: DatasetSpec) -> Transitions:
    return assemble(read_table(path, spec.sheet), spec)


def assemble(table: Table, spec: DatasetSpec) -> Transitions:
    cells = Cells(table, spec.decimal)
    available = cells.frame.columns
    mapping = resolve(spec.columns, available)
    if cells.frame.is_empty():
        raise FdeError("empty_file", "The file has a header but no rows.")
    limits.require_within(len(cells.frame), limits.ROWS, "rows")
    categorical = {find_column(name, available, "categorical") for name in spec.categorical}

    ids, steps = sort_rows(cells, mapping, spec)
    states = read_states(cells, mapping, categorical)
    episodes = find_episodes(cells, mapping, spec, ids, steps, states.chained())
    lacks_next = states.lacks_next(episodes.truncated & ~episodes.terminated)
    if spec.missing_state is None:
        states.refuse_blanks(cells, episodes.terminated | lacks_next)
    carried = states.carry_forward(episodes.step) if spec.missing_state == "carry_forward" else 0
    observations, next_index = _link(states, episodes, lacks_next)
    if (next_index < TERMINAL).all():
        raise FdeError("no_transitions", "No row has a next state or ends an episode. Check the mapping.")
    actions, action_space = read_actions(
        cells, mapping["action"], categorical, spec.action_type or table.action_type
    )
    rewards, reward_names, blank_rewards = _read_rewards(cells, mapping, spec.missing_reward)

    used = {name for names in mapping.values() for name in names}
    left_out = table.left_out | {
        "empty": cells.empty_rows,
        "before_a_gap": episodes.gaps.sum(),
        "at_the_time_limit": (next_index == AT_TIME_LIMIT).sum(),
        "next_state_unknown": (next_index == NEXT_UNKNOWN).sum() - episodes.gaps.sum(),
    }
    filled_in = {"rewards": blank_rewards, "states": carried}
    summary = DatasetSummary(
        format=table.format,
        columns=_as_columns(mapping),
        unused_columns=[name for name in available if name not in used] + table.unread,
        rows=len(rewards),
        transitions=(next_index >= TERMINAL).sum(),
        episodes=None if episodes.episode is None else episodes.episode[-1] + 1,
        terminations=episodes.terminated.sum(),
        truncations=(episodes.truncated & ~episodes.terminated).sum(),
        state_space=StateSpace(
            columns=describe(states.columns, observations),
            dtype=observations.dtype.name,
            shape=list(_state_shape(table, mapping["state"]) or observations.shape[1:]),
        ),
        distinct_states=count_distinct(observations),
        action_space=action_space,
        reward_names=reward_names,
        reward_range=list(zip(rewards.min(0), rewards.max(0), strict=True)),
        is_cost="cost" in mapping,
        left_out={reason: count for reason, count in left_out.items() if count},
        filled_in={kind: count for kind, count in filled_in.items() if count},
        preview=[],
    )
    light = [name for name in available if name not in mapping["state"] + mapping.get("next_state", [])]
    numbers = {Transitions.ROW_NUMBER: pl.Series(cells.row_numbers)}
    log = Transitions(
        summary,
        pl.DataFrame({name: cells.frame[name] for name in light} | numbers).lazy(),
        observations,
        actions,
        rewards,
        next_index,
        episodes.step.astype(np.int32),
        None if episodes.episode is None else episodes.episode.astype(np.int32),
        *(_read_positive(cells, mapping, part) for part in ("weight", "propensity")),
    )
    if log.is_discrete and log.propensity is not None:
        cells.refuse_any(mapping["propensity"][0], log.propensity > 1 + 1e-6, "a probability is at most 1.")
    summary.preview = _preview(log, cells.row_numbers)
    return log


def _link(states: States, episodes: Episodes, lacks_next: Array) -> tuple[Array, Array]:
    rows = len(states.current)
    next_index = np.where(episodes.follows, np.arange(1, rows + 1), NEXT_UNKNOWN)
    next_index[episodes.terminated] = TERMINAL
    if states.following is None or lacks_next.any():
        next_index[at_time_limit(episodes)] = AT_TIME_LIMIT
    if states.following is None:
        return states.current, next_index
    apart = np.flatnonzero((next_index == NEXT_UNKNOWN) & ~lacks_next)
    next_index[apart] = rows + np.arange(len(apart))
    return np.concatenate([states.current, states.following[apart]]), next_index


def _read_rewards(cells: Cells, mapping: Mapping, missing: float | None) -> tuple[Array, list[str], int]:
    parts, names = [], []
    for name in mapping.get("reward") or mapping["cost"]:
        if missing is None:
            part = cells.filled_numbers(name, "Fill it in, or give its value as missing_reward.")
        else:
            part = cells.numbers(name)
        parts.append(part)
        names += [name] if part.shape[1] == 1 else [f"{name}_{place}" for place in range(part.shape[1])]
    rewards = join(parts).astype(np.float64)
    blank = np.isnan(rewards)
    rewards[blank] = missing
    return rewards, names, int(blank.sum())


def _read_positive(cells: Cells, mapping: Mapping, part: str) -> Array | None:
    if part not in mapping:
        return None
    name = mapping[part][0]
    values = cells.filled_numbers(name).astype(np.float64)
    cells.refuse_any(name, values <= 0, f"a {part} must be above zero.")
    # Some writers give one density for each dimension of the action.
    return values.prod(1)


def _state_shape(table: Table, names: list[str]) -> tuple[int, ...] | None:
    return table.shapes.get(names[0]) if len(names) == 1 else None


def _as_columns(mapping: Mapping) -> Columns:
    named = {part: names[0] if len(names) == 1 else names for part, names in mapping.items()}
    if (done := named.pop("done", None)) is not None:
        named.setdefault("truncated" if "terminated" in named else "terminated", done)
    return Columns.model_validate(named)


def _preview(log: Transitions, row_numbers: Array) -> list[dict[str, Any]]:
    space, columns = log.summary.action_space, log.summary.state_space.columns[:PREVIEW_COLUMNS]

    def state(index: int) -> Any:
        return decode_rows(columns, log.observations[[index], :PREVIEW_COLUMNS])[0] if index >= 0 else None

    return [
        {
            "row": int(row_numbers[row]),
            "state": state(row),
            "action": decode_actions(space, log.actions[[row]])[0],
            "cost" if log.summary.is_cost else "reward": log.rewards[row].squeeze().tolist(),
            "next_state": state(log.next_index[row]),
            "terminated": bool(log.next_index[row] == TERMINAL),
        }
        for row in range(min(PREVIEW_ROWS, len(log)))
    ]
