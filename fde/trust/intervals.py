import numpy as np
from scipy.special import stdtrit

from fde.arrays import Array


def interval(estimate: Array, replicates: Array, units: int, confidence: float) -> Array:
    """Student's interval around the estimate, with the replicates on the first axis. Shape (..., 2).

    Percentiles of a few replicates would be far too narrow.
    """
    # The Bayesian bootstrap's variance falls short of the unbiased one by this factor.
    error = replicates.std(0, ddof=1) * np.sqrt((units + 1) / (units - 1))
    reach = stdtrit(min(len(replicates), units) - 1, (1 + confidence) / 2) * error
    return np.stack([estimate - reach, estimate + reach], -1)
