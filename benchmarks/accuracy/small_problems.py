"""More of the tuning half: short logs, some of which suit a learnt simulator and some of which defeat one."""

import numpy as np
from numpy.random import Generator

from benchmarks.accuracy.simulation import Array, Controller, Problem

Step = tuple[Array, Array, Array]
LEVELS = np.arange(4.0)


def _never(states: Array) -> Array:
    return np.zeros(len(states), bool)


def reservoir() -> Problem:
    """Water sold at a drifting price, with skewed inflows and fines at both limits."""

    def reset(count: int, rng: Generator) -> Array:
        return rng.uniform([5, -1, -1], [25, 1, 1], (count, 3))

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        level, wetness, price = states.T
        level = level + rng.lognormal(1 + 0.5 * wetness, 0.5)
        sold = np.minimum(actions[:, 0], level)
        level, spilt = np.minimum(level - sold, 30), np.maximum(level - sold - 30, 0)
        income = sold * (2 + 0.5 * price) * np.sqrt(0.3 + level / 30) - 3 * spilt - 10 * (level < 4)
        return (
            np.c_[level, rng.normal(0.8 * wetness, 0.5), rng.normal(0.6 * price, 0.8)],
            income,
            _never(level),
        )

    target = Controller([[0.35, 1, 0.8]], [-2.5], 0.5, (0, 12))
    behavior = Controller([[0.25, 0.3, 0.2]], [-0.3], 1.6, (0, 12))
    return Problem("reservoir", 0.95, 3_000, 50, reset, step, target, behavior)


def fishery() -> Problem:
    """A stock that regrows, suffers rare die-offs, and may collapse."""

    def reset(count: int, rng: Generator) -> Array:
        return rng.uniform([0.3, -1], [1, 1], (count, 2))

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        catch, climate = 0.12 * actions * states[:, 0], states[:, 1]
        stock = states[:, 0] - catch
        stock = stock * (1 + 0.5 * (1 - stock) * (1 + 0.3 * climate)) * rng.lognormal(0, 0.12, len(stock))
        stock = np.where(rng.random(len(stock)) < 0.03, 0.4 * stock, stock)
        collapsed = stock < 0.12
        return (
            np.c_[stock, rng.normal(0.7 * climate, 0.7)],
            100 * (catch - collapsed) - 1.5 * actions,
            collapsed,
        )

    target = Controller(np.c_[6 * LEVELS, 0 * LEVELS], -1.8 * LEVELS - LEVELS**2 / 2, 0.05)
    return Problem("fishery", 0.95, 3_000, 60, reset, step, target, target.with_randomness(0.6))


def churn() -> Problem:
    """Offers win purchases, but tire a customer, who may leave."""

    def reset(count: int, rng: Generator) -> Array:
        zeros = np.zeros(count)
        return np.c_[
            rng.normal(size=count), zeros, rng.integers(5, size=count), rng.normal(size=count), zeros
        ]

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        (interest, fatigue, age), count = states[:, :3].T, len(states)
        is_offer, is_discount = actions > 0, actions == 2
        left = rng.random(count) < 1 / (1 + np.exp(2.6 + interest - 0.6 * fatigue))
        bought = rng.random(count) < 1 / (1 + np.exp(1 - interest - 0.7 * is_discount))
        interest = rng.normal(0.8 * interest + 0.3 * is_offer + 0.3 * bought - 0.2 * fatigue - 0.2, 0.3)
        following = np.c_[interest, 0.6 * fatigue + 0.5 * is_offer, age, rng.normal(size=count), bought]
        return following, bought * rng.gamma(3, 5 + age) * (1 - 0.3 * is_discount) - 0.5 * is_offer, left

    target = Controller([[0] * 5, [0, -1, 0, 0, 0], [-1, -1, 0, 0, 0]], [0, 0.5, 0.4], 0.05)
    return Problem("churn", 0.97, 4_000, 50, reset, step, target, target.with_randomness(0.7))


