"""What the log can speak for: the states that it has been near, and the actions that it took there."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fde import archive
from fde.arrays import Array
from fde.features import Scaler
from fde.fitting import Task
from fde.neural.actions import Actions, Choices, ContinuousActions, DiscreteActions
from fde.neural.encoder import Encoder
from fde.neural.network import Network
from fde.neural.territory import Territory
from fde.neural.training import Lesson, Prior, Schedule, Trainer
from fde.specs.dataset import Column

SAMPLE_CELLS = 2**21
HABIT_HIDDEN = 32, 32
# A model that memorised the logged actions would find gaps everywhere.
HABIT_PRIOR = 1, 10
HABIT_SCHEDULE = Schedule(steps=300, batch=512, rate=0.02)


def as_tensor(values: Array, device: torch.device) -> Tensor:
    kind = {"f": np.float32, "b": bool}.get(values.dtype.kind, np.int64)
    return torch.from_numpy(np.require(values, kind, ["C", "W"])).to(device)


@dataclass
class Coverage:
    state_scaler: Scaler
    action_scaler: Scaler
    territory: Territory
    habits: Network
    """A model of the logged policy."""
    actions: Actions
    encoder: Encoder | None

    @classmethod
    def fit(cls, task: Task, trainer: Trainer) -> tuple[Self, Tensor, Tensor]:
        """Also returns every observation and every action, as the networks take them."""
        log, device = task.log, trainer.device
        observations, columns, encoder = log.observations, log.summary.state_space.columns, None
        if task.encoder is not None:
            encoder = Encoder(archive.as_tensor(task.encoder), observations[log.sample_rows(64)])
            observations = encoder(observations)
            columns = [Column(name="feature", kind="number")] * observations.shape[1]
        sample = log.sample_rows(int(np.clip(SAMPLE_CELLS // observations.shape[1], 256, 16_384)))
        state_scaler = Scaler.fit(columns, observations[sample])
        states, space = as_tensor(state_scaler(observations), device), log.summary.action_space
        actions: Actions
        if log.is_discrete:
            action_scaler, taken = Scaler(*np.zeros((4, 0))), as_tensor(log.actions, device)
            actions = DiscreteActions(states.new_zeros(len(space.labels)))
        else:
            action_scaler = Scaler.fit(space.columns, log.actions[sample])
            taken = as_tensor(action_scaler(log.actions), device)
            actions = ContinuousActions(*states.new_zeros(2, 2, len(space.columns)))

        def lesson(iteration: int) -> Lesson:
            rows = as_tensor(trainer.rng("habits", iteration).integers(len(log), size=8_192), device)
            chosen = taken[rows]
            return Lesson(
                states[rows], lambda outputs, part: actions.habit_slope(outputs, chosen[part]), 1 / len(log)
            )

        habits = trainer.network("habits", [states.shape[1], *HABIT_HIDDEN, actions.habit_width])
        trainer.train("habits", habits, lesson, HABIT_SCHEDULE, Prior.around(habits, *HABIT_PRIOR))
        acted_in = states[: len(log)]
        territory = Territory.around(acted_in, acted_in[as_tensor(sample, device)])
        coverage = cls(
            state_scaler,
            action_scaler,
            territory,
            habits,
            actions.calibrated(habits(acted_in), taken),
            encoder,
        )
        return coverage, states, taken

    def tensor(self, values: Array) -> Tensor:
        return as_tensor(values, self.territory.box.device)

    def encode_states(self, states: Array) -> Tensor:
        return self.tensor(self.state_scaler(states if self.encoder is None else self.encoder(states)))

    def encode_actions(self, actions: Array) -> Tensor:
        if isinstance(self.actions, DiscreteActions):
            return self.tensor(actions)
        return self.tensor(self.action_scaler(actions.reshape(-1, actions.shape[-1])).reshape(actions.shape))

    def choose(self, states: Tensor, wanted: Array, falls_back: bool) -> Choices:
        """From discrete actions' probabilities, or equally likely continuous actions."""
        return self.actions.choose(
            self.habits(states), self.encode_actions(wanted), self.territory.holds(states), falls_back
        )

    def force(self, states: Tensor, actions: Array) -> Choices:
        """One given action in each state."""
        taken = self.encode_actions(actions)[:, None]
        is_open = self.actions.allows(self.habits(states), taken) & self.territory.holds(states)[:, None]
        if isinstance(self.actions, DiscreteActions):
            taken = taken.clamp(max=self.actions.habit_width - 1)
        return Choices(taken, is_open.float(), 1 - is_open[:, 0].float())

    def store(self) -> dict[str, Array]:
        territory, limits = (
            {name: tensor.cpu().numpy() for name, tensor in vars(part).items()}
            for part in (self.territory, self.actions)
        )
        return archive.Stored.of(
            state_scaler=vars(self.state_scaler),
            action_scaler=vars(self.action_scaler),
            territory=territory,
            habits=self.habits.store(),
            actions=limits,
            encoder={"file": self.encoder.file, "examples": self.encoder.examples} if self.encoder else {},
        ).tensors

    @classmethod
    def restore(cls, tensors: dict[str, Array]) -> Self:
        stored = archive.Stored(tensors, {})
        territory, limits = (
            {name: torch.tensor(value) for name, value in stored[part].items()}
            for part in ("territory", "actions")
        )
        return cls(
            Scaler(**stored["state_scaler"]),
            Scaler(**stored["action_scaler"]),
            Territory(**territory),
            Network.restore(stored["habits"]),
            DiscreteActions(**limits) if "floors" in limits else ContinuousActions(**limits),
            Encoder(**stored["encoder"]) if stored["encoder"] else None,
        )
