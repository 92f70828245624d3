"""The user's log as rows to learn from."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from fde.arrays import Array, blocks
from fde.backup import Backups, similar_rows
from fde.fitting import Task
from fde.logs.transitions import NEXT_UNKNOWN
from fde.neural.actions import Actions, ContinuousActions
from fde.neural.coverage import Coverage
from fde.neural.rows import TRACE_DECAY, Rows
from fde.neural.training import Trainer
from fde.policies.binding import refuse

# A policy without noise would never agree with a continuous log, so nearness counts.
NEARNESS = 0.3


class LoggedRows(Rows):
    def __init__(self, task: Task, trainer: Trainer) -> None:
        log, (coverage, states, self.taken) = task.log, Coverage.fit(task, trainer)
        super().__init__(task, trainer, coverage, states, _policy_everywhere(task, coverage.actions))
        self.is_known[len(log) :] = coverage.territory.holds(states[len(log) :])

        pairs = self.actions.inputs(self.states[: len(log)], self.taken).cpu().numpy()
        self.backups = backups = Backups.from_log(log, task.settings.gamma, similar_rows(log, pairs))
        own = np.arange(len(log))
        self.discount = self.tensor(backups.discount)
        self.following = self.tensor(np.where(backups.next_index >= 0, backups.next_index, own))
        self.leads_nowhere = self.tensor(backups.next_index == NEXT_UNKNOWN)
        self.weight = self.tensor(backups.weight / backups.weight.mean())

        is_linked = (backups.next_index == own + 1) & (own + 1 < len(log)) & (log.weight is None)
        carried = self.tensor(np.roll(backups.weight, -1) * is_linked)
        self.ratio = self._ratios()
        self.trace = TRACE_DECAY * self.ratio.roll(-1).clamp(max=1) * carried
        # Drawing the next step by chance cannot give a row more than its own weight.
        is_even = (backups.weight == 0).mean() < 0.02 or (backups.discount > 0).all()
        self.may_follow = (carried > 0) & bool(log.is_discrete and is_even)

    @contextmanager
    def reweighed(self, factors: Array) -> Iterator[None]:
        usual, weight = self.weight, self.backups.weight * factors
        self.weight = self.tensor(weight / weight.mean())
        try:
            yield
        finally:
            self.weight = usual

    def _ratios(self) -> Tensor:
        """Roughly π / b. It only says how far to follow the log, so its errors do not bias the mean."""
        log, taken, habits = self.task.log, self.taken, self.habits[: len(self)]
        if self.task.policy.spec.kind == "behavior":
            return torch.ones_like(self.weight)
        if not isinstance(self.actions, ContinuousActions):
            chance = self.tensor(self.wanted[np.arange(len(log)), log.actions])
            return chance / habits.softmax(1).gather(1, taken[:, None])[:, 0].clamp(min=1e-4)
        centre, spread = self.actions.gaussian(habits)
        wanted, scaler = self.wanted[: len(log)], self.coverage.action_scaler
        aim = self.coverage.encode_actions(self.task.policy.draw(wanted.mean(1), np.zeros(1)))
        noise = self.tensor((wanted.var(1) + np.square(self.task.policy.spec.noise_std)) / scaler.spread**2)
        width = (noise + (NEARNESS * spread).square()).sqrt()
        gain = ((taken - centre) / spread).square() - ((taken - aim) / width).square()
        return (gain / 2 + (spread / width).log()).sum(1).clamp(max=10).exp()


def _policy_everywhere(task: Task, actions: Actions) -> Array:
    log, policy = task.log, task.policy
    parts = (
        [slice(None)]
        if policy.stands_in_log
        else blocks(len(log.observations), actions.habit_width + 16 + log.observations.shape[1])
    )
    kind = np.float32 if log.is_discrete else float
    chosen = [policy.at_observations(log, part).astype(kind, copy=False) for part in parts]
    fewest = min(part.shape[1] for part in chosen)
    wanted = chosen[0] if len(chosen) == 1 else np.concatenate([part[:, :fewest] for part in chosen])
    if np.isnan(wanted.max()):
        raise refuse("The policy has no row for some of the log's states. A network needs them all.")
    return wanted
