"""Finds, and describes in the user's own columns, where the policy leaves the log."""

import numpy as np

from fde.arrays import Array, blocks
from fde.errors import listing
from fde.fitting import SHARE_LIMIT
from fde.neural.rows import Rows

MOST_EXAMINED, MOST_NAMED_COLUMNS = 200_000, 3


def _leaks(rows: Rows) -> tuple[Array, Array]:
    """Some observations, and the policy's chance of an unsupported choice at each."""
    rng = rows.trainer.rng("gaps")
    places = rng.permutation(len(rows.states))[:MOST_EXAMINED]
    parts = (rows.choices(rows.tensor(places[part]), rng, False, 4).leak for part in blocks(len(places), 64))
    return places, np.concatenate([part.cpu().numpy() for part in parts])


def has_gaps(rows: Rows) -> bool:
    """Gaps so rare that even a hundred times as many visits would not matter count as none."""
    rate = _leaks(rows)[1].mean() + (rows.leads_nowhere * rows.weight).mean().item()
    return bool(rate * 100 > SHARE_LIMIT * (1 - rows.discount.mean().item()))


def describe_gaps(rows: Rows) -> str:
    log, (places, leaks) = rows.task.log, _leaks(rows)
    if not leaks.any():
        return "It takes actions whose next state the log never shows."
    gaps = places[leaks >= leaks.max() / 2]
    where = "" if rows.coverage.encoder else _region(rows, places, gaps)
    if not rows.is_known[rows.tensor(gaps)].any():
        return f"It reaches states unlike any in which the log acts{where}."
    if not log.is_discrete:
        ranges = ", ".join(
            f"{c.name} from {c.low:.4g} to {c.high:.4g}" for c in log.summary.action_space.columns
        )
        return (
            f"It takes actions far from those logged in similar states{where}. In all, the log has {ranges}."
        )
    kept = rows.choices(rows.tensor(gaps), rows.trainer.rng("gaps"), False).probabilities.cpu().numpy()
    action = int((rows.wanted[gaps] - np.pad(kept, ((0, 0), (0, 1)))).sum(0).argmax())
    label = rows.task.policy.binding.name_of(action)
    return f"It takes {label}, which the log takes seldom or never{where}."


def _region(rows: Rows, places: Array, gaps: Array) -> str:
    """The columns whose range among the gaps leaves out the most of the log."""
    log = rows.task.log
    inside, everywhere = (log.observations[part[:5_000]].astype(float) for part in (gaps, places))
    low, high = np.quantile(np.nan_to_num(inside), [0.02, 0.98], axis=0, method="nearest")
    covered, parts = ((everywhere >= low) & (everywhere <= high)).mean(0), []
    for place in np.argsort(covered)[:MOST_NAMED_COLUMNS]:
        column = log.summary.state_space.columns[place]
        if covered[place] < 0.8:
            labels = column.labels and listing(
                column.labels[int(c)] for c in np.unique(inside[:, place]) if c >= 0
            )
            parts.append(f"{column.name} is {labels or f'between {low[place]:.4g} and {high[place]:.4g}'}")
    return f" where {' and '.join(parts)}" if parts else ""
