"""Puts rows in order, and finds where episodes start, end and are cut short."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fde.arrays import Array, group_rows
from fde.errors import FdeError
from fde.logs.cells import Cells
from fde.logs.mapping import Mapping
from fde.logs.steps import Steps, read_steps
from fde.specs.dataset import DatasetSpec

FLAG_PARTS = ("terminated", "truncated", "done")
# Below this share of rows whose next state is the next row's, rows are loose transitions.
CHAINED_SHARE = 0.5


@dataclass
class Episodes:
    episode: Array | None
    """None for a log without episodes."""
    step: Array
    """Rows since the episode began."""
    terminated: Array
    truncated: Array
    follows: Array
    """Whether the next row of the log is this row's next step."""
    gaps: Array


def sort_rows(cells: Cells, mapping: Mapping, spec: DatasetSpec) -> tuple[Array | None, Steps | None]:
    """Orders `cells` by episode, then step, and returns those two columns where the file has them."""
    ids = steps = None
    if "episode" in mapping:
        ids = group_rows(*(_identifiers(cells, name) for name in mapping["episode"]))[0]
    if "step" in mapping:
        steps = read_steps(cells, mapping["step"][0], spec)
    keys = [key for key in (ids, steps and steps.values) if key is not None]
    steps_start_again = ids is None and steps and len(np.unique(steps.values)) < len(steps.values)
    if not keys or (steps_start_again and mapping.keys() & {*FLAG_PARTS, "next_state"}):
        return ids, steps
    frame = pl.DataFrame({str(place): key for place, key in enumerate(keys)})
    order = frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series().to_numpy()
    if (np.diff(order.astype(np.int64)) < 0).any():
        cells.take(order)
    return None if ids is None else ids[order], steps and Steps(steps.values[order], steps.are_dates)


def _identifiers(cells: Cells, name: str) -> Array:
    column = cells.frame[name]
    if column.dtype.is_nested():
        cells.refuse(name, 0, "an episode must be one value, not a list.", "wrong_shape")
    if not column.dtype.is_numeric():
        text = cells.text(name)
        numbers = text.cast(pl.Float64, strict=False)
        # Numeric order makes a CSV file sort as its Parquet twin does; "1.1" and "1.10" stay apart.
        are_numbers = not numbers.has_nulls() and numbers.n_unique() == text.n_unique()
        column = numbers if are_numbers else text.rank("dense")
    values = column.to_numpy()
    cells.refuse_blanks(name, np.isnan(values))
    return values


def find_episodes(
    cells: Cells,
    mapping: Mapping,
    spec: DatasetSpec,
    ids: Array | None,
    steps: Steps | None,
    chained: Array | None,
) -> Episodes:
    """`chained` marks rows whose logged next state is the next row's state."""
    rows = len(cells.frame)
    flags = {part: cells.flags(mapping[part][0]) for part in FLAG_PARTS if part in mapping}
    flagged = np.logical_or.reduce([np.zeros(rows, bool), *flags.values()])
    in_sequence = True
    if ids is not None:
        last = np.append(ids[1:] != ids[:-1], True)
    else:
        last = flagged.copy()
        if chained is not None:
            in_sequence = chained[~flagged].sum() >= CHAINED_SHARE * (~flagged).sum()
            last |= ~chained | (not in_sequence)
        last[-1] = True
    episode = np.cumsum(last) - last
    step = np.arange(rows) - np.flatnonzero(np.append(True, last[:-1]))[episode]

    terminated, truncated = _read_flags(flags, step, rows)
    if name := (mapping.get("terminated") or mapping.get("done") or [""])[0]:
        complaint = "the episode ends here, yet has later rows. Flag only its last row."
        cells.refuse_any(name, terminated & ~last, complaint, "ambiguous_file")
    unexplained = last & ~terminated & ~truncated
    if ids is not None and not flags.keys() & {"terminated", "done"}:
        _require_episode_end(spec, unexplained if not flags else unexplained[:-1])
    if spec.episode_end == "terminated":
        if ids is None and not flags:
            raise FdeError("invalid_spec", "episode_end needs episodes. Name columns.episode.")
        terminated = terminated | unexplained
    has_episodes = ids is not None or (in_sequence and flagged.any())
    truncated = truncated | (last & ~terminated & has_episodes)

    follows, gaps = ~last & ~truncated, np.zeros(rows, bool)
    if steps is not None:
        complaint = (
            "the next row repeats this step or goes back. Remove it, or name the columns that "
            "tell episodes apart in columns.episode."
        )
        stalls = follows & (np.diff(steps.values, append=0) <= 0)
        cells.refuse_any(mapping["step"][0], stalls, complaint, "ambiguous_file")
        if chained is None:
            gaps = steps.gaps(follows, spec.max_gap)
    follows &= ~gaps if chained is None else chained
    return Episodes(episode if has_episodes else None, step, terminated, truncated, follows, gaps)


def _read_flags(flags: dict[str, Array], step: Array, rows: int) -> tuple[Array, Array]:
    never = np.zeros(rows, bool)
    done = flags.get("done", never)
    if flags.keys() == {"done"} and done.any():
        at_longest = done & (step == step.max())
        if at_longest.sum() > 1 or at_longest.sum() == done.sum():
            raise FdeError(
                "ambiguous_file",
                f"The done column may mark a time limit: {at_longest.sum():,} of {done.sum():,} "
                f"episodes are done after {step.max() + 1:,} steps, and none runs longer. Map it as "
                "columns.terminated (true endings) or columns.truncated (time limits), or add both.",
            )
    truncated = flags.get("truncated", never)
    terminated = flags.get("terminated", done & ~truncated)
    return terminated, truncated | (done & ~terminated)


def _require_episode_end(spec: DatasetSpec, unexplained: Array) -> None:
    if spec.episode_end is None and unexplained.any():
        raise FdeError(
            "ambiguous_file",
            'Nothing says how episodes end. Set episode_end to "terminated" (a true ending, such '
            'as a discharge) or "truncated" (the records just stop), or map columns.terminated.',
        )


def at_time_limit(episodes: Episodes) -> Array:
    """The rows at the longest episodes' last step, if any of those was cut short.

    Only the terminal ones among them would give a transition, and keeping those alone would make
    endings look likelier than they are.
    """
    longest = episodes.step == episodes.step.max()
    return longest & (longest & episodes.truncated).any()
