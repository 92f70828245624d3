"""Whether the past foretells what the fit finds surprising. With Markov states it cannot."""

import numpy as np

from fde.arrays import Array
from fde.fitting import Evidence, Task

LAGS, MOST_ROWS, MOST_COLUMNS, MOST_ACTIONS = 8, 50_000, 64, 16
BLOCK_ROWS, FEWEST_BLOCKS, FADING = 32, 8, 0.7


def _lagged(values: Array, stretch: Array, discount: float, direction: int) -> Array:
    """Discounted sums of the LAGS values before each row (direction 1) or after it (-1), in its stretch."""
    values, stretch, sums = values[::direction], stretch[::direction], np.zeros(values.shape)
    for lag in range(1, min(LAGS + 1, len(values))):
        sums[lag:] += discount**lag * (values[:-lag].T * (stretch[lag:] == stretch[:-lag])).T
    return sums[::direction]


def _standardised(*parts: Array) -> Array:
    columns = np.nan_to_num(np.column_stack(parts).astype(float))
    return ((columns - columns.mean(0)) / columns.std(0).clip(1e-100)).clip(-8, 8)


def _slopes(inputs: Array, targets: Array) -> Array:
    return np.linalg.solve(inputs.T @ inputs + np.eye(inputs.shape[1]), inputs.T @ targets)


def measure_history(task: Task, evidence: Evidence, spread: float) -> dict[str, float]:
    surprise, gamma = evidence.surprise / spread, task.settings.gamma
    is_linked = task.log.next_index[: len(surprise)] == np.arange(1, len(surprise) + 1)
    stretch = np.cumsum(np.append(True, ~is_linked[:-1]))
    products = 2 * surprise * _lagged(surprise, stretch, gamma, 1)
    found = {
        "persistence": float(products.mean() * evidence.memory),
        "persistence_z": float(products.sum() / (np.linalg.norm(products) or 1)),
    }
    first = slice(MOST_ROWS)
    return found | _foresight(task, surprise[first], evidence.state_value[first], stretch[first])


def _foresight(task: Task, surprise: Array, value: Array, stretch: Array) -> dict[str, float]:
    """How far the last step moves the coming surprises, beyond what the state and action say.

    It is fitted on half of the log and measured on the other, so that chance finds nothing.
    """
    log, rows = task.log, slice(len(surprise))
    block = np.arange(len(surprise)) // BLOCK_ROWS
    if block[-1] < FEWEST_BLOCKS:
        return {}
    states, actions = log.observations[rows, :MOST_COLUMNS], log.actions[rows]
    if log.is_discrete:
        actions = actions[:, None] == np.arange(min(len(log.summary.action_space.labels), MOST_ACTIONS))
    now = _standardised(states, actions, value[rows])
    now = np.column_stack([now, now**2 / 2, np.ones(len(now))])
    step = _standardised(states, actions, log.rewards[rows], surprise)
    has_past = np.append(False, np.diff(stretch) == 0)[:, None]
    past = [np.roll(step, 1, 0) * has_past, _lagged(step[:, states.shape[1] :], stretch, FADING, 1)]
    if task.policy.spec.kind == "columns":
        # A policy that stands in the log may have been chosen with knowledge that the state lacks.
        past.append(task.policy.at_observations(log, rows).reshape(len(now), -1)[:, :MOST_ACTIONS])
    coming = surprise + _lagged(surprise, stretch, task.settings.gamma, -1)
    both = np.column_stack([_standardised(*past), coming])
    both -= now @ _slopes(now, both)
    clues, coming, foretold = both[:, :-1], both[:, -1], np.zeros(len(both))
    for half in (block % 2 == 0, block % 2 == 1):
        foretold[~half] = clues[~half] @ _slopes(clues[half], coming[half])
    gains = np.bincount(block, foretold * coming)
    return {
        "foresight": float(np.sqrt(max(gains.sum(), 0) / len(coming))),
        "foresight_z": float(gains.sum() / (np.linalg.norm(gains) or 1)),
    }
