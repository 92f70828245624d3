"""A fitted network, with what it needs to say where it must not be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fde import archive
from fde.archive import Stored
from fde.arrays import Array
from fde.backup import few_returns, return_bounds
from fde.fitting import Evidence, Prediction, Task, listed_rows
from fde.neural import evidence
from fde.neural.actions import Choices
from fde.neural.coverage import Coverage
from fde.neural.gaps import describe_gaps, has_gaps
from fde.neural.logged import LoggedRows
from fde.neural.model import Outputs, ReturnModel, Units
from fde.neural.network import Network
from fde.neural.payoff import Payoff
from fde.neural.rows import Rows, with_clock
from fde.neural.stages import Stages, head_for
from fde.neural.starts import Starts, unsupported_share
from fde.neural.training import Trainer, diverged
from fde.policies.policy import NOISE_POINTS, Policy
from fde.specs.job import JobSettings

# Means may pass the returns that the rewards allow by this share of their range.
OVERSHOOT = 0.5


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
    evidence: list[Evidence] = field(default_factory=list)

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
        settings, rows = task.settings, LoggedRows(task, Trainer(task, device))
        payoff, backups = Payoff.of_rewards(rows), rows.backups
        stages = Stages(rows, payoff)
        share = stages.fit_share().network if has_gaps(rows) else None
        starts = Starts.sample(rows, share, payoff.falls_back)
        task.require_coverage(starts.share.item(), lambda: describe_gaps(rows))

        fitted = stages.fit_return()
        shape = fitted.shape
        bounds = [
            return_bounds(backups, reward, settings.gamma, settings.horizon) for reward in backups.reward.T
        ]
        worst = [] if payoff.falls_back else [bounds[0][task.log.summary.is_cost]]
        atoms = few_returns(backups, settings) if shape.mean.is_separate else np.empty(0)
        units = Units(
            payoff.shift, payoff.scale, shape.spread.size.cpu().double().numpy(), np.array(worst), atoms
        )
        model = ReturnModel([shape.mean.network], [shape.network], shape.head, units)
        _require_possible_means(model, rows, bounds)
        for replicate in map(archive.unpack, stages.fit_replicates(shape)):
            model.means.append(Network.restore(replicate["mean"]))
            model.shapes.append(Network.restore(replicate["shape"]))
        found = evidence.gather(fitted, rows, bounds) if shape.mean.is_separate else []
        # Queries run on the CPU, and through the stored form they give the same figures ever after.
        fit = cls(settings, rows.coverage, model, share, starts, listed_rows(task.log, settings))
        return replace(
            cls.restore(fit.store(), settings),
            diagnostics=fitted.diagnostics | {"device": device.type},
            evidence=found,
        )

    def _prediction(self, outputs: Callable[[int], Outputs], share: Array, unknown: Array) -> Prediction:
        """`outputs` takes 0 for the job's own fit, or a replicate's number."""
        model, own = self.model, outputs(0)
        return Prediction(
            lambda weights: model.distribution(own, weights),
            share,
            unknown,
            joint_parameters=lambda: model.joint_parameters(own),
            replicates=lambda weights: (
                model.distribution(outputs(r), weights) for r in range(1, len(model.means))
            ),
        )

    def _at_start(self, states: Tensor) -> Tensor:
        return with_clock(states, None, self.settings.horizon)

    def predict(self, states: Array, actions: Array | None, policy: Callable[[], Policy]) -> Prediction:
        coverage, is_silent = self.coverage, np.zeros(len(states), bool)
        features = coverage.encode_states(states)
        if actions is None:
            wanted = policy().at_states(states)
            is_silent |= np.isnan(wanted.reshape(len(wanted), -1)).any(1)
            wanted = np.nan_to_num(wanted if wanted.ndim == 2 else policy().spread_out(wanted))
            choices = supported = coverage.choose(features, wanted, falls_back=False)
            if supported.leak.any() and not len(self.model.units.worst):
                choices = coverage.choose(features, wanted, falls_back=True)
        else:
            supported = coverage.force(features, actions)
            choices = supported._replace(probabilities=torch.ones_like(supported.probabilities))
        features = self._at_start(features)
        return self._prediction(
            lambda which: self.model.outputs(which, coverage.actions, features, choices),
            np.maximum(unsupported_share(self.share, coverage.actions, features, supported), is_silent),
            (supported.leak > 1 - 1e-6).numpy() | is_silent,
        )

    def initial(self) -> Prediction:
        starts, tensor = self.starts, self.coverage.tensor
        states, actions = self._at_start(tensor(starts.states)), tensor(starts.actions)[:, None]

        def pooled(which: int) -> Outputs:
            choices = Choices(actions, tensor(starts.weights[which])[:, None], torch.zeros(0))
            by_pair = self.model.outputs(which, self.coverage.actions, states, choices)
            return Outputs(*(part.transpose(0, 1) for part in vars(by_pair).values()))

        return self._prediction(pooled, starts.share, np.array([False]))

    def listed_pairs(self) -> tuple[Array, Array | None]:
        return self.listed["states"], self.listed["actions"]

    def cells_per_row(self, with_actions: bool, levels: int) -> int:
        is_continuous = len(self.coverage.action_scaler.centre) > 0
        choices = 1 if with_actions else NOISE_POINTS if is_continuous else self.coverage.actions.habit_width
        return choices * max(self.model.head.width // 3, len(self.model.units.atoms) * 4) * max(levels, 1)

    def store(self) -> Stored:
        return Stored.of(
            coverage=self.coverage.store(),
            model=self.model.store(),
            share=self.share.store() if self.share else {},
            starts=vars(self.starts),
            listed=self.listed,
        )

    @classmethod
    def restore(cls, stored: Stored, settings: JobSettings) -> Self:
        model, share = stored["model"], stored["share"]
        return cls(
            settings,
            Coverage.restore(stored["coverage"]),
            ReturnModel.restore(
                model, head_for(settings, len(model["units.scale"])), 1 + settings.replicates
            ),
            Network.restore(share) if share else None,
            Starts(**stored["starts"]),
            stored["listed"],
        )


def _require_possible_means(model: ReturnModel, rows: Rows, bounds: list[tuple[float, float]]) -> None:
    sample = rows.tensor(rows.task.log.sample_rows(2_048))
    choices = rows.choices(sample, rows.trainer.rng("check"), falls_back=True)
    outputs = model.outputs(0, rows.actions, with_clock(rows.states[sample], None, rows.horizon), choices)
    unrounded = replace(model, units=replace(model.units, atoms=np.empty(0)))
    for (low, high), unit, scale in zip(bounds, np.eye(len(bounds)), model.units.scale, strict=True):
        returns = unrounded.distribution(outputs, unit)
        means, slack = returns.mean(), OVERSHOOT * (high - low if np.isfinite(high - low) else 0) + 3 * scale
        is_impossible = (means < low - slack) | (means > high + slack)
        if not returns.variance().isfinite().all() or is_impossible.double().mean() > 0.01:
            raise diverged(
                f"its means reach {means.abs().max():.3g}, which the log's rewards cannot add up to"
            )
