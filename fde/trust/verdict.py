"""The one verdict that the checks end in. docs/trust.md explains each."""

from collections.abc import Iterator
from typing import Any

from fde.fitting import SHARE_LIMIT, Task
from fde.methods import find_method
from fde.specs.trust import CrossCheck, Reason, Verdict

# These are shares of the return's own spread.
NOISY, UNSETTLED, UNSTEADY, DISAGREEING, FORETOLD = 0.2, 0.25, 0.25, 0.25, 0.08
PERSISTENT, SIGNIFICANT, SUGGESTIVE = 0.25, 4, 3
FEWEST_NETWORK_ROWS, FEWEST_SPREAD_ROWS, FEWEST_EFFECTIVE_EPISODES = 15_000, 8, 100
IMPOSSIBLE, NOMINAL, LEAST_CALIBRATION = 0.02, 0.9, 0.85


def _of_the_job(task: Task, found: dict[str, Any]) -> Iterator[Reason]:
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
    is_direct = task.settings.model.kind == "neural" and found.get("mean_from") != "simulator"
    if is_direct and (rows := task.log.summary.transitions) < FEWEST_NETWORK_ROWS:
        yield Reason(
            check="small_log",
            detail=f"On {rows:,} rows, and with no simulator to lean on, a network must smooth heavily. "
            "That can shift the mean by most of the return's spread, and intervals do not show it.",
            advice=f"Log at least {FEWEST_NETWORK_ROWS:,} rows, or compare with a linear model or a table.",
        )
    if found.get("last_change", 0) > UNSETTLED or found.get("training_share", 1) < 0.5:
        yield Reason(
            check="convergence",
            detail="Training stopped before the fit had settled.",
            advice="Raise model.steps, or leave it out.",
        )


def _of_a_reward(found: dict[str, Any]) -> Iterator[Reason]:
    spread = found["return_spread"]
    if found["standard_error"] > NOISY * spread:
        yield Reason(
            check="data",
            detail=f"Few rows speak for this policy: chance alone moves the mean by about "
            f"{found['standard_error']:.3g}, against a spread of {spread:.3g}.",
            advice="Log more of the policy's choices, and decide on the intervals that replicates give.",
        )
    if found.get("spread_rows", FEWEST_SPREAD_ROWS) < FEWEST_SPREAD_ROWS:
        yield Reason(
            check="tail",
            detail=f"The spread rests on about {found['spread_rows']:.0f} unusual rows. Another log could "
            "give quite another tail, and intervals understate that.",
            advice="Check that those rows are no errors, and log more before you decide on CVaR.",
        )
    chance = (NOMINAL * (1 - NOMINAL) / found.get("held_out_rows", 1)) ** 0.5
    if found.get("held_out_calibration", 1) < min(LEAST_CALIBRATION, NOMINAL - SUGGESTIVE * chance):
        yield Reason(
            check="calibration",
            detail=f"On held-out episodes, ranges that should hold {NOMINAL:.0%} of the outcomes held "
            f"{found['held_out_calibration']:.0%}.",
            advice="Log more rows, or leave out state columns that do not matter.",
        )
    if found.get("held_out_shift", 0) > UNSTEADY * spread:
        yield Reason(
            check="stability",
            detail=f"Adding the {found['held_out_rows']:,} held-out rows moved their means by "
            f"{found['held_out_shift']:.3g}, against a spread of {spread:.3g}.",
            advice="Log more rows, and decide on the intervals that replicates give.",
        )
    persists = found.get("persistence_z", 0) > SIGNIFICANT and found["persistence"] > PERSISTENT
    if persists or (found.get("foresight_z", 0) > SUGGESTIVE and found["foresight"] > FORETOLD):
        yield Reason(
            check="markov",
            detail="An episode's past foretells what the fit finds surprising, so the state or the model "
            "misses something that matters.",
            advice="Add the columns that carry over from step to step, such as history or traits.",
        )
    if found.get("impossible_share", 0) > IMPOSSIBLE:
        yield Reason(
            check="bounds",
            detail=f"{found['impossible_share']:.0%} of the distribution lies where the log's rewards "
            f"cannot lead.",
            advice="Do not rely on the far tail. Try more model.components, or more data.",
        )


def _of_cross_checks(checks: list[CrossCheck], mean: float, spread: float) -> Iterator[Reason]:
    for check in checks:
        allowed = max(SIGNIFICANT * check.standard_error, DISAGREEING * spread)
        if check.effective_sample_size >= FEWEST_EFFECTIVE_EPISODES and abs(check.mean - mean) > allowed:
            yield Reason(
                check=check.estimator,
                detail=f"The {check.estimator.replace('_', ' ')} mean is {check.mean:.4g} ± "
                f"{check.standard_error:.2g}, and the model's {mean:.4g}.",
                advice="Look for a missing state column, or for wrong propensities.",
            )


def judge(task: Task, diagnostics: dict[str, Any], checks: list[CrossCheck], mean: float | None) -> Verdict:
    reasons, components = list(_of_the_job(task, diagnostics)), diagnostics.get("components", {})
    if "return_spread" in diagnostics:
        reasons += _of_a_reward(diagnostics)
        reasons += _of_cross_checks(checks, mean or 0, diagnostics["return_spread"])
    for name, found in components.items():
        reasons += (r.model_copy(update={"detail": f"{name}: {r.detail}"}) for r in _of_a_reward(found))
    if reasons:
        return Verdict(level="doubtful", summary="Do not decide on this answer alone.", reasons=reasons)
    summary = "No check found a problem. None can see hidden confounding, or a changed world."
    if not (components or "return_spread" in diagnostics):
        summary = "Only coverage and convergence were checked. Ask for replicates to see the sampling error."
    return Verdict(level="sound", summary=summary, reasons=[])
