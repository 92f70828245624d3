"""Models that are linear in given features: a Gaussian's mean, or the whole CDF."""
