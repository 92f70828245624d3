"""Draws the README's plot. Run `python examples/plot.py`, with the development tools installed."""

from pathlib import Path

from matplotlib import pyplot

import fde
from fde.results.figures import COLOURS

HERE = Path(__file__).parent
POLICIES = {"Service at wear 3": "service-early.json", "Service at wear 4": "service-late.json"}


def main() -> None:
    figure, axes = pyplot.subplots(figsize=(9, 3.2), layout="constrained")
    for (name, policy), colour in zip(POLICIES.items(), COLOURS, strict=False):
        found = fde.evaluate(HERE / "maintenance.csv", HERE / policy, gamma=0.95).initial
        (density,) = found.plot().data
        label = f"{name}: mean {found.mean:,.0f}, worst 5% {found.cvar(0.05):,.0f}"
        axes.plot(density.x, density.y, color=colour, label=label)
        axes.fill_between(density.x, density.y, color=colour, alpha=0.14, linewidth=0)
    axes.set(xlabel="One machine's discounted profit", ylabel="Density", yticks=[], ylim=(0, None))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(HERE.parent / "docs/images/maintenance.png", dpi=150)


if __name__ == "__main__":
    main()
