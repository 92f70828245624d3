"""The policy, run in the simulator from the log's states."""

import numpy as np
import torch
from torch import Tensor

from fde.arrays import Array
from fde.neural.actions import ContinuousActions, draw_places
from fde.neural.logged import LoggedRows
from fde.neural.rows import RUN_LENGTH, Rows
from fde.neural.simulation.simulator import Outcome, Simulator

# The chance of starting again from a logged state, and of trying another action than the policy's
# there and later. Queries ask about those pairs too.
RESTART, FIRST_TRY, LATER_TRY = 0.06, 0.5, 0.12


class SimulatedRows(Rows):
    def __init__(
        self, logged: LoggedRows, features: Tensor, taken: Tensor, outcome: Outcome, trace: Tensor
    ) -> None:
        task, coverage, count = logged.task, logged.coverage, len(taken)
        wanted = task.policy.at_states(outcome.states)
        # The policy is only ever asked about next states.
        states, wanted = torch.cat([features, outcome.features]), np.concatenate([wanted, wanted])
        super().__init__(task, logged.trainer, coverage, states, wanted)
        self.is_known[count:] = coverage.territory.holds(outcome.features)
        self.taken, self.reward, self.discount, self.trace = taken, outcome.reward, outcome.discount, trace
        self.following = torch.arange(count, 2 * count, device=taken.device)
        self.weight, self.leads_nowhere = torch.ones_like(trace), torch.zeros_like(trace, dtype=torch.bool)


def replay(simulator: Simulator, rng: np.random.Generator) -> SimulatedRows:
    """The log's own states and actions, with what the simulator makes of them."""
    logged = simulator.rows
    states, features = logged.task.log.observations[: len(logged)], logged.states[: len(logged)]
    outcome = simulator.step(states, features, logged.taken, rng)
    return SimulatedRows(logged, features, logged.taken, outcome, torch.zeros_like(logged.trace))


def run_policy(simulator: Simulator, chains: int) -> SimulatedRows:
    logged = simulator.rows
    log, rng = logged.task.log, logged.trainer.rng("episodes")
    states, is_fresh, steps = np.zeros((chains, log.observations.shape[1])), np.ones(chains, bool), []
    for _ in range(RUN_LENGTH):
        states = np.where(is_fresh[:, None], log.observations[rng.integers(len(log), size=chains)], states)
        features = logged.coverage.encode_states(states)
        tries = logged.tensor(rng.random(chains) < np.where(is_fresh, FIRST_TRY, LATER_TRY))
        actions, is_own = _act(logged, states, features, tries, rng)
        outcome = simulator.step(states, features, actions, rng)
        follows = is_own & logged.tensor(~is_fresh)
        steps.append((features, actions, follows, torch.from_numpy(outcome.states), *outcome[1:]))
        survival = outcome.discount.cpu().numpy() / logged.task.settings.gamma
        states, is_fresh = outcome.states, rng.random(chains) >= (1 - RESTART) * survival
    features, actions, follows, following, *rest = (
        torch.stack(part, 1).flatten(0, 1) for part in zip(*steps, strict=True)
    )
    outcome = Outcome(following.numpy(), *rest)
    return SimulatedRows(logged, features, actions, outcome, follows.roll(-1).float())


def _act(
    logged: LoggedRows, states: Array, features: Tensor, tries: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Also says where the action is the policy's own."""
    coverage, policy, space = logged.coverage, logged.task.policy, logged.actions
    wanted, habits = policy.at_states(states), coverage.habits(features)
    if not logged.task.log.is_discrete:
        wanted = policy.draw(wanted, rng.standard_normal(wanted.shape))
    is_known = coverage.territory.holds(features)
    choices = space.choose(habits, coverage.encode_actions(wanted), is_known, falls_back=True)
    if isinstance(space, ContinuousActions):
        centre, spread = space.gaussian(habits)
        usual = (centre + spread * logged.tensor(rng.standard_normal(centre.shape))).clamp(*space.bounds)
        actions = torch.where(tries[:, None], usual, space.listed(choices)[:, 0])
    else:
        chances = torch.where(tries[:, None], habits.softmax(1).sqrt(), choices.probabilities)
        actions = draw_places(chances, logged.tensor(rng.random(len(states))))
    return actions, ~tries & (choices.leak == 0)
