"""What a fitted network shows about itself."""

import numpy as np
import torch
from scipy.special import ndtr

from fde.arrays import Array, blocks
from fde.distributions.gaussian_mixture import normal_density
from fde.fitting import EVIDENCE_ROWS, Evidence
from fde.neural.actions import ContinuousActions
from fde.neural.logged import LoggedRows
from fde.neural.means import MeanFit
from fde.neural.rows import Rows
from fde.neural.stages import Fitted

INFLUENCE_ROWS, PLACES = 32_768, 2_048


def gather(fitted: Fitted, rows: LoggedRows, bounds: list[tuple[float, float]]) -> list[Evidence]:
    mean = fitted.shape.mean
    payoff, rng, count = mean.payoff, rows.trainer.rng("evidence"), min(len(rows), EVIDENCE_ROWS)
    surprises, values = [], []
    for part in blocks(count, 256):
        runs = rows.at_full_horizon(torch.arange(part.start, part.stop, device=rows.trainer.device))
        surprises.append(mean.step(runs, rng).surprise * (rows.weight[part, None] > 0))
        choices = rows.choices(runs.rows, rng, falls_back=True)
        chosen = rows.actions.over(mean.network, runs.states, choices)
        values.append((choices.probabilities[..., None] * chosen).sum(1))
    surprise, value, spread = (
        torch.cat(parts).cpu().double().numpy() * payoff.scale
        for parts in (surprises, values, [fitted.shape.spread.size[None]])
    )
    chance, habit = (_chances if rows.task.log.is_discrete else _densities)(rows, count)
    standard_error = _standard_error(mean)
    return [
        Evidence(
            surprise=surprise[:, column],
            state_value=value[:, column] + payoff.shift[column],
            chance=chance,
            habit=habit,
            spread=float(spread[0, column]),
            standard_error=float(standard_error[column]),
            memory=rows.backups.memory(rows.horizon),
            bounds=bounds[column],
            held_out=fitted.held_out[column] if fitted.held_out else {},
        )
        for column in range(len(bounds))
    ]


def _standard_error(mean: MeanFit) -> Array:
    """Of the mean at a typical pair that the policy chooses."""
    rows, rng = mean.rows, mean.rows.trainer.rng("influence")
    runs = rows.runs("influence", 0, INFLUENCE_ROWS)
    step = mean.step(runs, rng)
    chances = rows.relevance(runs).double().cpu().numpy()
    places = mean.features(runs)[rows.tensor(rng.choice(len(chances), PLACES, p=chances / chances.sum()))]
    noise = mean.influence(runs, step.choices, step.surprise, places).noise
    return noise * mean.payoff.scale * np.sqrt(len(runs.rows) / len(rows))


def _chances(rows: Rows, count: int) -> tuple[Array, Array]:
    habit = rows.habits[:count].softmax(1).gather(1, rows.taken[:count, None])[:, 0]
    chance = rows.wanted[np.arange(count), rows.task.log.actions[:count]]
    return chance.astype(float), habit.cpu().double().numpy()


def _densities(rows: Rows, count: int) -> tuple[Array | None, Array | None]:
    """A policy without noise has none. On a limit of its clip, a density gives way to a probability."""
    spec, scaler, taken = rows.task.policy.spec, rows.coverage.action_scaler, rows.task.log.actions[:count]
    if not np.all(spec.noise_std) or rows.wanted.shape[1] > 1:
        return None, None
    low, high = spec.clip or (-np.inf, np.inf)
    at_low, at_high = np.isclose(taken, low), np.isclose(taken, high)

    def density(centre: Array, spread: Array) -> Array:
        standard = (taken - centre) / spread
        within = normal_density(torch.from_numpy(standard)).numpy() / spread
        return np.select([at_low, at_high], [ndtr(standard), ndtr(-standard)], within).prod(1)

    centre, spread = (part.cpu().double().numpy() for part in ContinuousActions.gaussian(rows.habits[:count]))
    is_possible = (at_low | at_high | ((taken > low) & (taken < high))).all(1)
    return (
        density(rows.wanted[:count, 0], np.array(spec.noise_std)) * is_possible,
        density(scaler.centre + scaler.spread * centre, scaler.spread * spread),
    )
