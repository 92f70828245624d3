"""What a table does where the log is silent, or where episodes never end."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from fde.arrays import Array
from fde.fitting import Task
from fde.logs.labels import decode_rows
from fde.tabular.process import ENDED, Process


def with_fallback(process: Process, leak: Array, behavior: sparse.csr_array, assume_worst: bool) -> Process:
    """Gives the unsupported choices to the logged policy, or to the worst case."""
    states, pairs = process.choice.shape
    to_worst = leak * (assume_worst | (np.arange(states) == states - 1))
    worst = sparse.csr_array((to_worst, (np.arange(states), np.full(states, pairs - 1))), (states, pairs))
    # From a state that was never acted in, the process goes on as from any row of the log.
    visits = behavior.sum(1)
    behavior = sparse.vstack([behavior[:-2], sparse.csr_array(behavior.sum(0)[None]), behavior[-1:]], "csr")
    share = (leak - to_worst) / behavior.sum(1).clip(1e-300)
    choice = (process.choice + worst + sparse.diags_array(share * (behavior.sum(1) > 0)) @ behavior).tocsr()
    choice.eliminate_zeros()
    is_dead_end = np.append(visits[:-2] == 0, [False, False, False])
    next_state = np.where(is_dead_end[process.next_state], states - 2, process.next_state)
    return process.rerouted(next_state, choice)


def reached(steps: sparse.csr_array, sources: Array) -> Array:
    if not sources.any():
        return sources
    return np.isfinite(dijkstra(steps, indices=np.flatnonzero(sources), unweighted=True, min_only=True))


def without_endless_loops(process: Process) -> tuple[Process, Array]:
    """Ends episodes where no reward can follow. Returns the states whose return has no limit."""

    def can_reach(current: Process, edges: Array) -> Array:
        return reached(current.steps.T.tocsr(), current.choice @ current.average(edges) > 0)

    def ended_at(current: Process, states: Array) -> Process:
        is_ending = np.append(states, True)[current.next_state]
        return current.rerouted(np.where(is_ending, ENDED, current.next_state))

    process = ended_at(process, ~can_reach(process, (process.reward != 0).sum(1)))
    if process.gamma < 1 or process.horizon:
        return process, np.zeros(process.states, bool)
    endless = ~can_reach(process, ~process.goes_on) & (process.choice.sum(1) > 0)
    unknown = process.states - 2
    # A rare state that happened to lead only to itself is a gap in the log, like any other.
    if endless[unknown]:
        return ended_at(process, endless), np.ones(process.states, bool)
    next_state = np.where(np.append(endless, False)[process.next_state], unknown, process.next_state)
    return process.rerouted(next_state), endless


def describe_gaps(task: Task, states: Array, met: Array, has_rows: Array) -> str:
    summary, gaps = task.log.summary, []
    for place in np.argsort(-met, axis=None)[:3]:
        state, action = np.unravel_index(place, met.shape)
        if met[state, action] > 0:
            name = decode_rows(summary.state_space.columns, states[[state]])[0]
            label = task.policy.binding.name_of(int(action))
            gaps.append(f"{label if has_rows[state] else 'any action'} in state {name!r}")
    if not gaps:
        return "It takes actions whose next state the log never shows."
    return f"The log never shows {', nor '.join(dict.fromkeys(gaps))}."
