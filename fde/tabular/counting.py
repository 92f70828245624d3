"""Counts a log into the process that the policy would follow in the log's own MDP."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from fde import limits
from fde.arrays import Array, group_rows
from fde.backup import Backups, worst_step
from fde.errors import FdeError, listing
from fde.fitting import SHARE_LIMIT, Task
from fde.logs.labels import decode_rows
from fde.tabular.gaps import describe_gaps, reached, with_fallback, without_endless_loops
from fde.tabular.process import ENDED, Process, solve


@dataclass
class Counts:
    """Two states follow the log's own: one for the unknown, and one that is the worst case."""

    states: Array
    """(S, columns)"""
    pair_state: Array
    pair_action: Array
    pair_rows: Array
    process: Process
    start: Array
    """The initial states' probabilities."""
    state_share: Array
    pair_share: Array
    unknown: Array
    """States in which the policy takes no action that the log holds."""
    backups: Backups
    state_of: Array
    """For each observation."""
    pair_of_row: Array
    edge_of_rows: Callable[[], Array]
    """For each row that has a weight."""


def count(task: Task) -> Counts:
    log, settings = task.log, task.settings
    state_of, examples = group_rows(log.observations)
    states, actions = len(examples), len(log.summary.action_space.labels)
    limits.require_within(states * actions, limits.TABLE_CELLS, "states times actions in a table")
    keys = state_of[: len(log)] * actions + log.actions
    backups = Backups.from_log(log, settings.gamma, keys)
    visits = np.bincount(keys, backups.weight)
    logged = np.flatnonzero(visits)
    pair_state, pair_action = np.divmod(logged, actions)
    pair_of_key = np.cumsum(visits > 0) - 1
    edges, edge_of_rows = _merge_rows(backups, pair_of_key[keys], state_of, visits[logged], unknown=states)

    wanted = _policy_table(task, state_of, examples)
    is_silent = np.isnan(wanted).any(1)
    wanted[is_silent] = np.eye(actions + 1)[-1]
    start_rows = log.start_rows(settings.start)
    start = np.bincount(state_of[start_rows], log.weights_of(start_rows), states + 2)
    start = start / start.sum()

    layout = (pair_state, np.arange(len(logged))), (states + 2, len(logged) + 1)
    following = sparse.csr_array((wanted[pair_state, pair_action], layout[0]), layout[1])
    following.eliminate_zeros()
    worst = np.zeros(log.rewards.shape[1]), 0.0
    if settings.on_unsupported == "worst_case":
        worst = worst_step(backups, log.summary.is_cost, settings.gamma, settings.horizon)
    process = _process(following, edges, worst, task)
    moves = process.moves
    has_rows = np.bincount(pair_state, minlength=states) > 0
    if len(silent := np.flatnonzero(is_silent & has_rows & reached(process.steps, start > 0)[:states])):
        named = listing(decode_rows(log.summary.state_space.columns, log.observations[examples[silent[:13]]]))
        raise FdeError("invalid_policy", f"The policy reaches states that it has no row for: {named}.")

    leak = np.ones(states + 2)
    wanted[pair_state, pair_action] = 0
    leak[:states] = wanted.sum(1)
    unknown = following.sum(1) == 0
    behavior = sparse.csr_array((visits[logged], layout[0]), layout[1])
    process = with_fallback(process, leak, behavior, settings.on_unsupported == "worst_case")
    process, endless = without_endless_loops(process)
    leak[endless], unknown[endless] = 1, True
    steps = settings.gamma * following @ moves
    # States that cannot reach a gap have no share, and leaving them out makes γ = 1 solvable.
    steps = sparse.diags_array(1.0 * (reached(steps.T.tocsr(), leak > 0) & ~endless)) @ steps
    state_share = solve(steps, leak, settings.horizon).clip(0, 1)
    later_share = solve(steps, leak, settings.horizon - 1) if settings.horizon else state_share
    if start @ solve(steps, 1.0 * endless) > SHARE_LIMIT:
        raise FdeError(
            "endless_episodes",
            "Under this policy the log's episodes may never end, so with gamma 1 the return has no "
            "limit. Lower gamma, or set a horizon.",
        )

    def where() -> str:
        reach = solve(steps.T.tocsr(), start, settings.horizon)
        return describe_gaps(task, log.observations[examples], reach[:states, None] * wanted, has_rows)

    task.require_coverage(start @ state_share, where)
    rows = np.bincount(keys, backups.weight > 0)[logged].astype(np.int64)
    pair_share = settings.gamma * moves @ later_share
    return Counts(
        log.observations[examples],
        pair_state,
        pair_action,
        rows,
        process,
        start,
        state_share,
        pair_share,
        unknown,
        backups,
        state_of,
        pair_of_key[keys],
        edge_of_rows,
    )


def _merge_rows(
    backups: Backups, pair: Array, state_of: Array, visits: Array, unknown: int
) -> tuple[pl.DataFrame, Callable[[], Array]]:
    known = np.where(backups.next_index >= 0, state_of[backups.next_index.clip(0)], unknown)
    rewards = {f"reward_{place}": column for place, column in enumerate(backups.reward.T)}
    rows = {"pair": pair, "next_state": np.where(backups.discount > 0, known, ENDED)} | rewards
    kept = pl.DataFrame(rows | {"weight": backups.weight}).filter(pl.col("weight") > 0)
    edges = kept.group_by(*rows, maintain_order=True).sum().with_row_index()
    return (
        edges.with_columns(probability=edges["weight"] / visits[edges["pair"].to_numpy()]),
        lambda: kept.join(edges, list(rows), "left", maintain_order="left")["index"].to_numpy(),
    )


def _policy_table(task: Task, state_of: Array, examples: Array) -> Array:
    log = task.log
    if not task.policy.stands_in_log:
        return np.array(task.policy.at_observations(log, examples), dtype=float)
    weight = np.ones(len(state_of))
    weight[: len(log)] = log.weights_of(slice(None))
    # A state's own rows say what the policy does there; next states count only where it has none.
    weight[len(log) :] = ~np.isin(state_of[len(log) :], state_of[: len(log)])
    table = sparse.csr_array((weight, (state_of, np.arange(len(weight))))) @ task.policy.at_observations(log)
    return np.asarray(table / table.sum(1, keepdims=True))


def _process(
    choice: sparse.csr_array, edges: pl.DataFrame, worst: tuple[Array, float], task: Task
) -> Process:
    """The last pair is the worst case's."""
    worst_state, worst_pair = np.subtract(choice.shape, 1)
    return Process(
        choice,
        np.append(edges["pair"], worst_pair),
        np.append(edges["probability"], 1.0),
        np.vstack([edges.select("^reward_.*$").to_numpy(), worst[0]]),
        np.append(edges["next_state"], worst_state if worst[1] else ENDED),
        task.settings.gamma,
        task.settings.horizon,
    )
