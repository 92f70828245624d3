"""What an estimator is given, and what it must give back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from fde.archive import Stored
from fde.arrays import Array
from fde.distributions.base import Distribution
from fde.errors import FdeError
from fde.logs.transitions import Transitions
from fde.policies.policy import Policy
from fde.specs.job import JobSettings
from fde.trust.resampling import Resampling

EVIDENCE_ROWS, LISTED_ROWS, LISTED_CELLS = 200_000, 1_000, 100_000
SHARE_LIMIT = 0.01
"""An unsupported share above this no longer describes the user's policy."""


class Checkpoints(Protocol):
    """Where a long fit keeps its state, so that another attempt can go on from there."""

    def load(self) -> bytes | None: ...

    def is_due(self) -> bool: ...

    def save(self, state: bytes) -> None: ...

    def replicates(self, count: int, fit: Callable[[int], bytes], state: Callable[[], bytes]) -> list[bytes]:
        """What `fit` gives for each number. Any process that has loaded `state` gives the same."""


@dataclass
class Task:
    log: Transitions
    policy: Policy
    settings: JobSettings
    progress: Callable[[float], None]
    checkpoints: Checkpoints | None = None
    encoder: bytes | None = None

    @cached_property
    def resampling(self) -> Resampling:
        return Resampling.of(self.log, self.settings)

    def row_factors(self) -> Iterator[Array]:
        """What each row's weight is multiplied by: in the job's own fit, then in each replicate."""
        yield np.ones(len(self.log))
        yield from (self.resampling.of_rows(replicate) for replicate in range(self.settings.replicates))

    def require_coverage(self, share: float, where: Callable[[], str]) -> None:
        if share > SHARE_LIMIT and self.settings.on_unsupported == "fail":
            raise FdeError(
                "insufficient_coverage",
                f"The log cannot speak for this policy: its unsupported share is {share:.1%}, and the "
                f"limit is {SHARE_LIMIT:.0%}. {where()} Log more of those choices, change the policy, "
                'or set on_unsupported to "behavior" or "worst_case" for a labelled hybrid.',
            )


@dataclass
class Evidence:
    """What a fit shows about itself, in the user's units. The arrays cover the log's first rows."""

    surprise: Array
    """Each row's backup less its pair's fitted mean."""
    state_value: Array
    chance: Array | None
    """The policy's probability of the logged action, and below the logged policy's own."""
    habit: Array | None
    spread: float
    standard_error: float
    memory: float
    """How many steps' variances add up to the return's."""
    bounds: tuple[float, float]
    held_out: dict[str, float] = field(default_factory=dict)


def left_out_measures(errors: Array) -> dict[str, float]:
    """`Evidence.held_out`, from each row's error under a fit that lacks that row."""
    if not len(errors):
        return {}
    return {"held_out_rows": len(errors), "held_out_bellman_error": float(np.sqrt(np.mean(errors**2)))}


def listed_rows(log: Transitions, settings: JobSettings) -> dict[str, Array]:
    """The pairs in the risk table of a model that has no list of its own."""
    first = log.start_rows(settings.start)[
        : int(np.clip(LISTED_CELLS // log.observations.shape[1], 1, LISTED_ROWS))
    ]
    return {"states": log.observations[first], "actions": log.actions[first]}


@dataclass
class Prediction:
    """The returns from a batch of states or pairs."""

    distribution: Callable[[Array], Distribution]
    """From the weights of the reward columns to the law of their sum."""
    share: Array
    unknown: Array
    """Where the log says nothing of even the first step, whatever on_unsupported is."""
    rows: Array | None = None
    replicates: Callable[[Array], Iterator[Distribution]] = lambda _: iter(())
    joint_parameters: Callable[[], list[dict[str, Any]]] | None = None

    def covariance(self, columns: int) -> Array:
        """From Var(X + Y) = Var X + Var Y + 2 Cov(X, Y)."""
        units = np.eye(columns)
        sums = np.stack([[self.distribution(a + b).variance().numpy() for b in units] for a in units])
        own = np.einsum("iin->in", sums) / 4
        return np.moveaxis(sums - own - own[:, None], -1, 0) / 2


class Fit(Protocol):
    settings: JobSettings
    """As they were used, with every default filled in."""
    diagnostics: dict[str, Any]
    evidence: list[Evidence]
    """One for each reward column, or none."""

    @classmethod
    def fit(cls, task: Task) -> Self: ...

    def predict(self, states: Array, actions: Array | None, policy: Callable[[], Policy]) -> Prediction:
        """Without actions, the policy chooses."""

    def initial(self) -> Prediction: ...

    def listed_pairs(self) -> tuple[Array, Array | None]:
        """The states and actions of the risk table."""

    def cells_per_row(self, with_actions: bool, levels: int) -> int:
        """The size of the working arrays for one row of a query."""

    def store(self) -> Stored: ...

    @classmethod
    def restore(cls, stored: Stored, settings: JobSettings) -> Self: ...
