"""Atari games as the paper sees them: four frames of 84 by 84, and rewards clipped to ±10, times 20."""

from collections import deque
from typing import Any

import numpy as np
from ale_py import ALEInterface, LoggerMode, roms

from fde.arrays import Array

GAMES = ["Atlantis", "Breakout", "Enduro", "KungFuMaster", "Pong", "Qbert", "SpaceInvaders"]
SCREEN, FRAME_SKIP = (4, 84, 84), 4


class Game:
    """Starts again by itself after each ending."""

    def __init__(self, name: str, seed: int) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self.name, self.console = name, ALEInterface()
        self.console.setInt("random_seed", seed)
        self.console.setInt("frame_skip", FRAME_SKIP)
        self.console.setFloat("repeat_action_probability", 0)
        rom = next(rom for rom in roms.get_all_rom_ids() if rom.replace("_", "") == name.lower())
        self.console.loadROM(roms.get_rom_path(rom))
        self._buttons = self.console.getMinimalActionSet()
        self.actions, self._frames = len(self._buttons), deque([self._frame()] * 4, 4)

    def _frame(self) -> Array:
        grey = self.console.getScreenGrayscale()
        # The brightest pixel of each patch, so that a small ball is never lost.
        for axis in (0, 1):
            grey = np.maximum.reduceat(
                grey, np.linspace(0, grey.shape[axis], 84, endpoint=False).astype(int), axis
            )
        return grey

    def screen(self) -> Array:
        return np.array(self._frames)

    def step(self, action: int) -> tuple[float, bool]:
        reward, has_ended = self.console.act(self._buttons[action]), self.console.game_over()
        if has_ended:
            self.console.reset_game()
        self._frames.extend([self._frame()] * (4 if has_ended else 1))
        return 20.0 * np.clip(reward, -10, 10), has_ended

    def save(self) -> Any:
        return self.console.cloneState(), self._frames.copy()

    def restore(self, saved: Any) -> None:
        self.console.restoreState(saved[0])
        self._frames = saved[1].copy()
