"""What a fitted table shows about itself."""

import numpy as np

from fde.arrays import Array
from fde.backup import return_bounds
from fde.fitting import EVIDENCE_ROWS, Evidence, Task, left_out_measures
from fde.logs.transitions import TERMINAL
from fde.tabular.counting import Counts
from fde.tabular.process import solve


def gather(task: Task, counts: Counts) -> list[Evidence]:
    process, settings = counts.process, task.settings
    visits = solve((settings.gamma * process.steps).T.tocsr(), counts.start, settings.horizon)
    return [_of_column(task, counts, visits @ process.choice, column) for column in range(process.columns)]


def _of_column(task: Task, counts: Counts, visits: Array, column: int) -> Evidence:
    """The standard error is the delta method's: each pair's noise, times how often the policy meets it.

    Under a horizon, the values with all of it left stand in for those of later steps.
    """
    process, backups, settings = counts.process, counts.backups, task.settings
    values, state_variances = process.mixed_moments(*process.column_moments[column][:2])
    later_values = values * (settings.horizon != 1)
    outcomes = process.reward[:, column] + settings.gamma * process.at_next(later_values)
    means = process.average(outcomes)
    noise, seen = process.average((outcomes - means[process.pair]) ** 2)[:-1], counts.pair_rows
    # A pair seen once shows no noise of its own, so each borrows one row's worth from the others.
    noise = (noise * seen + noise @ seen / max((seen - 1).sum(), 1)) / seen

    rows = slice(min(len(task.log), EVIDENCE_ROWS))
    state, pair, following = counts.state_of[rows], counts.pair_of_row[rows], backups.next_index[rows]
    later = backups.discount[rows] * later_values[counts.state_of[following.clip(0)]]
    counted = (backups.weight[rows] > 0) & (following >= TERMINAL)
    surprise = counted * (backups.reward[rows, column] + later - means[pair])
    chosen = process.choice[counts.pair_state, np.arange(len(seen))]
    # Leaving a row out of an average enlarges its error by a known factor, so nothing need be refitted.
    others = seen[pair] - 1
    left_out = (surprise * (others + 1) / others.clip(1))[counted & (others > 0)]
    return Evidence(
        surprise=surprise,
        state_value=values[state],
        chance=chosen[pair],
        habit=(seen / np.bincount(counts.pair_state, seen)[counts.pair_state])[pair],
        spread=float(np.sqrt(counts.start @ state_variances)),
        standard_error=float(np.sqrt(visits[:-1] ** 2 @ (noise / seen))),
        memory=backups.memory(settings.horizon),
        bounds=return_bounds(backups, backups.reward[:, column], settings.gamma, settings.horizon),
        held_out=left_out_measures(left_out),
    )
