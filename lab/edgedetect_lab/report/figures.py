"""Draws the figures of a comparison, as SVG and PDF. It needs the lab extra."""

import io
import logging
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from edgedetect_lab.data.scores import column_name
from edgedetect_lab.report.compared_runs import Method
from edgedetect_shared.system.extras import needing_extra
from edgedetect_shared.text.words import printable

# They tell of every font that they read or shorten, and begin to as they are imported.
for _library in ("fontTools", "matplotlib"):
    logging.getLogger(_library).setLevel(logging.ERROR)

with needing_extra("lab"):
    from matplotlib import rc_context, ticker
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

# Okabe and Ito's colours, as on the page. Markers tell the methods apart in grey print too.
_COLOURS = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000"
_MARKERS = "osD^vP"
_STYLE: Any = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": "#e1e4ea",
    # Publishers refuse the default, Type 3.
    "pdf.fonttype": 42,
    "svg.hashsalt": "edgedetect",
    "text.parse_math": False,
}
_BYTES = ticker.EngFormatter(unit="B")
_Drawing = Callable[[Axes, Method, str, dict[str, Any]], None]


def draw_figures(methods: Sequence[Method], scores: Sequence[str]) -> dict[str, bytes]:
    """By file name. Each figure has a panel for each score."""
    drawings: dict[str, _Drawing] = {
        "scores-by-round": _by_round,
        "scores-by-bytes": _by_bytes,
        "final-scores": _final,
    }
    files = {}
    with rc_context(_STYLE), warnings.catch_warnings():
        # A name in a script that the font lacks is still whole in the tables.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, drawing in drawings.items():
            figure = _figure(methods, scores, drawing)
            for kind, undated in (("svg", "Date"), ("pdf", "CreationDate")):
                figure.savefig(file := io.BytesIO(), format=kind, metadata={undated: None})
                figure.set_layout_engine("none")
                files[f"{name}.{kind}"] = file.getvalue()
    return files


def _figure(methods: Sequence[Method], scores: Sequence[str], drawing: _Drawing) -> Figure:
    names = [textwrap.fill(printable(each.name), 60, max_lines=2) for each in methods]
    columns = 2 if max(map(len, names)) > 25 else 4
    figure = Figure(figsize=(9, 3.2 + 0.25 * -(-len(names) // columns)), layout="constrained")
    styles: list[dict[str, Any]] = [
        {"color": _COLOURS[n % len(_COLOURS)], "marker": _MARKERS[n % len(_MARKERS)], "ms": 5}
        for n in range(len(methods))
    ]
    for place, score in enumerate(scores, 1):
        axes = figure.add_subplot(1, len(scores), place, ylabel=score)
        for method, style in zip(methods, styles, strict=True):
            drawing(axes, method, score, style)
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    handles = [Line2D([], [], **style) for style in styles]
    figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _curve(axes: Axes, method: Method, score: str, style: dict[str, Any], per_round: float) -> None:
    curve = {step * per_round: spread for step, spread in method.curve(score).items() if step}
    axes.plot(list(curve), [each.mean for each in curve.values()], markevery=[-1], **style)
    lows, highs = (
        [min(max(each.mean + sign * (each.deviation or 0), 0), 1) for each in curve.values()]
        for sign in (-1, 1)
    )
    axes.fill_between(list(curve), lows, highs, color=style["color"], alpha=0.15, linewidth=0)


def _by_round(axes: Axes, method: Method, score: str, style: dict[str, Any]) -> None:
    _curve(axes, method, score, style, 1)
    axes.set_xlabel("round")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))


def _by_bytes(axes: Axes, method: Method, score: str, style: dict[str, Any]) -> None:
    if (update := method.spread("update_bytes")) and update.mean and any(method.curve(score)):
        _curve(axes, method, score, style, update.mean)
        _bytes_axis(axes, "updates sent by one client so far")


def _final(axes: Axes, method: Method, score: str, style: dict[str, Any]) -> None:
    update, final = method.spread("update_bytes"), method.spread(column_name(score))
    if update and update.mean and final:
        axes.errorbar(update.mean, final.mean, final.deviation, capsize=3, **style)
        _bytes_axis(axes, "size of one update")


def _bytes_axis(axes: Axes, label: str) -> None:
    axes.set(xlabel=label, xscale="log")
    low, high = axes.dataLim.intervalx
    axes.set_xlim(low / 1.5, high * 1.5)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 50 * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter(_BYTES)
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
