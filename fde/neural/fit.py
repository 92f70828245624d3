"""A fitted network, with what it needs to say where it must not be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fde.archive import Stored, nest, unnest
from fde.arrays import Array
from fde.backup import few_returns, return_bounds
from fde.fitting import Prediction, Task
from fde.neural.actions import Choices
from fde.neural.coverage import Coverage
from fde.neural.gaps import describe_gaps, has_gaps
from fde.neural.model import ReturnModel, Units
from fde.neural.network import Network
from fde.neural.payoff import Payoff
from fde.neural.rows import Rows, with_clock
from fde.neural.stages import Stages, head_for
from fde.neural.training import Trainer, diverged
from fde.policies.policy import NOISE_POINTS, Policy
from fde.specs.job import JobSettings

MOST_START_PAIRS, MOST_LISTED_PAIRS = 8_192, 1_000
START_CELLS = 2**23
# Means may pass the returns that the rewards allow by this share of their range, or of their spread.
OVERSHOOT = 0.5


@dataclass
class Starts:
    """A sample of the log's initial states, each with one action that the policy takes there."""

    states: Array
    actions: Array
    weights: Array
    """They sum to less than 1 by the chance of the worst case."""
    share: Array


@dataclass
class NeuralFit:
    settings: JobSettings
    coverage: Coverage
    model: ReturnModel
    share: Network | None
    """Gives a pair's unsupported share, unless the policy never leaves the log."""
    starts: Starts
    listed: dict[str, Array]
    diagnostics: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def fit(cls, task: Task) -> Self:
        # Numbers below 1e-38 would slow the processor a hundredfold, and change nothing.
        torch.set_flush_denormal(True)
        try:
            return cls._fit(task, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        finally:
            torch.set_flush_denormal(False)

    @classmethod
    def _fit(cls, task: Task, device: torch.device) -> Self:
        settings, rows = task.settings, Rows(task, Trainer(task, device))
        payoff = Payoff.of_rewards(rows)
        stages = Stages(rows, payoff)
        share = stages.fit_share().network if has_gaps(rows) else None
        starts = _starts(rows, share, payoff.falls_back)
        task.require_coverage(starts.share.item(), lambda: describe_gaps(rows))

        mean, shape, diagnostics = stages.fit_return()
        bounds = [
            return_bounds(rows.backups, reward, settings.gamma, settings.horizon)
            for reward in rows.backups.reward.T
        ]
        worst = [] if payoff.falls_back else [bounds[0][task.log.summary.is_cost]]
        atoms = few_returns(rows.backups, settings) if settings.model.mean == "separate" else np.empty(0)
        units = Units(payoff.shift, payoff.scale, shape.spread.cpu().double().numpy(), np.array(worst), atoms)
        model = ReturnModel(mean.network, shape.network, shape.head, units)
        _require_possible_means(model, rows, bounds)
        first = task.log.start_rows(settings.start)[:MOST_LISTED_PAIRS]
        listed = {"states": task.log.observations[first], "actions": task.log.actions[first]}
        # Queries run on the CPU, and through the stored form they give the same figures ever after.
        fit = cls.restore(cls(settings, rows.coverage, model, share, starts, listed).store(), settings)
        return replace(fit, diagnostics=diagnostics | {"device": device.type})

    def _prediction(
        self, states: Tensor, choices: Choices, share: Array, unknown: Array, pooled: bool = False
    ) -> Prediction:
        outputs = self.model.outputs(
            self.coverage.actions, with_clock(states, None, self.settings.horizon), choices
        )
        if pooled:
            outputs = type(outputs)(*(part.transpose(0, 1) for part in vars(outputs).values()))
        return Prediction(
            lambda weights: self.model.distribution(outputs, weights),
            share,
            unknown,
            joint_parameters=lambda: self.model.joint_parameters(outputs),
        )

    def predict(self, states: Array, actions: Array | None, policy: Callable[[], Policy]) -> Prediction:
        coverage = self.coverage
        features = coverage.tensor(coverage.state_scaler(states))
        if actions is None:
            wanted = policy().at_states(states)
            is_silent = np.isnan(wanted.reshape(len(wanted), -1)).any(1)
            wanted = np.nan_to_num(wanted if wanted.ndim == 2 else policy().spread_out(wanted))
            supported = coverage.choose(features, wanted, falls_back=False)
            choices = (
                supported
                if len(self.model.units.worst)
                else coverage.choose(features, wanted, falls_back=True)
            )
        else:
            is_silent = np.zeros(len(states), bool)
            supported = coverage.force(features, actions)
            choices = supported._replace(probabilities=torch.ones_like(supported.probabilities))
        share = _share(
            self.share, coverage, with_clock(features, None, self.settings.horizon), supported
        ).numpy()
        return self._prediction(
            features, choices, np.maximum(share, is_silent), (supported.leak > 1 - 1e-6).numpy() | is_silent
        )

    def initial(self) -> Prediction:
        states, actions, weights = (
            self.coverage.tensor(x) for x in (self.starts.states, self.starts.actions, self.starts.weights)
        )
        choices = Choices(actions[:, None], weights[:, None], torch.zeros(0))
        return self._prediction(states, choices, self.starts.share, np.array([False]), pooled=True)

    def listed_pairs(self) -> tuple[Array, Array | None]:
        return self.listed["states"], self.listed["actions"]

    def cells_per_row(self, with_actions: bool, levels: int) -> int:
        choices = (
            1
            if with_actions
            else max(
                self.coverage.actions.habit_width, NOISE_POINTS * len(self.coverage.action_scaler.centre[:1])
            )
        )
        return choices * max(self.model.head.width // 3, len(self.model.units.atoms) * 4) * max(levels, 1)

    def store(self) -> Stored:
        tensors = (
            nest("coverage", self.coverage.store())
            | nest("model", self.model.store())
            | nest("listed", self.listed)
        )
        return Stored(
            tensors
            | nest("starts", vars(self.starts))
            | nest("share", self.share.store() if self.share else {}),
            {},
        )

    @classmethod
    def restore(cls, stored: Stored, settings: JobSettings) -> Self:
        coverage, model, share, starts, listed = (
            unnest(part, stored.tensors) for part in ("coverage", "model", "share", "starts", "listed")
        )
        head = head_for(settings, len(model["units.scale"]))
        return cls(
            settings,
            Coverage.restore(coverage),
            ReturnModel.restore(model, head),
            Network.restore(share) if share else None,
            Starts(**starts),
            listed,
        )


def _share(share: Network | None, coverage: Coverage, states: Tensor, supported: Choices) -> Tensor:
    later = 0 if share is None else coverage.actions.over(share, states, supported)[..., 0]
    return (supported.leak + (supported.probabilities * later).sum(1)).clamp(0, 1).double()


def _starts(rows: Rows, share: Network | None, falls_back: bool) -> Starts:
    log, rng = rows.task.log, rows.trainer.rng("starts")
    first = log.start_rows(rows.task.settings.start)
    most = min(MOST_START_PAIRS, START_CELLS // rows.width)
    first, weights = _thinned(first, np.ones(len(first)) if log.weight is None else log.weight[first], most)
    observations, draws = rows.tensor(first), 2 * int(np.clip(most // len(first) // 2, 1, 64))
    supported = rows.choices(observations, rng, False, draws)
    shares = _share(
        share, rows.coverage, with_clock(rows.states[observations], None, rows.horizon), supported
    )
    choices = rows.choices(observations, rng, falls_back, draws)
    chances = (choices.probabilities.cpu().numpy() * weights[:, None]).ravel()
    # With no supported choice at all, one pair of no weight stands in.
    pairs = np.flatnonzero(chances) if chances.any() else np.zeros(1, int)
    pairs, kept = _thinned(pairs, chances[pairs] + 1e-300, 2 * most)
    state, choice = (rows.tensor(part) for part in np.divmod(pairs, choices.probabilities.shape[1]))
    actions = rows.actions.listed(choices)[state, choice]
    return Starts(
        rows.states[observations[state]].cpu().numpy(),
        actions.cpu().numpy(),
        kept * chances.sum(),
        weights[None] @ shares.cpu().numpy(),
    )


def _thinned(items: Array, weights: Array, most: int) -> tuple[Array, Array]:
    """At most so many of the items, by systematic sampling, with weights that sum to 1."""
    if len(items) > most:
        # Shuffled, so that the sample cannot fall into step with a pattern in the rows.
        order = np.random.default_rng(0).permutation(len(items))
        picked = np.searchsorted(np.cumsum(weights[order]), (np.arange(most) + 0.5) / most * weights.sum())
        items, weights = np.unique(items[order[picked]], return_counts=True)
    return items, weights / weights.sum()


def _require_possible_means(model: ReturnModel, rows: Rows, bounds: list[tuple[float, float]]) -> None:
    sample = rows.tensor(rows.task.log.sample_rows(2_048))
    choices = rows.choices(sample, rows.trainer.rng("check"), falls_back=True)
    outputs = model.outputs(rows.actions, with_clock(rows.states[sample], None, rows.horizon), choices)
    for (low, high), unit, scale in zip(bounds, np.eye(len(bounds)), model.units.scale, strict=True):
        returns = replace(model, units=replace(model.units, atoms=np.empty(0))).distribution(outputs, unit)
        slack = OVERSHOOT * (high - low if np.isfinite(high - low) else 0) + 3 * scale
        means = returns.mean()
        if (
            not returns.variance().isfinite().all()
            or ((means < low - slack) | (means > high + slack)).double().mean() > 0.01
        ):
            raise diverged(
                f"its means reach {means.abs().max():.3g}, which the log's rewards cannot add up to"
            )
