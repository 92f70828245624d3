"""Simulates the example logs. Run `python examples/simulate.py` to write the same files again."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

Rows = Iterator[dict[str, Any]]

# Each of these is by the machine's wear, from 0 (as new) to 4.
WEEKLY_PROFIT = [1000, 1000, 950, 900, 700]
BREAKDOWN_CHANCE = [0, 0, 0.005, 0.035, 0.25]
CREWS_SERVICE_CHANCE = [0.05, 0.15, 0.35, 0.45, 0.7]
WEAR_CHANCE, SERVICE_COST, BREAKDOWN_COST = 0.4, 2500, 8000


def maintenance(random: np.random.Generator, machines: int = 150, weeks: int = 52) -> Rows:
    """A service costs a week and resets the wear. So does a breakdown, at a far higher price."""
    for machine in range(machines):
        wear = 0
        for week in range(weeks):
            is_serviced = random.random() < CREWS_SERVICE_CHANCE[wear]
            if is_serviced:
                profit, next_wear = -SERVICE_COST + random.normal(0, 100), 0
            elif random.random() < BREAKDOWN_CHANCE[wear]:
                profit, next_wear = -BREAKDOWN_COST + random.normal(0, 1000), 0
            else:
                profit = WEEKLY_PROFIT[wear] + random.normal(0, 100)
                next_wear = min(4, wear + (random.random() < WEAR_CHANCE))
            yield {
                "episode": machine,
                "step": week,
                "state": wear,
                "action": "service" if is_serviced else "run",
                "reward": int(round(profit, -1)),
                "next_state": next_wear,
                "truncated": int(week == weeks - 1),
            }
            wear = next_wear


def inventory(random: np.random.Generator, shops: int = 120, days: int = 90, shelf: int = 8) -> Rows:
    """An order arrives before the day's demand. Deliveries, stock left over and lost sales all cost."""
    for shop in range(shops):
        stock = 4
        for day in range(days):
            # The staff fill the shelf to a level that varies from day to day.
            order, demand = max(0, int(random.integers(4, shelf + 1)) - stock), int(random.poisson(3))
            left, lost = max(0, stock + order - demand), max(0, demand - stock - order)
            cost = 4 * (order > 0) + left + 8 * lost
            yield {"shop": shop, "day": day, "stock": stock, "order": order, "cost": cost}
            stock = left


def cooling(random: np.random.Generator, rooms: int = 60, hours: int = 48) -> Rows:
    """A server room warms unless it is cooled. Power costs, and so does straying from 22 degrees."""
    for room in range(rooms):
        degrees = random.normal(23, 1)
        for hour in range(hours):
            power = np.clip(2 + 0.6 * (degrees - 22) + random.normal(0, 0.9), 0, 6)
            after = degrees + 1 - 0.5 * power + random.normal(0, 0.4)
            cost = 0.5 * power + (after - 22) ** 2
            measured = {"temperature": degrees, "power": power, "cost": cost}
            yield {"room": room, "hour": hour} | {name: round(value, 2) for name, value in measured.items()}
            degrees = after


def write_logs(folder: Path) -> None:
    for simulate in (maintenance, inventory, cooling):
        pl.DataFrame(simulate(np.random.default_rng(0))).write_csv(folder / f"{simulate.__name__}.csv")


if __name__ == "__main__":
    write_logs(Path(__file__).parent)
