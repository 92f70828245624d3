"""One step of the world: its kind, then the amounts that follow, then the reward."""

import copy
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fde.arrays import Array
from fde.neural.actions import draw_places
from fde.neural.logged import LoggedRows
from fde.neural.simulation.regressions import Amounts, Chances, Sample
from fde.neural.simulation.steps import Steps
from fde.neural.training import Schedule


class Outcome(NamedTuple):
    """A next state, given that there is one. The reward and discount average over ending or not."""

    states: Array
    features: Tensor
    reward: Tensor
    discount: Tensor


class Simulator:
    def __init__(self, rows: LoggedRows, steps: Steps) -> None:
        self.rows, self._steps, trainer = rows, steps, rows.trainer
        self._goes_on, self._rewards = steps.goes_on[steps.examples], steps.rewards[steps.examples]
        self._pairs = self._pair(rows.states[steps.rows], rows.taken[steps.rows])
        width, columns = self._pairs.shape[1], steps.rewards.shape[1]
        self._kinds = Chances(trainer, "kinds", width, steps.kinds.bincount())
        self._moves = Amounts(trainer, "moves", width + int(self._goes_on.sum()) - 1, steps.amounts.shape[1])
        self._pay = Amounts(trainer, "pay", width + rows.states.shape[1], columns)
        self._last_pay = Amounts(trainer, "last pay", width, columns)

    def copy(self, name: str) -> Self:
        twin, models = copy.copy(self), (self._moves, self._pay, self._last_pay)
        twin._kinds = self._kinds.copy(name)
        twin._moves, twin._pay, twin._last_pay = (model.copy(name) for model in models)
        return twin

    def _pair(self, features: Tensor, actions: Tensor) -> Tensor:
        taken = one_hot(actions, self.rows.actions.habit_width) if actions.ndim == 1 else actions
        return torch.cat([features, taken], 1)

    def _with_kind(self, pairs: Tensor, kinds: Tensor) -> Tensor:
        return torch.cat([pairs, one_hot(kinds, len(self._goes_on))[:, self._goes_on][:, 1:]], 1)

    def fit(self, schedule: Schedule) -> None:
        rows, steps, pairs = self.rows, self._steps, self._pairs
        # A kind of step that only held-out rows have must still be solvable.
        weights, on = rows.weight[steps.rows] + 1e-6, steps.goes_on
        self._kinds.fit(Sample(pairs, steps.kinds, weights), schedule)
        moves = Sample(self._with_kind(pairs, steps.kinds), steps.amounts, weights)[on]
        self._moves.fit(moves, schedule)
        # The noise is drawn from the log's own, so that its tails and its ties between columns are kept.
        means, spreads = self._moves(moves.inputs)
        noise, shares = (moves.targets - means) / spreads, moves.weights / moves.weights.sum()
        self._noise, self._noise_edges = noise - shares @ noise, shares.double().cumsum(0)[:-1].float()
        if not steps.has_few_rewards:
            whole = torch.cat([pairs, rows.states[rows.following[steps.rows]]], 1)
            self._pay.fit(Sample(whole, steps.rewards, weights)[on], schedule)
            if not on.all():
                self._last_pay.fit(Sample(pairs, steps.rewards, weights)[~on], schedule)

    def step(self, states: Array, features: Tensor, actions: Tensor, rng: np.random.Generator) -> Outcome:
        rows, pairs = self.rows, self._pair(features, actions)
        chances, draws = self._kinds(pairs), rows.tensor(rng.random((2, len(pairs))))
        staying = (chances + 1e-20) * self._goes_on
        kinds, survival = draw_places(staying, draws[0]), staying.sum(1, keepdim=True).clamp(max=1)
        means, spreads = self._moves(self._with_kind(pairs, kinds))
        noise = self._noise[torch.searchsorted(self._noise_edges, draws[1])]
        following = self._steps.join(states, kinds, means + spreads * noise, rng)
        ahead = rows.coverage.encode_states(following)
        if self._steps.has_few_rewards:
            reward = survival * self._rewards[kinds] + (chances - staying) @ self._rewards
        else:
            reward = self._pay(torch.cat([pairs, ahead], 1))[0]
            if not self._goes_on.all():
                reward = survival * reward + (1 - survival) * self._last_pay(pairs)[0]
        return Outcome(following, ahead, reward, rows.task.settings.gamma * survival[:, 0])
