import numpy as np

from fde.backup import return_bounds
from fde.fitting import EVIDENCE_ROWS, Evidence, Task
from fde.logs.transitions import TERMINAL
from fde.tabular.counting import Counts
from fde.tabular.process import solve


def gather(task: Task, counts: Counts) -> Evidence:
    """The standard error is the delta method's: each pair's noise, times how often the policy meets it."""
    process, backups, gamma = counts.process, counts.backups, task.settings.gamma
    reward = process.reward[:, 0]
    means, variances, _ = process.moments(reward)
    values, state_variances = process.mixed_moments(means, variances)
    visits = solve((gamma * process.steps).T.tocsr(), counts.start) @ process.choice
    noise = process.average((reward + gamma * process.at_next(values) - means[process.pair]) ** 2)[:-1]
    # A pair seen once shows no noise of its own, so each borrows one row's worth from the others.
    seen = counts.pair_rows
    noise = (noise * seen + noise @ seen / max((seen - 1).sum(), 1)) / seen

    rows = slice(min(len(task.log), EVIDENCE_ROWS))
    state, pair, following = counts.state_of[rows], counts.pair_of_row[rows], backups.next_index[rows]
    later = backups.discount[rows] * values[counts.state_of[following.clip(0)]]
    counted = (backups.weight[rows] > 0) & (following >= TERMINAL)
    chosen = process.choice[counts.pair_state, np.arange(len(seen))]
    return Evidence(
        surprise=counted * (backups.reward[rows, 0] + later - means[pair]),
        state_value=values[state],
        chance=chosen[pair],
        habit=(seen / np.bincount(counts.pair_state, seen)[counts.pair_state])[pair],
        spread=float(np.sqrt(counts.start @ state_variances)),
        standard_error=float(np.sqrt(visits[:-1] ** 2 @ (noise / seen))),
        memory=1 / max(1 - np.average(backups.discount**2, weights=backups.weight), 1e-9),
        bounds=return_bounds(backups, backups.reward[:, 0], gamma, None),
    )
