from numpy.random import Generator
from torch import Tensor

from fde.distributions.atoms import Atoms
from fde.divergences import Divergence


def pinball() -> Divergence:
    """Quantile regression (Dabney et al., 2018). An atom's level is the middle of its own mass."""

    def loss(model: Atoms, backup: Atoms, rng: Generator) -> Tensor:
        levels = (model.weights.cumsum(1) - model.weights / 2)[:, :, None]
        gaps = backup.means[:, None] - model.means[:, :, None]
        return (gaps * (levels - (gaps < 0).to(gaps)) * backup.weights[:, None]).sum(2).mean(1)

    return loss
