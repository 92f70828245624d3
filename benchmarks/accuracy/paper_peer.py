"""The paper's own recipe (E.2), apart from the product: 10 Gaussians, the energy loss, Adam, batches of
32, one sampled next action, and a target copied every 1,000 of 50,000 steps.

The paper's layers start from 512 image features, so two of 128 stand in for them here. States and
returns are standardised, which only helps it.
"""

import copy

import numpy as np
import torch

from benchmarks.accuracy.scoring import LEVELS, TAIL
from benchmarks.accuracy.simulation import Array, Problem, collect_log, truth
from fde.distributions.gaussian_mixture import GaussianMixture
from fde.divergences.energy import energy

STEPS, TARGET_STEPS, BATCH, COMPONENTS, RATE = 50_000, 1_000, 32, 10, 2.5e-4


def fit(problem: Problem, seed: int) -> dict[str, Array]:
    torch.manual_seed(seed)
    rng, log, pairs = np.random.default_rng(seed), collect_log(problem, seed), truth(problem)
    centre, spread, unit = log["observations"].mean(0), log["observations"].std(0), pairs["returns"].std()

    def inputs(states: Array, actions: Array) -> torch.Tensor:
        encoded = actions if problem.target.clip else np.eye(len(problem.target.bias))[actions]
        return torch.tensor(np.c_[(states - centre) / spread, encoded], dtype=torch.float32)

    def mixture(outputs: torch.Tensor) -> GaussianMixture:
        logits, means, stds = outputs.chunk(3, 1)
        return GaussianMixture(logits.softmax(1), means, torch.nn.functional.softplus(stds))

    here, layer, bend = inputs(log["observations"], log["actions"]), torch.nn.Linear, torch.nn.ReLU
    network = torch.nn.Sequential(
        layer(here.shape[1], 128), bend(), layer(128, 128), bend(), layer(128, 3 * COMPONENTS)
    )
    optimiser, loss = torch.optim.Adam(network.parameters(), RATE, fused=True), energy(1)
    for _ in range(STEPS // TARGET_STEPS):
        rows, target = (
            rng.integers(len(here), size=TARGET_STEPS * BATCH),
            copy.deepcopy(network).requires_grad_(False),
        )
        following = log["next_observations"][rows]
        reward, discount = (
            torch.tensor(x[rows, None]).float()
            for x in (log["rewards"] / unit, problem.gamma * ~log["terminals"])
        )
        backups = mixture(target(inputs(following, problem.target.act(following, rng)))).push_forward(
            reward, discount
        )
        for start in range(0, len(rows), BATCH):
            optimiser.zero_grad()
            part = slice(start, start + BATCH)
            loss(mixture(network(here[rows[part]])), backups[part], rng).mean().backward()
            optimiser.step()

    with torch.no_grad():
        law, tail = (
            mixture(network(inputs(pairs["states"], pairs["actions"])).double()),
            torch.tensor([TAIL]).double(),
        )
        found = {
            "w1": law.quantile(torch.tensor(LEVELS)),
            "mean": law.mean(),
            "q05": law.quantile(tail)[:, 0],
            "cvar05": law.cvar(tail)[:, 0],
        }
    return {name: unit * values.numpy() for name, values in found.items()}