def crane() -> Problem:
    """A swinging load brought to a point, far more tightly than the log ever does."""

    def reset(count: int, rng: Generator) -> Array:
        return rng.uniform(-1, 1, (count, 4)) * [2, 0.5, 0.3, 0.3]

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        (place, speed, angle, spin), force = states.T, rng.normal(actions[:, 0], 0.2)
        speed, spin = (
            speed + 0.2 * force,
            spin - 0.2 * (3 * np.sin(angle) + force * np.cos(angle) + 0.1 * spin),
        )
        place, angle = place + 0.2 * speed, angle + 0.2 * spin
        return np.c_[place, speed, angle, spin], -np.hypot(place, 0.1) - 2 * angle**2, _never(place)

    target = Controller([[-0.8, -1.4, 0.5, 0.8]], [0], 0.2, (-3, 3))
    behavior = Controller([[-0.5, -0.9, 0.2, 0.4]], [0], 0.7, (-3, 3))
    return Problem("crane", 0.95, 3_000, 40, reset, step, target, behavior)


def wrap() -> Problem:
    """A pendulum whose angle jumps from π to -π, and whose reward has an edge."""

    def reset(count: int, rng: Generator) -> Array:
        return rng.uniform([-3, -1], [3, 1], (count, 2))

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        angle, spin = states.T
        spin = rng.normal(spin + 0.6 * np.sin(angle) + 0.3 * (actions - 1), 0.1).clip(-4, 4)
        angle = (angle + 0.2 * spin + np.pi) % (2 * np.pi) - np.pi
        return np.c_[angle, spin], (np.abs(angle) < 0.8) - 0.02 * spin**2, _never(angle)

    target = Controller([[1, 0.6], [0, 0], [-1, -0.6]], [0, 0.05, 0], 0.15)
    return Problem("wrap", 0.93, 3_000, 40, reset, step, target, target.with_randomness(0.6))


def pump() -> Problem:
    """Wear that a breakdown resets, with a chance that climbs steeply."""

    def reset(count: int, rng: Generator) -> Array:
        return np.c_[rng.uniform(0, 0.5, count), rng.normal(size=count)]

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        wear, load = states.T
        wear = wear * (actions == 0) + rng.exponential(0.06 * np.exp(0.4 * load))
        broke = rng.random(len(wear)) < 0.25 * wear**3
        income = 5 - 2.5 * wear - 10 * actions - 80 * broke
        return np.c_[wear * ~broke, rng.normal(0.8 * load, 0.6)], income, _never(wear)

    weights = [[0, 0], [1, 0]]
    target, behavior = Controller(weights, [0, -0.5], 0.02), Controller(weights, [0, -0.9], 0.15)
    return Problem("pump", 0.95, 4_000, 80, reset, step, target, behavior)


def wide() -> Problem:
    """Twenty-five columns, of which three matter, through weak interactions."""

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        following, (first, second, third) = rng.normal(0.8 * states, 0.5), states[:, :3].T
        following[:, 0] += 0.4 * (actions - 0.5) * np.tanh(2 * second)
        following[:, 2] += 0.3 * first * (second > 0)
        return following, rng.normal(first + np.cos(third), 0.3), _never(states)

    target = Controller([np.zeros(25), np.eye(25)[1]], [0, 0], 0.1)
    behavior = target.with_randomness(0.8)
    return Problem("wide", 0.9, 3_000, 40, lambda n, rng: rng.normal(size=(n, 25)), step, target, behavior)


def queue() -> Problem:
    """A count of waiting customers, a rush that comes and goes, and staff to call in."""

    def reset(count: int, rng: Generator) -> Array:
        return np.c_[rng.integers(10, size=count), rng.integers(2, size=count), rng.normal(size=count)]

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        waiting, rush, buzz = states.T
        arrived, served = rng.poisson(1 + 1.5 * rush + 0.5 * np.abs(buzz)), rng.poisson(1 + actions)
        waiting = (waiting + arrived - served).clip(0, 25)
        rush = np.where(rng.random(len(rush)) < 0.1, 1 - rush, rush)
        cost = waiting + 2 * actions + 20 * (waiting > 15)
        return np.c_[waiting, rush, rng.normal(0.7 * buzz, 0.7)], -cost, _never(rush)

    target = Controller(np.outer(LEVELS, [0.3, 1, 0]), -(LEVELS**2) / 2, 0.05)
    behavior = Controller(np.outer(LEVELS, [0.2, 0, 0]), -(LEVELS**2) / 2, 0.5)
    return Problem("queue", 0.95, 3_000, 60, reset, step, target, behavior)


PROBLEMS = [reservoir(), fishery(), churn(), crane(), wrap(), pump(), wide(), queue()]
