"""A fitted linear model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from fde.archive import Stored
from fde.arrays import Array, thinned
from fde.backup import Backups, return_bounds, similar_rows, split_rows
from fde.distributions.atoms import Atoms
from fde.distributions.base import Distribution
from fde.distributions.gaussian_mixture import GaussianMixture
from fde.fitting import Evidence, Prediction, Task, listed_rows
from fde.linear import cdf, evidence, gaussian
from fde.linear.basis import Basis, Span
from fde.logs.transitions import NEXT_UNKNOWN
from fde.methods import divergence
from fde.policies.binding import refuse
from fde.policies.policy import NOISE_POINTS, Policy
from fde.specs.job import JobSettings

MOST_STARTS = 4_096


@dataclass
class Options:
    """For each of n states, the features of k actions, how likely each is, and the unsupported rest."""

    features: Array
    chances: Array
    leak: Array


@dataclass
class LinearFit:
    settings: JobSettings
    basis: Basis
    span: Span
    parameters: dict[str, Array]
    """Each has a first axis of fits: the job's own, then its replicates."""
    starts: dict[str, Array]
    listed: dict[str, Array]
    diagnostics: dict[str, Any] = field(default_factory=dict)
    evidence: list[Evidence] = field(default_factory=list)

    @classmethod
    def fit(cls, task: Task) -> Self:
        log, settings = task.log, task.settings
        basis = Basis.fit(settings.model, log)
        here = basis(log.observations[: len(log)], log.actions)
        backups = Backups.from_log(log, settings.gamma, similar_rows(log, here))
        fit = cls(settings, basis, Span.of(here, backups.weight), {}, {}, listed_rows(log, settings))

        def options(observations: Array) -> Options:
            wanted = task.policy.at_observations(log, observations)
            if np.isnan(wanted).any():
                raise refuse(
                    "The policy has no row for some of the log's states. A linear model needs them all."
                )
            return fit._options(log.observations[observations], wanted, task.policy)

        ahead = options(backups.next_index.clip(0))
        leak = np.average(
            backups.discount * np.maximum(ahead.leak, backups.next_index == NEXT_UNKNOWN),
            weights=backups.weight,
        )
        later_share = leak / (1 - np.average(backups.discount, weights=backups.weight) + leak)
        first = log.start_rows(settings.start)
        first, weights = thinned(first, log.weights_of(first), MOST_STARTS)
        start = options(first)
        share = 1 - (1 - weights @ start.leak) * (1 - later_share)
        task.require_coverage(share, lambda: "Its actions have features unlike any that the log holds.")

        design = gaussian.Design(
            here, ahead.features, ahead.chances, backups.reward[:, 0], backups.discount, backups.weight
        )
        resampled = list(task.row_factors())
        fits = [fit._solve(replace(design, weight=design.weight * factor), backups) for factor in resampled]
        fit.parameters = {name: np.array([each[name] for each in fits]) for name in fits[0]}
        chances = np.array([(weights * factor[first])[:, None] * start.chances for factor in resampled])
        fit.starts = {
            "features": start.features.reshape(1, -1, here.shape[1]),
            "chances": (chances / chances.sum((1, 2), keepdims=True)).reshape(len(fits), 1, -1),
            "shares": np.array([share, later_share]),
        }
        fit.diagnostics = {"features": here.shape[1], "rank": len(fit.span.spreads)}
        whitened = replace(design, here=fit.span.whiten(design.here), ahead=fit.span.whiten(design.ahead))
        typical = fit.span.whiten(fit.starts["chances"][0, 0] @ fit.starts["features"][0])
        variances = fit._law(0, start.features, start.chances, 1).variance().numpy()
        fit.evidence = [
            evidence.gather(task, whitened, backups, typical, float(np.sqrt(weights @ variances)))
        ]
        return fit

    def _options(self, states: Array, wanted: Array, policy: Policy) -> Options:
        if self.basis.actions:
            actions, chances = (
                np.broadcast_to(np.arange(self.basis.actions), wanted[:, :-1].shape),
                wanted[:, :-1],
            )
        else:
            actions = policy.spread_out(wanted)
            chances = np.full(actions.shape[:2], 1 / actions.shape[1])
        return self._weigh(states, actions, chances)

    def _weigh(self, states: Array, actions: Array, chances: Array) -> Options:
        features = np.stack([self.basis(states, actions[:, place]) for place in range(actions.shape[1])], 1)
        leak = (1 - (chances * self.span.holds(features)).sum(1)).round(12)
        return Options(features, (chances + 1e-300) / (chances + 1e-300).sum(1, keepdims=True), leak)

    def _solve(self, design: gaussian.Design, backups: Backups) -> dict[str, Any]:
        settings = self.settings
        if settings.model.family == "cdf":
            bounds = return_bounds(backups, design.reward, settings.gamma, None)
            return dict(zip(("atoms", "masses"), cdf.fit_cdfs(design, settings.gamma, bounds), strict=True))
        design = replace(design, here=self.span.whiten(design.here), ahead=self.span.whiten(design.ahead))
        design, loss = design[design.weight > 0], divergence(settings.method, 1)
        if settings.split:
            parts = split_rows(len(design.here), settings.split, settings.seed)
            weights, std = gaussian.fit_split(design, loss, parts, settings.model.std)
        else:
            weights, std = gaussian.fit_fixed_point(design, loss, settings.model.std)
        return {"weights": weights, "std": std}

    def _law(self, which: int, features: Array, chances: Array, factor: float) -> Distribution:
        own = {name: values[which] for name, values in self.parameters.items()}
        if "atoms" in own:
            masses = torch.tensor(cdf.monotone(np.einsum("nk,nkf->nf", chances, features) @ own["masses"]))
            return Atoms(masses, torch.tensor(factor * own["atoms"]).expand_as(masses))
        means = torch.tensor(factor * self.span.whiten(features) @ own["weights"])
        return GaussianMixture(torch.tensor(chances), means, torch.full_like(means, abs(factor) * own["std"]))

    def _prediction(
        self, features: Array, chances: Callable[[int], Array], share: Array, unknown: Array
    ) -> Prediction:
        replicates = range(1, self.settings.replicates + 1)
        return Prediction(
            lambda weights: self._law(0, features, chances(0), weights[0]),
            share,
            unknown,
            replicates=lambda weights: (self._law(r, features, chances(r), weights[0]) for r in replicates),
        )

    def predict(self, states: Array, actions: Array | None, policy: Callable[[], Policy]) -> Prediction:
        if actions is None:
            options = self._options(states, np.nan_to_num(policy().at_states(states)), policy())
        else:
            is_logged = actions < self.basis.actions if self.basis.actions else np.ones(len(states))
            options = self._weigh(states, actions[:, None], 1.0 * is_logged[:, None])
        share = 1 - (1 - options.leak) * (1 - self.starts["shares"][1])
        return self._prediction(options.features, lambda _: options.chances, share, options.leak == 1)

    def initial(self) -> Prediction:
        starts = self.starts
        return self._prediction(
            starts["features"], starts["chances"].__getitem__, starts["shares"][:1], np.array([False])
        )

    def listed_pairs(self) -> tuple[Array, Array | None]:
        return self.listed["states"], self.listed["actions"]

    def cells_per_row(self, with_actions: bool, levels: int) -> int:
        choices = 1 if with_actions else self.basis.actions or NOISE_POINTS
        return choices * (len(self.span.directions) + levels) + cdf.ATOMS * ("atoms" in self.parameters)

    def store(self) -> Stored:
        return Stored.of(
            basis=self.basis.store(),
            span=vars(self.span),
            parameters=self.parameters,
            starts=self.starts,
            listed=self.listed,
        )

    @classmethod
    def restore(cls, stored: Stored, settings: JobSettings) -> Self:
        basis, span = Basis.restore(stored["basis"], settings.model), Span(**stored["span"])
        return cls(settings, basis, span, stored["parameters"], stored["starts"], stored["listed"])
