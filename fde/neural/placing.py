"""Fits the mean until it settles: in a simulator if the log does not refute one, else on the log itself."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from torch import Tensor

from fde.arrays import Array
from fde.errors import FdeError
from fde.neural.held_out import HeldOut
from fde.neural.logged import LoggedRows
from fde.neural.means import MeanFit
from fde.neural.paths import Spread
from fde.neural.payoff import Payoff
from fde.neural.schedules import SIMULATED_ROWS_WORTH, Refit, Schedules
from fde.neural.simulation.mean import SimulatedMean
from fde.neural.simulation.simulator import Simulator
from fde.neural.simulation.steps import Steps
from fde.neural.training import Schedule, diverged

MOST_ROUNDS, FULL_PACE = 3, 20
# What may still change, as a share of the return's spread, when the mean counts as settled or as usable.
SETTLED, USABLE = 0.25, 1.0
MOST_KINDS, MOST_FEATURES, FEWEST_STEPS_ON = 32, 256, 50
# A simulator is refuted by an error of this many times what chance gives, and this share of the spread.
REFUTING_RATIO, REFUTING_SHARE = 1.6, 0.25
CROWDED, TIGHTNESSES = 500, (4, 16, 64)
# Ratios of squared errors: held-out to seen, and after tightening to before.
MEMORISED, WORTH_TIGHTENING = 1.25, 0.9


@dataclass
class Placed:
    mean: MeanFit
    """On the log's rows, wherever it was learnt."""
    simulated: SimulatedMean | None
    schedule: Schedule
    schedules: Schedules
    pace: float
    """Of a refit. Where steps hold little noise, other rows change little, and long strides only harm."""
    diagnostics: dict[str, Any]

    def refitted(self, refit: Refit) -> Self:
        """Trained further, under the rows' present weights."""
        learner, simulated = self.mean.copy(refit.name), self.simulated
        if simulated is not None:
            simulated = simulated.refitted(refit, self.schedules.of_simulator(len(self.mean.rows)))
            learner = simulated.mean
        if learner.is_separate:
            learner.train("", refit.of(self.schedule, self.pace))
            learner.settle()
        if simulated is not None:
            simulated.correct(self.mean.payoff)
        return replace(self, mean=learner.on(self.mean.payoff), simulated=simulated)


def place(rows: LoggedRows, payoff: Payoff, schedules: Schedules, held: HeldOut) -> Placed:
    """The held-out rows must have no weight."""
    found: dict[str, Any] = {}
    steps = Steps(rows, payoff.centred) if schedules.model.simulate else None
    if steps is not None and _can_simulate(rows, steps):
        simulator = Simulator(rows, steps)
        simulator.fit(schedules.of_simulator(len(rows)))
        simulated = SimulatedMean.start(simulator, payoff, schedules.hidden)
        placed = _in_rounds(simulated.mean, payoff, schedules, simulated)
        if placed.diagnostics["last_change"] <= USABLE:
            errors, unit = simulated.correct(payoff), _unit(*_spreads(placed.mean))
            found = {"simulator_error": float((errors.error / unit).max())}
            if (errors.error <= np.maximum(REFUTING_RATIO * errors.noise, REFUTING_SHARE * unit)).all():
                return replace(placed, diagnostics=placed.diagnostics | found | {"mean_from": "simulator"})
    placed = _on_the_log(payoff, schedules, held)
    if not np.isfinite(change := placed.diagnostics["last_change"]):
        raise diverged("its means overflowed")
    if change > USABLE:
        raise FdeError(
            "not_converged",
            f"After {rows.trainer.steps_taken:,} steps the mean was still moving by {change:.1f} "
            "times the return's spread. Give it more with model.steps, or lower gamma.",
        )
    return replace(placed, diagnostics=placed.diagnostics | found | {"mean_from": "log"})


def unplaced(payoff: Payoff, schedules: Schedules) -> Placed:
    """A mean of zero, for a shape that has to find its own."""
    mean = MeanFit("mean", payoff, None)
    return Placed(mean, None, schedules.of_mean(len(payoff.rows), mean.steps_needed), schedules, 1, {})


def _on_the_log(payoff: Payoff, schedules: Schedules, held: HeldOut) -> Placed:
    """Among many columns, a fit that does far worse on the held-out rows is tried with a tighter prior."""
    rows, best = payoff.rows, _in_rounds(MeanFit("mean", payoff, schedules.hidden), payoff, schedules, None)
    for tightness in TIGHTNESSES if held.mask.any() and len(rows) < CROWDED * rows.width else ():
        error = held.squared_error(best.mean).sum()
        if error < MEMORISED * held.squared_error(best.mean, seen=True).sum():
            break
        learner = MeanFit(f"mean held {tightness}-fold", payoff, schedules.hidden, tightness)
        tighter = _in_rounds(learner, payoff, schedules, None)
        if held.squared_error(tighter.mean).sum() > WORTH_TIGHTENING * error:
            break
        best = tighter
    return best


def _can_simulate(rows: LoggedRows, steps: Steps) -> bool:
    has_dead_ends = bool((rows.leads_nowhere * rows.weight).any())
    return (
        len(steps.examples) <= MOST_KINDS
        and rows.width + rows.actions.habit_width <= MOST_FEATURES
        and int(steps.goes_on.sum()) >= FEWEST_STEPS_ON
        and not has_dead_ends
    )


def _in_rounds(
    learner: MeanFit, payoff: Payoff, schedules: Schedules, simulated: SimulatedMean | None
) -> Placed:
    """Each round is twice as long as the last, until little is left to change."""
    first = schedules.of_mean(len(payoff.rows) + SIMULATED_ROWS_WORTH * bool(simulated), learner.steps_needed)
    mean = learner.on(payoff)
    for count in range(1 if schedules.model.steps else MOST_ROUNDS):
        schedule = replace(first, steps=first.steps * 2**count)
        schedules.expect(schedule.steps)
        learner.train(str(count), schedule)
        moved, (spread, between) = learner.settle(), _spreads(mean)
        if (change := moved / _unit(spread, between).max()) < SETTLED:
            break
    noise = (spread / between.clamp(min=1e-9)).min().item() / payoff.steps**0.5
    return Placed(
        mean,
        simulated,
        first,
        schedules,
        min(1, FULL_PACE * noise**1.5),
        {"rounds": count + 1, "last_change": float(change)},
    )


def _spreads(mean: MeanFit) -> tuple[Tensor, Tensor]:
    """Of the return around its mean, and of that mean between pairs."""
    runs = mean.rows.runs("spread", 0, 4_096)
    return Spread.around(mean).size, mean.rows.actions.at(mean.network, runs.states, runs.taken).std(0)


def _unit(spread: Tensor, between: Tensor) -> Array:
    """A return without any spread is judged against the differences between pairs."""
    return spread.maximum(0.05 * between).clamp(min=1e-3).cpu().double().numpy()
