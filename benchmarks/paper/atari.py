"""The paper's Atari experiment (E.2), for any ONNX player (to action values) and encoder.

python -m benchmarks.paper.atari Breakout --policy policy.onnx --encoder encoder.onnx
python -m benchmarks.paper.atari Breakout --quick    # clones a rough player first
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.accuracy.ours import as_log
from benchmarks.paper import atari_player
from benchmarks.paper.atari_games import GAMES, Game
from benchmarks.reporting import markdown_table
from fde.arrays import Array
from fde.errors import FdeError
from fde.evaluation import evaluate
from fde.policies.onnx_model import OnnxModel

GAMMA, ROLLOUT_STEPS = 0.95, 120
SETTINGS = ["plain-strong", "plain-weak", "noisy-strong", "noisy-weak"]
METHODS = ["auto", "kl", "hyvarinen", "energy", "fle", "pdf_l2", "rbf", "qr", "tvd", "iqn"]
PAPER_MODEL = {"hidden": [450, 400, 350, 300, 250, 200, 150, 128], "steps": 50_000, "batch_size": 32}


def epsilons(name: str, setting: str) -> tuple[float, float]:
    """Of the target and of the logged policy (E.2.4)."""
    is_weak = setting.endswith("weak")
    if setting.startswith("plain"):
        return 0.3, (0.5 if name in ("Enduro", "Pong") else 0.8) if is_weak else 0.4
    return 0.3 if name == "Breakout" else 0, (0.3 if name == "Pong" else 0.5) if is_weak else 0.1


@dataclass
class Play:
    game: Game
    player: OnnxModel
    noise: float
    rng: np.random.Generator

    def choose(self, epsilon: float) -> int:
        if self.rng.random() < epsilon:
            return int(self.rng.integers(self.game.actions))
        return int(self.player(self.game.screen().reshape(1, -1)).argmax())

    def step(self, action: int) -> tuple[float, bool]:
        reward, has_ended = self.game.step(action)
        return reward + self.noise * self.rng.standard_normal(), has_ended

    def log(self, rows: int, epsilon: float) -> tuple[dict[str, Array], list[object]]:
        steps, saves = [], []
        for _ in range(rows):
            screen, action = self.game.screen(), self.choose(epsilon)
            saves.append(self.game.save())
            steps.append((screen, action, *self.step(action)))
        keys = "observations", "actions", "rewards", "terminals"
        return dict(zip(keys, map(np.array, zip(*steps, strict=True)), strict=True)), saves

    def visit(self, saved: object, epsilon: float) -> tuple[Array, int, float]:
        """A pair from d_π, which runs on from a logged state until a geometric time, and its return."""
        self.game.restore(saved)
        for _ in range(self.rng.geometric(1 - GAMMA) - 1):
            self.step(self.choose(epsilon))
        screen, first, total = self.game.screen().ravel(), self.choose(epsilon), 0.0
        for step in range(ROLLOUT_STEPS):
            reward, has_ended = self.step(self.choose(epsilon) if step else first)
            total += GAMMA**step * reward
            if has_ended:
                break
        return screen, first, total


def run(arguments: argparse.Namespace, setting: str, seed: int) -> list[float | str]:
    """The marginal W1 of each method, then that between two halves of the true returns."""
    policy, game = arguments.policy.read_bytes(), Game(arguments.game, seed)
    player = OnnxModel(policy, None, game.screen().reshape(1, -1))
    play = Play(game, player, float(setting.startswith("noisy")), np.random.default_rng(seed))
    target, logged = epsilons(arguments.game, setting)
    arrays, saves = play.log(arguments.rows, logged)
    visits = [play.visit(saves[row], target) for row in play.rng.integers(len(saves), size=arguments.pairs)]
    screens, actions, returns = map(np.array, zip(*visits, strict=True))
    log, levels, errors = as_log(arrays), torch.tensor((np.arange(len(returns)) + 0.5) / len(returns)), []
    for method in arguments.methods:
        # The paper's methods fit everything with their own loss. auto is the product's default.
        own = {"mean": "joint", "components": arguments.components} | (
            PAPER_MODEL if arguments.paper_model else {}
        )
        model = (
            {"kind": "neural"}
            | ({} if method == "auto" else own)
            | ({"steps": 100} if arguments.quick else {})
        )
        spec = {"kind": "onnx", "output": "q_values", "epsilon": target}
        try:
            job = evaluate(
                log,
                spec,
                policy_file=policy,
                encoder=arguments.encoder.read_bytes(),
                gamma=GAMMA,
                method=method,
                model=model,
                seed=seed,
                on_unsupported="behavior",
            )
        except FdeError as error:
            errors.append(error.code)
            continue
        # Every pair counts, as in the paper, even one for which the product would withhold its answer.
        laws = job.fit.predict(screens, actions, lambda job=job: job.policy).distribution(np.ones(1))
        pooled = laws[None].mix(torch.full((len(returns),), 1 / len(returns), dtype=torch.float64))
        quantiles = torch.cat([pooled.quantile(part)[0] for part in levels.split(50)]).numpy()
        errors.append(float(np.abs(quantiles - np.sort(returns)).mean()))
    return [
        *errors,
        float(np.abs(np.sort(returns[::2]) - np.sort(returns[1::2])).mean() / 2),
        float(returns.std()),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game", choices=GAMES)
    parser.add_argument("--policy", type=Path)
    parser.add_argument("--encoder", type=Path)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--pairs", type=int, default=1_000, help="an even number")
    parser.add_argument("--components", type=int, default=10)
    parser.add_argument("--paper-model", action="store_true", help="8 layers and 50,000 steps of 32 rows")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.quick:
            atari_player.clone(arguments.game, Path(folder), frames=300, steps=10)
            files = {name: Path(folder, f"{name}.onnx") for name in ("policy", "encoder")}
            vars(arguments).update(files, rows=600, pairs=10, settings=SETTINGS[:1], methods=["energy"])
        if not (arguments.policy and arguments.encoder):
            parser.error("give --policy and --encoder, or --quick")
        results = {
            f"{setting}, seed {seed}": run(arguments, setting, seed)
            for setting in arguments.settings
            for seed in arguments.seeds
        }
    names = [*(f"`{method}`" for method in arguments.methods), "sampling noise", "the returns' spread"]
    print(markdown_table(["Marginal W1", *results], zip(names, *results.values(), strict=True)))


if __name__ == "__main__":
    main()
