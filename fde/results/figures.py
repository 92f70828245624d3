"""Plotly figures as plain JSON, the same in a notebook, on the pages and in a report."""

from html import escape
from typing import Any, Literal, get_args

from fde.results.curves import Curve, Curves

Json = dict[str, Any]
Kind = Literal["density", "cdf", "cvar"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#999999"]
AXIS = {"gridcolor": "#e9ecef", "linecolor": "#c5cbd3", "zeroline": False, "automargin": True}


def figure(kind: Kind, named: list[tuple[str, Curves | None]], noun: str) -> Json:
    """`noun` is "return" or "cost". A name without curves keeps its colour, so tables can match."""
    drawn = [curves for _, curves in named if curves]
    is_mixed = kind == "density" and len({curves.is_discrete for curves in drawn}) > 1
    traces = []
    for place, (name, curves) in enumerate(named):
        if curves is None:
            continue
        curve, colour = getattr(curves, kind), COLOURS[place % len(COLOURS)]
        shape = "hv" if kind == "cdf" and curves.is_discrete else "linear"
        # Plotly reads markup in names.
        trace = {"x": curve.x, "y": curve.y, "name": escape(name, quote=False), "legendgroup": str(place)}
        if kind == "density" and curves.is_discrete:
            traces.append(trace | _stems(curve, colour) | {"yaxis": "y2" if is_mixed else "y"})
            continue
        traces += [band | {"legendgroup": str(place)} for band in _band(curve, colour, shape)]
        fill = {"fill": "tozeroy", "fillcolor": _faint(colour)} if kind == "density" else {}
        mode = "lines+markers" if shape == "hv" else "lines"
        traces.append(trace | fill | {"mode": mode, "line": {"color": colour, "width": 2, "shape": shape}})
    layout = _layout(kind, noun, all(curves.is_discrete for curves in drawn))
    if is_mixed:
        layout["yaxis2"] = _axis("Probability", overlaying="y", side="right", rangemode="tozero")
    return {"data": traces, "layout": layout}


def _faint(colour: str) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},0.14)"


def _stems(curve: Curve, colour: str) -> Json:
    stems = {"symmetric": False, "array": [0] * len(curve.y), "arrayminus": curve.y, "width": 0}
    return {"mode": "markers", "marker": {"color": colour, "size": 9}, "error_y": stems | {"color": colour}}


def _band(curve: Curve, colour: str, shape: str) -> list[Json]:
    if not curve.band:
        return []
    low, high = map(list, zip(*curve.band, strict=True))
    edge: Json = {"x": curve.x, "mode": "lines", "line": {"width": 0, "shape": shape}}
    edge |= {"showlegend": False, "hoverinfo": "skip"}
    return [edge | {"y": low}, edge | {"y": high, "fill": "tonexty", "fillcolor": _faint(colour)}]


def _axis(title: str, **more: Any) -> Json:
    return AXIS | {"title": {"text": title, "standoff": 10, "font": {"size": 13}}} | more


def _layout(kind: Kind, noun: str, is_discrete: bool) -> Json:
    amount = _axis(noun.capitalize(), hoverformat=",.4~r")
    # A density's own values depend on the unit, and tell a reader nothing.
    height = _axis("Probability", tickformat=".0%") if is_discrete else _axis("Density", showticklabels=False)
    x, y = {
        "density": (amount, height | {"rangemode": "tozero"}),
        "cdf": (amount, _axis(f"Chance of this {noun} or less", tickformat=".0%", hoverformat=".1%")),
        "cvar": (
            _axis("Worst share of outcomes", tickformat=".0%", hoverformat=".1%"),
            _axis(f"Their mean {noun}", hoverformat=",.4~r"),
        ),
    }[kind]
    return {
        "xaxis": x,
        "yaxis": y,
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
        "hoverlabel": {"namelength": -1},
        "margin": {"l": 48, "r": 12, "t": 36, "b": 44},
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#1c2430"},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
    }
