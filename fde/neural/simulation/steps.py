"""Splits each logged step into its kind and its amounts, and joins those into states again."""

import numpy as np
from torch import Tensor

from fde.arrays import Array, group_rows
from fde.neural.logged import LoggedRows

FEW_REWARDS = 8


class Steps:
    """A kind says whether the episode ends, which labels, flags and blanks follow, and the reward if
    rewards are few. Columns that never change within an episode are carried over."""

    def __init__(self, rows: LoggedRows, rewards: Tensor) -> None:
        log, scaler = rows.task.log, rows.coverage.state_scaler
        self.rows = (rows.tensor(rows.backups.weight > 0) & ~rows.leads_nowhere).nonzero()[:, 0]
        self.rewards, self.goes_on = rewards[self.rows], rows.discount[self.rows] > 0
        goes_on = self.goes_on.cpu().numpy()
        here, ahead = (
            log.observations[part.cpu().numpy()].astype(float)
            for part in (self.rows, rows.following[self.rows])
        )
        self._low, self._high = (limit.reduce(log.observations) for limit in (np.fmin, np.fmax))
        types = np.array([column.kind for column in log.summary.state_space.columns])
        changes = ((here != ahead) & ~(np.isnan(here) & np.isnan(ahead)))[goes_on].any(0)
        is_flag = (types != "number") & (self._high <= self._low + 1.0)
        self._is_named = changes & ((types == "label") | is_flag)
        self._is_amount = changes & ~self._is_named
        self._is_whole = types[self._is_amount] != "number"
        self._centre, self._spread = scaler.centre[self._is_amount], scaler.spread[self._is_amount]
        self.amounts = rows.tensor(np.nan_to_num((ahead[:, self._is_amount] - self._centre) / self._spread))

        reward_kind, distinct_rewards = group_rows(self.rewards.cpu().numpy())
        self.has_few_rewards = len(distinct_rewards) <= FEW_REWARDS
        is_told = goes_on[:, None] & (self._is_named | (self._is_amount & np.isnan(ahead)))
        names = np.where(is_told, ahead, 0)
        kinds, examples = group_rows(goes_on, reward_kind * self.has_few_rewards, names)
        self.kinds, self.examples, self._names = rows.tensor(kinds), rows.tensor(examples), names[examples]

    def join(self, states: Array, kinds: Tensor, amounts: Tensor, rng: np.random.Generator) -> Array:
        """The states that follow, in the user's units, and within the range of the logged ones."""
        values = self._centre + self._spread * amounts.double().cpu().numpy()
        # Rounding by chance keeps the mean.
        values = np.where(self._is_whole, np.floor(values + rng.uniform(0.001, 0.999, values.shape)), values)
        names = self._names[kinds.cpu().numpy()]
        following = np.where(self._is_named, names, states.astype(float))
        # Among the amounts, a name is zero or blank.
        following[:, self._is_amount] = values + names[:, self._is_amount]
        return following.clip(self._low, self._high)
