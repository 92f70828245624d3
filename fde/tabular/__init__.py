"""The tabular model. Every Bregman divergence is minimised by the plain mixture of a pair's
backups, so it needs no optimiser, and all principled methods give this same answer."""
