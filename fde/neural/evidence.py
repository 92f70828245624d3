import numpy as np
import torch

from fde.arrays import blocks
from fde.fitting import EVIDENCE_ROWS, Evidence
from fde.neural.shapes import ShapeFit

LARGEST_RATIO = 100


def gather(shape: ShapeFit, bounds: tuple[float, float]) -> Evidence:
    """The standard error is that of the mean's overall level, so it is a floor for any one pair's."""
    mean, rows = shape.mean, shape.rows
    log, payoff, rng, count = (
        rows.task.log,
        mean.payoff,
        rows.trainer.rng("evidence"),
        min(len(rows), EVIDENCE_ROWS),
    )
    surprises, values = [], []
    for part in blocks(count, 256):
        runs = rows.stretch(torch.arange(part.start, part.stop, device=rows.trainer.device), None)
        surprises.append(mean.step(runs, rng).surprise[:, 0] * (rows.weight[part] > 0))
        choices = rows.choices(runs.rows, rng, falls_back=True)
        values.append(
            (choices.probabilities * rows.actions.over(mean.network, runs.states, choices)[..., 0]).sum(1)
        )
    surprise, value = (
        torch.cat(parts).cpu().double().numpy() * payoff.scale[0] for parts in (surprises, values)
    )
    ratio = rows.ratio[:count].clamp(max=LARGEST_RATIO).cpu().numpy() + 1e-9
    chance = habit = None
    if log.is_discrete:
        chance = rows.wanted[np.arange(count), log.actions[:count]].astype(float)
        habit = (
            rows.habits[:count].softmax(1).gather(1, rows.taken[:count, None])[:, 0].cpu().double().numpy()
        )
    return Evidence(
        surprise=surprise,
        state_value=value + payoff.shift[0],
        chance=chance,
        habit=habit,
        spread=float(shape.spread[0].item() * payoff.scale[0]),
        standard_error=float(payoff.steps * np.std(ratio / ratio.mean() * surprise) / np.sqrt(len(rows))),
        memory=1 / max(1 - rows.discount.square().mean().item(), 1e-9),
        bounds=bounds,
    )
