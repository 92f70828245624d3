"""Writes the files in `libraries/` with the real libraries, and what their own loaders read from them.

The libraries conflict with each other and with the project, so run each part in its own environment:

    python tests/data/write_with_libraries.py d3rlpy2 minari scope_rl policies
    python tests/data/write_with_libraries.py rllib
    python tests/data/write_with_libraries.py d3rlpy1     # once with 1.1.1, once with 0.91

Versions: d3rlpy 2.8.1, Minari 0.6.0, RLlib 2.61, SCOPE-RL 0.2.1, Stable-Baselines3 2.9.2, torch 2.13.0.
"""

import functools
import itertools
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

OUT = Path(__file__).resolve().parent / "libraries"
LIMIT = 12


def expect(name, transitions):
    """Rows of state, action, reward, next state (zeros after an ending) and whether it ended."""
    rows = [
        np.hstack([np.ravel(s), np.ravel(a), np.ravel(r), np.ravel(n) * (not ended), ended])
        for s, a, r, n, ended in transitions
    ]
    np.save(OUT / f"{name}.expected.npy", np.array(rows, dtype=float))


def arrays():
    """Episodes of 5, 8, 3 and 8 steps. The second and the last reach a time limit."""
    rng, ends = np.random.default_rng(0), np.arange(24)
    observations, rewards = rng.normal(size=(24, 3)).astype("f"), rng.normal(size=24).astype("f")
    return observations, rng.integers(3, size=24), rewards, np.isin(ends, [4, 15]), np.isin(ends, [12, 23])


def cart_pole():
    import gymnasium

    env = gymnasium.make("CartPole-v1", max_episode_steps=LIMIT)
    env.reset(seed=0)
    env.action_space.seed(0)
    return env


def d3rlpy2():
    from d3rlpy import dataset

    observations, actions, *rest = arrays()
    for name, states, taken in [
        ("d3rlpy2", observations, actions),
        ("d3rlpy2-tuple", [observations[:, :2], observations[:, 2:]], observations[:, :2] / 2),
    ]:
        dataset.MDPDataset(states, taken, *rest).dump(OUT / f"{name}.h5")
        loaded = dataset.ReplayBuffer.load(OUT / f"{name}.h5", dataset.InfiniteBuffer())
        picked = (loaded.transition_picker(*loaded.buffer[index]) for index in range(loaded.transition_count))
        expect(
            name,
            [
                (np.hstack(t.observation), t.action, t.reward, np.hstack(t.next_observation), t.terminal)
                for t in picked
            ],
        )


def d3rlpy1():
    import d3rlpy
    from d3rlpy.dataset import MDPDataset

    observations, actions, rewards, terminals, timeouts = arrays()
    is_old = d3rlpy.__version__.startswith("0.")
    path = OUT / ("d3rlpy0.h5" if is_old else "d3rlpy1.h5")
    MDPDataset(observations, actions, rewards, terminals, terminals | timeouts, discrete_action=True).dump(
        str(path)
    )
    steps = [step for episode in MDPDataset.load(str(path)).episodes for step in episode.transitions]
    expect(
        path.stem,
        [
            (t.observation, t.action, t.next_reward if is_old else t.reward, t.next_observation, t.terminal)
            for t in steps
        ],
    )


def minari():
    os.environ["MINARI_DATASETS_PATH"] = os.getcwd()  # noqa: PTH109
    import gymnasium
    import minari
    from gymnasium import spaces, wrappers

    def with_other_spaces():
        box = spaces.Box(-np.inf, np.inf, (2,))
        split = spaces.Dict(cart=box, pole=box)
        env = wrappers.TransformObservation(cart_pole(), lambda s: {"cart": s[:2], "pole": s[2:]}, split)
        return wrappers.TransformAction(env, lambda a: a - 5, gymnasium.spaces.Discrete(2, start=5, seed=0))

    for name, make, form in [
        ("minari-hdf5", cart_pole, "hdf5"),
        ("minari-dict", with_other_spaces, "hdf5"),
        ("minari-arrow", with_other_spaces, "arrow"),
        ("minari-parquet", cart_pole, "parquet"),
    ]:
        env = minari.DataCollector(make(), data_format=form)
        for seed in range(11):
            env.reset(seed=seed)
            # Always pushing one way ends an episode before its limit.
            while not any(env.step(env.action_space.sample() if seed % 2 else env.action_space.start)[2:4]):
                pass
        env.create_dataset(f"{name}-v0")
        shutil.make_archive(OUT / name, "zip", ".", f"{name}-v0")
        transitions = []
        for episode in minari.load_dataset(f"{name}-v0").iterate_episodes():
            seen = episode.observations
            seen = np.hstack([seen["cart"], seen["pole"]]) if isinstance(seen, dict) else seen
            transitions += zip(
                seen[:-1], episode.actions, episode.rewards, seen[1:], episode.terminations, strict=True
            )
        expect(name, transitions)


def scope_rl():
    import d3rlpy
    import gym
    from scope_rl.dataset import SyntheticDataset
    from scope_rl.policy import EpsilonGreedyHead

    np.bool8 = np.bool_
    env = gym.make("CartPole-v1")
    base = d3rlpy.algos.DQNConfig().create()
    base.build_with_env(env)
    policy = EpsilonGreedyHead(base, n_actions=2, epsilon=0.5, name="noisy", random_state=0)
    logged = SyntheticDataset(env, max_episode_steps=LIMIT).obtain_episodes(
        policy, n_trajectories=10, random_state=0
    )
    np.savez(OUT / "scope-rl.npz", **logged)
    # SCOPE-RL has no loader of transitions, so these follow from its documented fields.
    transitions = []
    for start in range(0, logged["size"], LIMIT):
        for row in range(start, start + LIMIT - 1):
            transitions.append(
                (
                    *(logged[key][row] for key in ("state", "action", "reward")),
                    logged["state"][row + 1],
                    logged["done"][row],
                )
            )
            if logged["done"][row]:
                break
    expect("scope-rl", transitions)


