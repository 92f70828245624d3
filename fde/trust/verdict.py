"""Checks that need no truth, and the one verdict that they end in. docs/trust.md explains each."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from fde.distributions.base import Distribution
from fde.fitting import SHARE_LIMIT, Evidence, Task
from fde.logs.transitions import TERMINAL
from fde.methods import find_method
from fde.specs.trust import CrossCheck, Reason, Verdict

# These four are shares of the return's own spread.
NOISY, UNSETTLED, DISAGREEING, BEYOND = 0.15, 0.25, 0.25, 0.25
LAGS, PERSISTENT, SIGNIFICANT = 8, 0.25, 4
FEWEST_NETWORK_ROWS = 5_000
IMPOSSIBLE, FEWEST_EFFECTIVE_EPISODES = 0.02, 100


def measure(task: Task, evidence: Evidence, initial: Distribution) -> dict[str, float]:
    # A certain return would otherwise be judged by its rounding errors.
    spread = float(max(evidence.spread, 1e-9 * np.abs(evidence.state_value).max(), 1e-100))
    surprise, log = evidence.surprise / spread, task.log
    # With Markov states, one step's surprise says nothing of the next one's.
    is_linked = log.next_index[: len(surprise)] == np.arange(1, len(surprise) + 1)
    stretch, earlier = np.cumsum(np.append(True, ~is_linked[:-1])), np.zeros(len(surprise))
    for lag in range(1, min(LAGS + 1, len(surprise))):
        earlier[lag:] += task.settings.gamma**lag * surprise[:-lag] * (stretch[lag:] == stretch[:-lag])
    products = 2 * surprise * earlier
    low, high = evidence.bounds
    below, within = initial.cdf(
        torch.tensor([low - BEYOND * spread, high + BEYOND * spread], dtype=torch.float64).nan_to_num()
    )[0].tolist()
    return {
        "return_spread": spread,
        "standard_error": evidence.standard_error,
        "bellman_error": spread
        * float(np.sqrt(np.mean(surprise[log.next_index[: len(surprise)] >= TERMINAL] ** 2))),
        "persistence": float(products.mean() * evidence.memory),
        "persistence_z": float(products.sum() / (np.linalg.norm(products) or 1)),
        "impossible_share": max(0, below + 1 - within)
        if evidence.spread > 1e-6 * abs(initial.mean().item())
        else 0,
    }


def _reasons(
    task: Task, found: dict[str, Any], checks: list[CrossCheck], mean: float | None
) -> Iterator[Reason]:
    spread = found.get("return_spread", 0)
    if found["unsupported_share"] > SHARE_LIMIT:
        yield Reason(
            check="coverage",
            detail=f"This is a hybrid: {found['unsupported_share']:.0%} of it comes from on_unsupported, "
            f"not from the policy.",
            advice="Log the choices that are missing, or keep the policy nearer the logged one.",
        )
    if not find_method(task.settings.method.name).principled or task.settings.split:
        yield Reason(
            check="method",
            detail="Baselines and split data are there for comparison, and can be far off.",
            advice="Decide on the default method.",
        )
    if found.get("standard_error", 0) > NOISY * spread:
        yield Reason(
            check="data",
            detail=f"Few rows speak for this policy: chance alone moves the mean by about "
            f"{found['standard_error']:.3g}, against a spread of {spread:.3g}.",
            advice="Log more of the policy's choices, and decide on the intervals that replicates give.",
        )
    if task.settings.model.kind == "neural" and (rows := task.log.summary.transitions) < FEWEST_NETWORK_ROWS:
        yield Reason(
            check="small_log",
            detail=f"On {rows:,} rows a network must smooth heavily. That can shift the mean by most of "
            "the return's spread, and intervals do not show it.",
            advice=f"Log at least {FEWEST_NETWORK_ROWS:,} rows, or compare with a linear model or a table.",
        )
    if found.get("last_change", 0) > UNSETTLED or found.get("training_share", 1) < 0.5:
        yield Reason(
            check="convergence",
            detail="Training stopped before the fit had settled.",
            advice="Raise model.steps, or leave it out.",
        )
    if found.get("persistence_z", 0) > SIGNIFICANT and found["persistence"] > PERSISTENT:
        yield Reason(
            check="markov",
            detail="Surprises persist along episodes, so the state misses something that matters. The "
            "true spread is likely wider.",
            advice="Add the columns that carry over from step to step, such as history or traits.",
        )
    if found.get("impossible_share", 0) > IMPOSSIBLE:
        yield Reason(
            check="bounds",
            detail=f"{found['impossible_share']:.0%} of the distribution lies where the log's rewards "
            f"cannot lead.",
            advice="Do not rely on the far tail. Try more model.components, or more data.",
        )
    for check in checks:
        gap = abs(check.mean - (mean or 0))
        if check.effective_sample_size >= FEWEST_EFFECTIVE_EPISODES and gap > max(
            SIGNIFICANT * check.standard_error, DISAGREEING * spread
        ):
            yield Reason(
                check=check.estimator,
                detail=f"The {check.estimator.replace('_', ' ')} mean is {check.mean:.4g} ± "
                f"{check.standard_error:.2g}, and the model's {mean:.4g}.",
                advice="Look for a missing state column, or for wrong propensities.",
            )


def judge(task: Task, diagnostics: dict[str, Any], checks: list[CrossCheck], mean: float | None) -> Verdict:
    if reasons := list(_reasons(task, diagnostics, checks, mean)):
        return Verdict(level="doubtful", summary="Do not decide on this answer alone.", reasons=reasons)
    if "standard_error" not in diagnostics:
        summary = "Only coverage and convergence were checked. Ask for replicates to see the sampling error."
        return Verdict(level="sound", summary=summary, reasons=[])
    return Verdict(
        level="sound",
        summary="No check found a problem. None can see hidden confounding, or a changed world.",
        reasons=[],
    )
