"""The mean, fitted on simulated steps and then held against the log."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from fde.neural.means import MeanFit
from fde.neural.payoff import Payoff
from fde.neural.schedules import CHAINS, Refit
from fde.neural.simulation.episodes import SimulatedRows, replay, run_policy
from fde.neural.simulation.simulator import Simulator
from fde.neural.training import Schedule
from fde.trust.influence import Influence

REPLAYED_ROWS, REPLAYS = 50_000, (3, 16)
VISITED_ROWS = 4_096


def _paid(payoff: Payoff, rows: SimulatedRows) -> Payoff:
    return replace(payoff, rows=rows, centred=rows.reward)


@dataclass
class SimulatedMean:
    simulator: Simulator
    mean: MeanFit
    """It learns from simulated rows."""

    @classmethod
    def start(cls, simulator: Simulator, payoff: Payoff, hidden: list[int]) -> Self:
        return cls(simulator, MeanFit("simulated mean", _paid(payoff, run_policy(simulator, CHAINS)), hidden))

    def refitted(self, refit: Refit, schedule: Schedule) -> Self:
        """With a simulator for the rows' present weights. Its mean is still to be trained further."""
        simulator = self.simulator.copy(refit.name)
        simulator.fit(refit.of(schedule))
        payoff = _paid(self.mean.payoff, run_policy(simulator, refit.chains))
        return type(self)(simulator, self.mean.copy(refit.name).on(payoff))

    def correct(self, payoff: Payoff) -> Influence:
        """Moves the mean by as much of the simulator's error as the log clearly shows."""
        errors = self._errors(payoff)
        self.mean.move(payoff.rows.tensor(errors.beyond_chance()))
        return errors

    def _errors(self, payoff: Payoff) -> Influence:
        """What the logged outcomes, less the simulated ones, imply for the mean where the policy goes.

        The network's own misfit is in both, and cancels.
        """
        logged, simulated, on_log = payoff.rows, self.mean.rows, self.mean.on(payoff)
        runs, rng = logged.runs("replay", 0, len(logged)), logged.trainer.rng("replay")
        step, replays = on_log.step(runs, rng, 4), []
        for _ in range(int(np.clip(REPLAYED_ROWS // len(logged), *REPLAYS))):
            again = replay(self.simulator, rng)
            twin = self.mean.on(_paid(payoff, again))
            replays.append(twin.step(again.stretch(runs.rows, runs.steps_left), rng).surprise)
        visited = simulated.runs("visited", 0, VISITED_ROWS)
        places = on_log.features(visited)[visited.trace.roll(1) > 0]
        return on_log.influence(runs, step.choices, step.surprise - torch.stack(replays).mean(0), places)
