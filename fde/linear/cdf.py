"""A CDF that is linear in features on the simplex (the paper's C.17.2): F(z | s, a) = φ(s, a) · H(z).

The Cramér fit of H is a least-squares regression at every z. That makes a process among the features,
as in a table, except that some of its probabilities are negative.
"""

import numpy as np
from scipy import optimize, sparse

from fde.arrays import Array
from fde.linear.gaussian import Design
from fde.tabular.process import ENDED, MOST_SWEEPS, Process
from fde.tabular.sweep import Routes, Sweep, projection

ATOMS, REWARD_NODES, REACH, TOLERANCE = 1_024, 64, 7, 1e-7


def fit_cdfs(design: Design, gamma: float, bounds: tuple[float, float]) -> tuple[Array, Array]:
    """`design` holds the features as they are. Returns atoms, and each feature's masses on them."""
    design.contraction()
    process = _process(design, gamma)
    reward = process.reward[:, 0]
    means, variances, _ = process.moments(reward)
    reach = REACH * np.sqrt(variances.max()) + 1e-9 * (np.abs(means).max() or 1)
    low, high = max(means.min() - reach, bounds[0]), min(means.max() + reach, bounds[1])
    atoms = np.linspace(low, max(high, low + 1e-9 * reach), ATOMS)
    sweep = Sweep(process, reward, Routes(process, reward, REWARD_NODES, REWARD_NODES), atoms, float)
    masses = projection(atoms, means).toarray().T
    for _ in range(MOST_SWEEPS):
        previous, masses = masses, sweep.to_states(masses)
        if np.abs(np.cumsum(masses - previous, axis=1)).max() < TOLERANCE:
            break
    return atoms, masses


def _process(design: Design, gamma: float) -> Process:
    count, goes_on = design.here.shape[1], design.discount > 0
    weighted = design.here.T * design.weight
    influence = np.linalg.pinv(weighted @ design.here, hermitian=True) @ weighted
    nodes = np.unique(design.reward)
    if len(nodes) > REWARD_NODES or len(nodes) == 1:
        nodes = np.linspace(nodes[0], nodes[-1] + (len(nodes) == 1), REWARD_NODES)
    # An ending is one more feature of the next state, which comes first so that its place is ENDED.
    ahead = np.column_stack([~goes_on, design.expected_ahead * goes_on[:, None]])
    shares = projection(nodes, design.reward).tocsr()
    flows = np.stack([influence @ (shares[[node]].toarray().T * ahead) for node in range(len(nodes))])
    node, feature, following = np.nonzero(flows)
    choice = sparse.eye_array(count, format="csr")
    return Process(
        choice, feature, flows[node, feature, following], nodes[node, None], following + ENDED, gamma, None
    )


def monotone(masses: Array) -> Array:
    """The nearest true distributions: a regression's CDF may dip, or leave [0, 1]."""
    cdfs = np.array([optimize.isotonic_regression(row).x for row in masses.cumsum(1)]).clip(0, 1)
    cdfs[:, -1] = 1
    return np.diff(cdfs, prepend=0)
