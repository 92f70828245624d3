"""Settles `auto`, and refuses jobs that cannot work. It is light enough to run when a job is submitted."""

import math

from fde.errors import FdeError
from fde.limits import require_within
from fde.methods import MethodInfo, find_method
from fde.specs.dataset import DatasetSummary
from fde.specs.job import JobSettings, Model

# The rows that a state needs, on average, before a table is the better model.
ROWS_PER_COUNTED_STATE, ROWS_PER_MEASURED_STATE = 10, 100
FEW_STATES = 100
GAUSSIANS, QUANTILES = 6, 32
MOST_RETURN_COLUMNS = 16
SIMULATED_ROWS, MOST_SIMULATED_ROWS, MOST_SIMULATED_COLUMNS = 30_000, 200_000, 32


def _refuse(detail: str) -> FdeError:
    return FdeError("invalid_job", detail)


def plan(
    settings: JobSettings, summary: DatasetSummary, policy_kind: str, has_encoder: bool = False
) -> JobSettings:
    if settings.gamma == 1 and settings.horizon is None and not summary.terminations:
        raise FdeError(
            "endless_episodes",
            "No episode in this log ends, so with gamma 1 the return has no limit. "
            "Lower gamma, or set a horizon.",
        )
    info, kind = find_method(settings.method.name), settings.model.kind
    splits = _splits(settings, summary.transitions) if settings.split or info.name == "fle" else False
    if kind == "auto":
        is_table = (
            "tabular" in info.models and not (splits or has_encoder) and _suits_a_table(summary, policy_kind)
        )
        kind = "tabular" if is_table else "neural"
    if kind not in info.models:
        reason = (
            "a table is solved exactly, as only a Bregman divergence would"
            if kind == "tabular"
            else "it needs a network's quantile head"
        )
        raise _refuse(
            f"{info.name} does not go with the {kind} model: {reason}. Use {' or '.join(info.models)}."
        )
    columns = len(summary.reward_names)
    require_within(columns, MOST_RETURN_COLUMNS, "reward columns")
    if (shape := "vector" if columns > 1 else "scalar") not in info.returns:
        raise _refuse(
            f"{info.name} is only for {info.returns[0]} returns, and this log's are {shape}. Use energy."
        )
    model = settings.model.model_copy(update={"kind": kind})
    if kind == "tabular" and summary.action_space.type == "continuous":
        raise _refuse("A table needs discrete actions, and this log's are continuous.")
    if kind == "tabular" and splits:
        raise _refuse("A table is solved at once, with no iterations to split the rows among.")
    if has_encoder and kind != "neural":
        raise _refuse("An encoder goes only with the neural model.")
    if splits and settings.replicates:
        raise _refuse(
            "Replicates need every iteration to see all the rows, so they do not go with split data."
        )
    if kind == "linear":
        model = _linear(model, settings, columns)
        info = find_method("cramer") if model.family == "cdf" else info
    if kind == "neural":
        model = _simulating(_neural(model, info, bool(splits)), summary, policy_kind, has_encoder)
    return settings.model_copy(
        update={"model": model, "method": info.settle(settings.method), "split": splits}
    )


def _splits(settings: JobSettings, rows: int) -> int:
    """The paper's E.1.2: T = log_{1/γ} N / 4C. Its C is 10 at γ = 0.99; here it grows with the horizon."""
    gamma, splits = settings.gamma, int(settings.split)
    if isinstance(settings.split, bool):
        if gamma == 1:
            raise _refuse("The rule for the number of splits needs gamma below 1. Give split as a number.")
        divisor = max(1, 0.1 / (1 - gamma))
        splits = max(1, round(math.log(rows) / -math.log(gamma) / (4 * divisor))) if gamma else 1
    if splits > rows:
        raise _refuse(f"{rows:,} transitions cannot be split into {splits:,} parts.")
    return splits


def _linear(model: Model, settings: JobSettings, columns: int) -> Model:
    if columns > 1 or settings.horizon or settings.on_unsupported != "fail":
        raise _refuse(
            "A linear model has no vector returns, horizon or on_unsupported. Use the neural model."
        )
    family = model.family or ("cdf" if model.features == "simplex" else "gaussian")
    features = model.features or ("simplex" if family == "cdf" else "affine")
    if family == "cdf" and (features != "simplex" or model.std or settings.split):
        raise _refuse("A linear CDF takes simplex features, and neither std nor split.")
    if family == "cdf" and (settings.method.name not in ("auto", "cramer") or settings.method.model_extra):
        raise _refuse("A linear CDF has no density, and is fitted by cramer only.")
    if model.degree and features != "polynomial":
        raise _refuse("degree is for polynomial features only.")
    degree = model.degree or (2 if features == "polynomial" else None)
    return model.model_copy(update={"family": family, "features": features, "degree": degree})


def _neural(model: Model, info: MethodInfo, is_split: bool) -> Model:
    mean = model.mean or ("separate" if info.principled and not is_split else "joint")
    if mean == "separate" and (is_split or info.family != "gaussian_mixture"):
        raise _refuse("Split data and quantile heads fit the mean with the rest. Set model.mean to joint.")
    components = model.components or (GAUSSIANS if info.family == "gaussian_mixture" else QUANTILES)
    return model.model_copy(update={"mean": mean, "components": components})


def _simulating(model: Model, summary: DatasetSummary, policy_kind: str, has_encoder: bool) -> Model:
    is_possible = (
        model.mean == "separate"
        and policy_kind not in ("tabular", "columns", "behavior")
        and not has_encoder
        and len(summary.state_space.columns) <= MOST_SIMULATED_COLUMNS
        and summary.transitions <= MOST_SIMULATED_ROWS
    )
    if model.simulate and not is_possible:
        raise _refuse(
            f"simulate needs a policy that can act in any state, a separate mean, no encoder, and at "
            f"most {MOST_SIMULATED_COLUMNS} state columns and {MOST_SIMULATED_ROWS:,} transitions."
        )
    by_default = is_possible and summary.transitions <= SIMULATED_ROWS
    return model.model_copy(update={"simulate": by_default if model.simulate is None else model.simulate})


def _suits_a_table(summary: DatasetSummary, policy_kind: str) -> bool:
    columns, states = summary.state_space.columns, summary.distinct_states
    if summary.action_space.type == "continuous" or states is None:
        return False
    if any(column.kind == "number" for column in columns):
        return states * ROWS_PER_MEASURED_STATE <= summary.rows
    if len(columns) == 1 and (columns[0].kind == "label" or 2 * states <= summary.rows):
        # These may be mere names, between which a network would interpolate nonsense.
        return True
    return policy_kind == "tabular" or states <= max(FEW_STATES, summary.rows / ROWS_PER_COUNTED_STATE)
