"""A stand-in for the paper's unpublished players: a scripted one for Breakout or Pong, cloned into a CNN.

python -m benchmarks.paper.atari_player Breakout FOLDER    # writes policy.onnx and encoder.onnx
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.paper.atari_games import SCREEN, Game

STAY, FIRE, RIGHT, LEFT = range(4)


def scripted(game: Game) -> int:
    """Follows the ball, whose place it reads from the console's memory."""
    memory = game.console.getRAM().astype(int)
    if game.name == "Breakout":
        is_out, gap = memory[101] == 0, memory[99] - memory[72] - 6
    else:
        is_out, gap = memory[54] == 0, memory[51] + 6 - memory[54]
    return FIRE if is_out else RIGHT if gap > 5 else LEFT if gap < -5 else STAY


class _Scaled(nn.Module):
    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return frames / 64 - 1


def clone(name: str, folder: Path, frames: int = 20_000, steps: int = 1_500) -> float:
    """Returns the share of the script's actions that the clone takes, on frames that it was not taught."""
    torch.manual_seed(0)
    rng, game, screens, actions = np.random.default_rng(0), Game(name, 0), [], []
    for _ in range(frames):
        screens.append(game.screen())
        actions.append(scripted(game))
        game.step(rng.integers(game.actions) if rng.random() < 0.4 else actions[-1])
    inputs, labels, taught = torch.tensor(np.array(screens)), torch.tensor(actions), frames * 9 // 10
    # The layers of Mnih et al. (2015), which the paper uses too.
    layers = (
        nn.Conv2d(4, 32, 8, 4),
        nn.Conv2d(32, 64, 4, 2),
        nn.Conv2d(64, 64, 3),
        nn.Sequential(nn.Flatten(), nn.Linear(3136, 512)),
    )
    encoder = nn.Sequential(_Scaled(), *(part for layer in layers for part in (layer, nn.ReLU())))
    player = nn.Sequential(encoder, nn.Linear(512, game.actions))
    optimiser = torch.optim.Adam(player.parameters(), 5e-4)
    for _ in range(steps):
        rows = torch.randint(taught, (32,))
        optimiser.zero_grad()
        nn.functional.cross_entropy(player(inputs[rows].float()), labels[rows]).backward()
        optimiser.step()
    folder.mkdir(parents=True, exist_ok=True)
    for title, network in (("policy", player), ("encoder", encoder)):
        torch.onnx.export(network, (torch.zeros(1, *SCREEN),), folder / f"{title}.onnx", dynamo=False)
    with torch.no_grad():
        return (player(inputs[taught:].float()).argmax(1) == labels[taught:]).float().mean().item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["Breakout", "Pong"])
    parser.add_argument("folder", type=Path)
    print(f"The clone takes {clone(**vars(parser.parse_args())):.0%} of the script's actions")