def rllib():
    from ray.rllib.offline import JsonReader, JsonWriter
    from ray.rllib.policy.sample_batch import SampleBatch

    env, steps = cart_pole(), []
    for episode in range(6):
        state, ended, cut = env.reset()[0], False, False
        for t in itertools.takewhile(lambda _: not (ended or cut), itertools.count()):  # noqa: B023
            action = env.action_space.sample() * (episode % 2)
            following, reward, ended, cut, _ = env.step(action)
            steps.append((10**17 + episode, t, state, action, reward, following, ended, cut, 0.5))
            state = following
    keys = "eps_id", "t", "obs", "actions", "rewards", "new_obs", "terminateds", "truncateds", "action_prob"
    whole = SampleBatch(
        {key: np.array(values) for key, values in zip(keys, zip(*steps, strict=True), strict=True)}
    )
    for name, compressed in [("rllib-compressed", ["obs", "new_obs"]), ("rllib", [])]:
        writer = JsonWriter(str(Path(name).resolve()), compress_columns=compressed)
        for start in range(0, len(whole), 25):
            writer.write(whole.slice(start, min(start + 25, len(whole))))
        written = shutil.copy(next(Path(name).glob("*.json")), OUT / f"{name}.json")
    batches = JsonReader(str(written)).read_all_files()
    expect(
        "rllib", [step for batch in batches for step in zip(*(batch[key] for key in keys[2:7]), strict=True)]
    )


def policies():
    import d3rlpy
    import gymnasium
    import stable_baselines3
    import torch

    def save(name, act, states):
        np.savez(OUT / f"{name}.acts.npz", states=states, actions=act(states))

    def export(name, act, model, **options):
        module = torch.nn.Module()
        module.policy, module.forward = model.policy, act
        torch.onnx.export(
            module,
            (torch.zeros(1, *model.observation_space.shape),),
            OUT / f"{name}.onnx",
            input_names=["input"],
            **options,
        )

    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    wide, narrow = rng.normal(size=(200, 4)).astype("f"), rng.normal(0, 3, (200, 3)).astype("f")
    small = d3rlpy.models.VectorEncoderFactory([16, 16])
    scalers = {"observation_scaler": d3rlpy.preprocessing.StandardObservationScaler()}
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    for name, config, actions in [
        (
            "d3rlpy-dqn",
            d3rlpy.algos.DQNConfig(encoder_factory=small, learning_rate=0.01, **scalers),
            (narrow[:, 0] > 0) * 1,
        ),
        (
            "d3rlpy-bc",
            d3rlpy.algos.BCConfig(
                encoder_factory=small,
                action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(),
                observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
            ),
            narrow[:, :2] * 2,
        ),
    ]:
        algo = config.create()
        algo.fit(
            d3rlpy.dataset.MDPDataset(narrow, actions, narrow[:, 1], np.arange(200) % 5 == 4),
            200,
            200,
            **quiet,
        )
        # d3rlpy hands over TorchScript, which only the older exporter takes.
        with mock.patch("torch.onnx.export", functools.partial(torch.onnx.export, dynamo=False)):
            algo.save_policy(str(OUT / f"{name}.onnx"))
        save(name, algo.predict, narrow)

    options = {"policy_kwargs": {"net_arch": [16, 16]}, "seed": 0, "device": "cpu"}
    ppo = stable_baselines3.PPO("MlpPolicy", cart_pole(), n_steps=256, **options).learn(512)
    export("sb3-ppo", lambda states: ppo.policy(states, deterministic=True), ppo, dynamo=False)
    save("sb3-ppo", lambda states: ppo.predict(states, deterministic=True)[0], wide)
    sac = stable_baselines3.SAC("MlpPolicy", gymnasium.make("Pendulum-v1"), **options).learn(300)
    export("sb3-sac", lambda states: sac.policy.actor(states, deterministic=True), sac, dynamo=False)
    save("sb3-sac", lambda states: sac.predict(states, deterministic=True)[0], narrow)
    export(
        "sb3-sac-sampling", lambda states: sac.policy.actor(states, deterministic=False), sac, dynamo=False
    )
    save(
        "sb3-sac-sampling",
        lambda states: sac.predict(states.repeat(2000, 0))[0].reshape(len(states), -1),
        narrow[:3],
    )

    layers = (
        torch.nn.Linear(3, 8),
        torch.nn.Unflatten(1, (2, 4)),
        torch.nn.Softmax(2),
        torch.nn.Flatten(),
        torch.nn.Linear(8, 2),
    )
    plain = torch.nn.Sequential(*layers).eval()
    torch.onnx.export(plain, (torch.zeros(1, 3),), OUT / "torch.onnx", external_data=False)
    save("torch", lambda states: plain(torch.tensor(states)).detach().numpy(), narrow)

    # The exporters note where each node came from, paths and all.
    import onnx

    for path in OUT.glob("*.onnx"):
        model = onnx.load(path)
        for node in model.graph.node:
            node.doc_string = ""
            del node.metadata_props[:]
        onnx.save(model, path)
        path.with_suffix(".onnx.data").unlink(missing_ok=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in sys.argv[1:]:
            globals()[part]()
