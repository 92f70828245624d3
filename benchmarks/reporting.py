from collections.abc import Iterable
from pathlib import Path

IMAGES = Path(__file__).parents[1] / "docs/images"


def markdown_table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    cells = [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *cells]) + "\n"
