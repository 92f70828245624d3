"""The half of the suite that is only reported. Never tune a default on these."""

import numpy as np
from numpy.random import Generator

from benchmarks.accuracy.simulation import Array, Controller, Problem

Step = tuple[Array, Array, Array]


def trading() -> Problem:
    """A position taken on five signals, with heavy-tailed gains (Student's t, 3 degrees)."""
    edge = np.array([0.3, -0.2, 0.1, 0, 0])

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        signals, held, position = states[:, :5], states[:, 5], actions[:, 0]
        gain = position * (signals @ edge + 0.4 * rng.standard_t(3, len(held)))
        signals = 0.8 * signals + rng.normal(0, 0.6, signals.shape)
        return np.c_[signals, position], gain - 0.1 * np.abs(position - held), np.zeros(len(held), bool)

    target = Controller([[*2 * edge, 0.3]], [0], 0.2, (-2, 2))
    behavior = Controller([[*edge, 0.2]], [0], 0.8, (-2, 2))
    return Problem(
        "trading", 0.9, 40_000, 100, lambda n, rng: rng.normal(size=(n, 6)), step, target, behavior
    )


def turbines() -> Problem:
    """Four parts wear under a changing load. A breakdown is rare and costs 25 services."""

    def reset(count: int, rng: Generator) -> Array:
        return np.c_[rng.uniform(0, 0.5, (count, 4)), rng.normal(size=count)]

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        wear, load = states[:, :4] * (actions == 0)[:, None], states[:, 4]
        wear = wear + rng.exponential(0.015, wear.shape) * np.exp(0.4 * load)[:, None]
        broke = rng.random(len(load)) < 0.02 * (wear**4).sum(1)
        income = 10 * (1 - wear.mean(1)) - 60 * actions - 1500 * broke
        load = 0.9 * load + rng.normal(0, 0.43, len(load))
        return np.c_[wear * ~broke[:, None], load], income, np.zeros(len(load), bool)

    weights = [[0, 0, 0, 0, 0], [1, 1, 1, 1, 0]]
    target, behavior = Controller(weights, [0, -1.8], 0.01), Controller(weights, [0, -2.6], 0.06)
    return Problem("turbines", 0.99, 1_000_000, 500, reset, step, target, behavior)


def sensors() -> Problem:
    """Fifty correlated readings, of which a few mixtures matter."""
    layout = np.random.default_rng(3)
    rotation = np.linalg.qr(layout.normal(size=(50, 50)))[0]
    memory = np.linspace(0.9, 0.2, 50)
    drift = rotation @ np.diag(memory) @ rotation.T
    pushes = layout.normal(0, 0.3, (4, 4)) @ rotation[:, :4].T

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        first, second, third = (states @ rotation[:, :3]).T
        reward = np.sin(first) - 0.3 * second**2 + np.abs(third) + 0.2 * actions
        following = states @ drift + pushes[actions] + rng.normal(0, 0.4, states.shape)
        return following, reward + rng.normal(0, 0.3, len(states)), np.zeros(len(states), bool)

    def reset(count: int, rng: Generator) -> Array:
        return rng.normal(0, 0.7, (count, 50))

    target = Controller(-pushes, [0, 0, 0, 0], 0.2)
    return Problem("sensors", 0.9, 100_000, 50, reset, step, target, target.with_randomness(0.7))


def delta() -> Problem:
    """A boat drifts to one of three harbours, so that returns have several peaks."""

    def reset(count: int, rng: Generator) -> Array:
        return rng.uniform([0, -0.6], [0.2, 0.6], (count, 2))

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        current = np.c_[np.full(len(states), 0.08), 0.04 * (actions - 1)]
        following = states + current + rng.normal(0, [0.02, 0.12], states.shape)
        landed = following[:, 0] > 1
        prize = np.array([-30.0, 10, 50])[np.digitize(following[:, 1], [-0.3, 0.4])]
        return following, landed * prize - 0.5, landed

    target = Controller([[0, 1], [0, 0], [0, -1]], [-0.7, 0, 0.3], 0.1)
    return Problem("delta", 1.0, 10_000, 40, reset, step, target, target.with_randomness(0.8))


def ball_and_beam() -> Problem:
    """A ball kept on a tilting beam. The dynamics are exact; the controller is not."""

    def reset(count: int, rng: Generator) -> Array:
        return rng.uniform([-0.5, -0.2, -0.05], [0.5, 0.2, 0.05], (count, 3))

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        place, speed, tilt = states.T
        tilt = np.clip(tilt + 0.04 * (actions - 1), -0.3, 0.3)
        speed = speed + 0.7 * np.sin(tilt)
        place = place + 0.1 * speed
        return np.c_[place, speed, tilt], 1 - place**2, np.abs(place) > 1

    lean = np.array([0.15, 0.2, 1])
    target = Controller([lean, 0 * lean, -lean], [0, 0.01, 0], 0.5)
    return Problem("ball-and-beam", 0.99, 50_000, 300, reset, step, target, target.with_randomness(0.65))


def greenhouse() -> Problem:
    """A short log of heating under changing weather. Plants grow only near one temperature."""

    def reset(count: int, rng: Generator) -> Array:
        return rng.uniform([14, 2, 0], [28, 16, 1], (count, 3))

    def step(states: Array, actions: Array, rng: Generator) -> Step:
        inside, outside, sun = states.T
        heat, noise = actions[:, 0], rng.standard_normal((3, len(states)))
        inside = inside + 0.2 * (outside - inside) + heat + 1.5 * sun + 0.7 * noise[0]
        growth = (1 + sun) * np.exp(-(((inside - 22) / 3) ** 2))
        outside, sun = (
            9 + 0.85 * (outside - 9) + 2 * noise[1],
            np.clip(0.15 + 0.7 * sun + 0.2 * noise[2], 0, 1),
        )
        return np.c_[inside, outside, sun], growth - 0.15 * heat, np.zeros(len(states), bool)

    target = Controller([[-0.5, -0.2, -1]], [15.2], 0.3, (0, 7))
    behavior = Controller([[-0.3, -0.1, 0]], [9], 1.3, (0, 7))
    return Problem("greenhouse", 0.9, 2_000, 25, reset, step, target, behavior)


PROBLEMS = [trading(), turbines(), sensors(), delta(), ball_and_beam(), greenhouse()]
