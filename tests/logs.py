"""Small logs whose returns are known in closed form, and ways to read and score them."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

from fde.evaluation import evaluate
from fde.logs.assemble import assemble, read_log
from fde.readers.table import Table
from fde.specs.dataset import DatasetSpec
from fde.specs.query import Query

UNIFORM = {"kind": "uniform"}
LEVELS = (np.arange(100) + 0.5) / 100


def read(source, **spec):
    """From a frame, a dict of columns, or a file's content."""
    if isinstance(source, dict | pl.DataFrame):
        return assemble(Table(pl.DataFrame(source), "frame"), DatasetSpec(**spec))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "log")).write_bytes(source.encode() if isinstance(source, str) else source)
        return read_log(path, DatasetSpec(**spec))


def fit(table, policy=UNIFORM, spec=None, **settings):
    return evaluate(read(table, **(spec or {})), policy, **settings)


def ask(evaluation, **query):
    return evaluation.answer(Query(**query))


def w1(items, truth):
    """Against true quantiles at LEVELS."""
    quantiles = [item["quantiles"] if isinstance(item, dict) else item.quantiles for item in items]
    return np.abs(np.array(quantiles) - truth).mean()


def geometric_chain(ending=0.25, rows=400):
    """One state and a reward of 1. Exactly the given share of the rows ends the episode."""
    ends = np.arange(rows) < ending * rows
    return pl.DataFrame({"state": 0, "action": 0, "reward": 1.0, "next_state": 0, "terminated": ends})


def gaussian_walk(rows=20_000, seed=0, noise=1.0):
    """s' = s/2 + N(0, 0.5²) and r = s + a + N(0, noise²), with a fair coin for a."""
    rng = np.random.default_rng(seed)
    state, action = rng.normal(size=rows), rng.integers(2, size=rows)
    reward = state + action + rng.normal(0, noise, rows)
    return pl.DataFrame(
        {
            "state": state,
            "action": action,
            "reward": reward,
            "next_state": state / 2 + rng.normal(0, 0.5, rows),
        }
    )


def gaussian_walk_truth(states, actions, gamma, noise=1.0):
    """Quantiles at LEVELS if action 1 is taken from then on, and the return's standard deviation."""
    slope = 1 / (1 - gamma / 2)
    means = slope * np.array(states) + np.array(actions) + gamma / (1 - gamma)
    std = np.sqrt((noise**2 + (0.5 * gamma * slope) ** 2) / (1 - gamma**2))
    return means[:, None] + std * stats.norm.ppf(LEVELS), std


def short_episodes(episodes=20_000, ending=0.1, limit=3, seed=0, ragged=False):
    """Episodes that end by chance, or are cut: at the limit, or if ragged at any step up to it."""
    rng = np.random.default_rng(seed)
    life = rng.geometric(ending, episodes)
    allowed = rng.integers(1, limit + 1, episodes) if ragged else np.full(episodes, limit)
    length = np.minimum(life, allowed)
    episode = np.repeat(np.arange(episodes), length)
    step = np.arange(len(episode)) - np.repeat(np.cumsum(length) - length, length)
    ended = step == life[episode] - 1
    cut = (step == length[episode] - 1) & ~ended
    columns = {"episode": episode, "step": step, "state": 0, "action": 0, "reward": 1.0}
    return pl.DataFrame(columns | {"terminated": ended, "truncated": cut})
