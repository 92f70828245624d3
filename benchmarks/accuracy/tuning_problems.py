"""The half of the suite on which defaults may be tuned."""

import numpy as np
from numpy.random import Generator

from benchmarks.accuracy import small_problems
from benchmarks.accuracy.simulation import Array, Controller, Problem

Step = tuple[Array, Array, Array]


def warehouse() -> Problem:
    """Stock against drifting demand; five order sizes."""

    def reset(count: int, rng: Generator) -> Array:
        return rng.uniform([0, 5], [60, 25], (count, 2))

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        stock, trend = np.minimum(states[:, 0] + 10 * actions, 100), states[:, 1]
        demand = rng.gamma(4, trend / 4)
        sold = np.minimum(stock, demand)
        profit = 5 * sold - 20 * actions - 8 * (actions > 0) - 0.3 * stock - 4 * (demand - sold)
        trend = np.clip(15 + 0.9 * (trend - 15) + rng.normal(0, 1.5, len(trend)), 2, None)
        return np.c_[stock - sold, trend], profit, np.zeros(len(stock), bool)

    sizes = 10.0 * np.arange(5)
    target = Controller(np.c_[-sizes, 1.5 * sizes], 12 * sizes - sizes**2 / 2, 0.1)
    behavior = Controller(target.weights, 5 * sizes - sizes**2 / 2, 0.4)
    return Problem("warehouse", 0.95, 20_000, 100, reset, step, target, behavior)


def regulator() -> Problem:
    """A noisy linear system with two controls, and quadratic costs in the millions."""
    drift = np.array([[1, 0.2, 0, 0], [-0.1, 0.9, 0.1, 0], [0, 0, 1, 0.2], [0.1, 0, -0.2, 0.9]])
    gain = np.array([[0, 0], [0.3, 0], [0, 0], [0, 0.3]])

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        following = states @ drift.T + actions @ gain.T + rng.normal(0, 0.15, states.shape)
        cost = (states**2).sum(1) + 0.1 * (actions**2).sum(1)
        return following, -1e6 * cost, np.zeros(len(states), bool)

    weights = np.array([[-0.8, -1.0, 0, 0], [0, 0, -0.6, -1.0]])
    target = Controller(weights, [0, 0], 0.3, (-4, 4))
    behavior = Controller(0.7 * weights, [0, 0], 0.8, (-4, 4))
    return Problem(
        "regulator", 0.95, 50_000, 50, lambda n, rng: rng.normal(size=(n, 4)), step, target, behavior
    )


def cliff() -> Problem:
    """A windy walk beside a cliff: a rare fall costs many times an ordinary trip."""
    moves = np.array([[0.05, 0], [0, 0.05], [0, -0.05], [-0.05, 0]])

    def reset(count: int, rng: Generator) -> Array:
        return rng.uniform([0, 0.1], [0.3, 0.5], (count, 2))

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        following = states + moves[actions] + rng.normal(0, 0.035, states.shape)
        fell = following[:, 1] < 0
        return following, np.where(fell, -200.0, -1.0), fell | (following[:, 0] > 1.5)

    target = Controller([[0, 0], [0, -1], [0, 1], [0, 0]], [0, 0.1, -0.6, -1], 0.15)
    return Problem("cliff", 0.98, 30_000, 150, reset, step, target, target.with_randomness(0.45))


def adverts() -> Problem:
    """A short log whose rewards are tiny and mostly noise."""

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        shown = actions - 0.5
        following = 0.7 * states + np.outer(shown, [0.5, -0.3, 0]) + rng.normal(0, 0.6, states.shape)
        signal = np.tanh(states[:, 0]) + shown * states[:, 1] + 0.3 * states[:, 2]
        return following, 1e-4 * (signal + rng.normal(size=len(states))), np.zeros(len(states), bool)

    target = Controller([[0, 0, 0], [0, 1, 0]], [0, 0.3], 0.1)
    behavior = target.with_randomness(0.8)
    return Problem("adverts", 0.9, 2_000, 40, lambda n, rng: rng.normal(size=(n, 3)), step, target, behavior)


def ward() -> Problem:
    """Twenty measurements, three treatments, and survival as the only reward."""
    loadings = np.random.default_rng(7).normal(0, 0.5, 18)

    def measure(core: Array, rng: Generator) -> Array:
        return np.c_[core, np.outer(core[:, 0], loadings) + rng.normal(size=(len(core), 18))]

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        health, kind = states[:, 0], states[:, 1]
        effect = np.choose(actions, [-0.05, 0.2 * np.tanh(kind), -0.2 * np.tanh(kind)])
        health = health + effect + rng.normal(0, 0.5, len(health))
        kind = 0.9 * kind + rng.normal(0, 0.4, len(kind))
        return measure(np.c_[health, kind], rng), 1.0 * (health > 2), np.abs(health) > 2

    def reset(count: int, rng: Generator) -> Array:
        return measure(rng.uniform(-1.5, 1.5, (count, 2)), rng)

    weights = np.zeros((3, 20))
    weights[1:, 1] = 1, -1
    target = Controller(weights, [0.3, 0, 0], 0.05)
    return Problem("ward", 1.0, 30_000, 60, reset, step, target, target.with_randomness(0.7))


def double_well() -> Problem:
    """A ball rocked over a ridge. The dynamics are exact, so all spread is the policy's."""

    def reset(count: int, rng: Generator) -> Array:
        return rng.uniform([-1.2, -0.2], [-0.8, 0.2], (count, 2))

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        place, speed = states.T
        speed = speed + 0.1 * (place - place**3 - 0.05 * speed + 0.12 * (actions - 1))
        place = place + 0.1 * speed
        return np.c_[place, speed], -np.ones(len(place)), place > 1

    target = Controller([[0, -1], [0, 0], [0, 1]], [0, 0, 0], 0.2)
    return Problem("double-well", 0.99, 50_000, 400, reset, step, target, target.with_randomness(0.4))


def dosing() -> Problem:
    """A short log of doses that should keep a drug's level near its aim."""

    def reset(count: int, rng: Generator) -> Array:
        return rng.uniform([0, 0.5], [8, 0.85], (count, 2))

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        level, retention = states.T
        level = retention * level + actions[:, 0] * rng.lognormal(0, 0.25, len(level))
        return np.c_[level, retention], -np.abs(level - 5), np.zeros(len(level), bool)

    target = Controller([[-0.5, -4]], [6.8], 0.2, (0, 6))
    behavior = Controller([[-0.3, -3]], [5.2], 1.0, (0, 6))
    return Problem("dosing", 0.9, 2_000, 20, reset, step, target, behavior)


PROBLEMS = [warehouse(), regulator(), cliff(), adverts(), ward(), double_well(), dosing()]
PROBLEMS += small_problems.PROBLEMS
