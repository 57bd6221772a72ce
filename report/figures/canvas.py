"""The look that all figures share. Margins are fixed, since layout passes are slow."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.style
import mplhep
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.text import Annotation, Text
from matplotlib.ticker import FixedLocator, FuncFormatter
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike, NDArray

from ...stats.result import Fitted
from ..colours import RED
from ..mathtext import fault_of, pieces_of
from ..settings import FigureSettings
from ..wording import code_point, exact, percent
from .lettering import shared_lettering

#: An entry of a legend.
Entry = tuple[Artist, str]
#: Keyword arguments of an artist.
Style = dict[str, Any]

CUT_LINE: Style = {"color": "black", "linestyle": "--", "linewidth": 1.1}
ONE_SIGMA, TWO_SIGMA = "#ffdf7f", "#85d1fb"
#: A point with too few events for the asymptotic formulae.
SPARSE: Style = {
    "marker": "o",
    "markersize": 6,
    "markerfacecolor": "white",
    "linestyle": "",
    "zorder": 3,
}
STANDARD_MODEL: Style = {
    "marker": "*",
    "markersize": 12,
    "color": RED,
    "linestyle": "",
    "zorder": 5,
}

_FONTS = ("TeX Gyre Heros", "DejaVu Sans")
_SERIF_FONTS = ("TeX Gyre Termes", "DejaVu Serif", "DejaVu Sans")
_LOOK: ContextVar[FigureSettings] = ContextVar("look")
#: How the heading of a figure without data starts.
_SIMULATION = "Simulation"
#: Marks the text that names the experiment.
_EXPERIMENT = "experiment"
_PER_FB = "fb$^{-1}$"
_LEGEND_POINTS = 11
_LEGEND_ROW_INCHES = 1.55 * _LEGEND_POINTS / 72
#: mplhep's sizes are meant for a canvas of ten inches.
_SMALLER_CANVAS = {
    "figure.figsize": (6.4, 5.0),
    "figure.subplot.left": 0.135,
    "figure.subplot.right": 0.96,
    "figure.subplot.bottom": 0.12,
    "figure.subplot.top": 0.93,
    "font.size": 14,
    "axes.labelsize": "medium",
    "axes.labelpad": 4,
    "axes.autolimit_mode": "data",
    "axes.xmargin": 0.05,
    "axes.ymargin": 0.05,
    "legend.title_fontsize": _LEGEND_POINTS,
    "legend.borderpad": 0.5,
    "legend.borderaxespad": 0.5,
    "lines.markersize": 6,
    "lines.markeredgewidth": 1,
    "patch.linewidth": 1,
    "savefig.bbox": "standard",
    **{f"{axis}tick.labelsize": "small" for axis in "xy"},
    **{f"{axis}tick.major.pad": 6 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.8 for axis in "xy"},
    **{f"{axis}tick.minor.width": 0.6 for axis in "xy"},
    "axes.linewidth": 1.1,
    "axes.unicode_minus": True,
    "axes.formatter.useoffset": False,
    "legend.fontsize": _LEGEND_POINTS,
    "legend.labelspacing": 0.35,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.8,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.8,
    "hatch.linewidth": 0.6,
    "savefig.dpi": 130,
    **{f"{axis}tick.major.size": 7 for axis in "xy"},
    **{f"{axis}tick.minor.size": 3.5 for axis in "xy"},
    # Ticks are the slowest part of a figure.
    **{f"{axis}tick.minor.ndivs": 2 for axis in "xy"},
}


def _is_news(record: logging.LogRecord) -> bool:
    """Drop what matplotlib says of each root sign in mplhep's fonts, which it then draws well."""
    return "__radical" not in record.getMessage()


@contextmanager
def hep_style(look: FigureSettings | None = None) -> Iterator[None]:
    """Make and save figures inside it. The caller's settings come back afterwards."""
    look = look or FigureSettings()
    style = getattr(mplhep.style, "LHCb2" if look.style == "LHCb" else look.style)
    fonts = {"font.family": list(_SERIF_FONTS if style["font.family"] == "serif" else _FONTS)}
    logging.getLogger("matplotlib.mathtext").addFilter(_is_news)
    token = _LOOK.set(look)
    try:
        with (
            matplotlib.style.context([style, _SMALLER_CANVAS, fonts], after_reset=True),
            shared_lettering(look.style),
        ):
            yield
    finally:
        _LOOK.reset(token)


def _look() -> FigureSettings:
    return _LOOK.get(FigureSettings())


@cache
def _width_em(character: str) -> float:
    """Zero if it cannot be drawn."""
    for font in (get_font(findfont(name)) for name in _FONTS):
        if character.isprintable() and font.get_char_index(ord(character)):
            font.set_size(10, 72)
            # At least a little, since accents have no width. FreeType counts in 2⁻¹⁶ pixels.
            return max(0.1, font.load_char(ord(character)).linearHoriAdvance / 2**16 / 10)
    return 0


def _label_width_em(label: str) -> float:
    """Estimate the width of a label, where each command of LaTeX counts as one letter."""
    plain = re.sub(r"\\(bar|overline|hat|tilde|math\w\w|text|rm)\b|[${}^_]", "", label)
    return sum(map(_width_em, re.sub(r"\\[A-Za-z]+", "n", plain)))


def literal(text: str, max_em: float = 11.5) -> str:
    """Return a user's text as a label: never mathtext, never a missing glyph, never too wide."""
    text = "".join(each if _width_em(each) else code_point(each) for each in text)
    widths = np.array([_width_em(each) for each in text])
    if widths.sum() > max_em:
        # Long names tend to differ at one of their ends.
        head, tail = (sum(each.cumsum() < (max_em - 1) / 2) for each in (widths, widths[::-1]))
        text = f"{text[:head]}…{text[-tail:]}"
    return text.replace("$", r"\$")


def typeset(label: str, max_em: float = 26) -> str:
    """Return a user's label with its LaTeX as mathtext, and all else as `literal` text."""
    pieces = pieces_of(label)
    if len(pieces) == 1 or fault_of(label):
        return literal(label.replace(r"\$", "$"), max_em)
    return "".join(
        f"${piece}$" if place % 2 else literal(piece.replace(r"\$", "$"), max_em)
        for place, piece in enumerate(pieces)
    )


def label_of(name: str, usual: str) -> str:
    """Return the config's label for a process or a region, or else the usual one."""
    given = _look().labels.get(name)
    return usual if given is None else typeset(given, 14)


def luminosity_label(luminosity_fb: float, beta: float | None = None) -> str:
    label = f"{exact(luminosity_fb)} {_PER_FB}"
    return label if beta is None else f"{label}, β = {percent(beta)}"


def _name_experiment(figure: Figure, at: tuple[float, float], frame: Any, left: str) -> list[Text]:
    """Write the experiment in bold, and its label after it."""
    look = _look()
    size = {"ALICE": 15, "LHCb": 16}.get(look.style, 17)
    style: Style = {"size": size, "weight": "bold", "gid": _EXPERIMENT, "transform": frame}
    name = figure.text(
        *at, typeset(look.experiment), style="italic" if look.style == "ATLAS" else None, **style
    )
    says_so = left.startswith(_SIMULATION) and _SIMULATION.lower() not in look.label.lower()
    words = " ".join(filter(None, [_SIMULATION * says_so, typeset(look.label)]))
    label = Annotation(
        words,
        (1, at[1]),
        (4 * bool(look.experiment), 0),
        xycoords=(name, frame),
        textcoords="offset points",
        size=12.5,
        style="normal" if look.style == "ATLAS" else "italic",
        annotation_clip=False,
    )
    figure.add_artist(label)
    return [name, label]


def _with_energy(conditions: str) -> str:
    look = _look()
    if look.energy_tev is None:
        return conditions
    energy = f"{exact(look.energy_tev)} TeV"
    if look.style == "CMS" and _PER_FB in conditions:
        return conditions.replace(_PER_FB, f"{_PER_FB} ({energy})", 1)
    return ", ".join(filter(None, [rf"$\sqrt{{s}}$ = {energy}", conditions]))


def heading(axes: Axes, left: str, right: str = "", height: float = 1.02) -> None:
    """Write above the axes. The user's experiment and label take the place of `left`."""
    look, figure = _look(), axes.get_figure(root=True)
    assert figure is not None
    if look.experiment or look.label:
        texts = _name_experiment(figure, (0, height), axes.transAxes, left)
    else:
        texts = [axes.text(0, height, left, transform=axes.transAxes, size=12, style="italic")]
    place: Style = {"transform": axes.transAxes, "ha": "right"}
    texts.append(axes.text(1, height, _with_energy(right), size=12, **place))
    width = sum(_label_width_em(each.get_text()) * float(each.get_fontsize()) for each in texts)
    room = 0.92 * 72 * axes.bbox.width / figure.dpi
    for text in texts if width > room else ():
        text.set_fontsize(float(text.get_fontsize()) * room / width)


def origin_of(backgrounds: int, *, with_data: bool) -> str:
    """Say how complete the background is, since a figure travels without the page."""
    source = "Data and MC" if with_data else _SIMULATION
    if not backgrounds:
        return "Data" if with_data else source
    return f"{source}, {backgrounds} background{'s' * (backgrounds != 1)}"


def origin(inference: Fitted, *, with_data: bool = False) -> str:
    """Return `origin_of` the backgrounds of a fit."""
    count = len(inference.backgrounds)
    return origin_of(count, with_data=with_data or bool(inference.estimates))


def new_axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure()
    return figure, figure.add_subplot(xlabel=x_label, ylabel=y_label)


def simulated_figure(width: float, height: float) -> Figure:
    """Return a figure without a heading, which `save` calls a simulation beside the experiment."""
    return Figure(figsize=(width, height), label=_SIMULATION)


def two_panels(
    x_label: str, y_label: str, *, left: float = 0.135, right: float = 0.96, width: float = 6.4
) -> tuple[Figure, Axes, Axes]:
    figure = Figure(figsize=(width, 6.2))
    grid = {"hspace": 0.06, "left": left, "right": right, "bottom": 0.1, "top": 0.94}
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(3.2, 1), gridspec_kw=grid)
    upper.set_ylabel(y_label)
    lower.set_xlabel(x_label)
    return figure, upper, lower


def key(**style: Any) -> Line2D:
    """Return a line for the legend alone."""
    return Line2D([], [], **{"color": "black", **style})


def draw_expected(axes: Axes, x: ArrayLike, bands: NDArray[np.float64]) -> list[Entry]:
    # An infinite band runs off the top of the axes.
    bands = np.minimum(bands, 1e6 * positive_range(bands)[1]) if np.isinf(bands).any() else bands
    two = axes.fill_between(x, bands[:, 0], bands[:, 4], color=TWO_SIGMA, linewidth=0)
    one = axes.fill_between(x, bands[:, 1], bands[:, 3], color=ONE_SIGMA, linewidth=0)
    (median,) = axes.plot(x, bands[:, 2], "--", color="black")
    return [(median, "Expected"), (one, "±1σ"), (two, "±2σ")]


def name_rows(axes: Axes, names: Sequence[str], max_em: float = 14.5) -> None:
    axes.set_yticks(range(len(names)), [literal(name, max_em) for name in names], size=11)
    axes.set_yticks([], minor=True)
    axes.tick_params("y", which="both", left=False, right=False)


def log_ticks(axis: Axis, low: float, high: float) -> None:
    decades = np.arange(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)

    def within(multiples: Sequence[int]) -> list[float]:
        ticks = np.outer(10.0**decades, multiples).ravel()
        return ticks[(ticks >= low * 0.999) & (ticks <= high * 1.001)].tolist()

    def label(value: float, _: int) -> str:
        plain = few or (low > 1e-4 and high < 1e4)
        return f"{value:g}" if plain else f"$10^{{{round(math.log10(value))}}}$"

    few = high / low < 300
    axis.set_major_locator(FixedLocator(within([1, 2, 5] if few else [1]), nbins=10))
    axis.set_minor_locator(FixedLocator(within(range(2, 10)) if high / low < 1e5 else []))
    axis.set_major_formatter(FuncFormatter(label))
    axis.set_minor_formatter("")


def positive_range(*series: ArrayLike) -> tuple[float, float]:
    """Return a range for a logarithmic axis, with a margin."""
    values = np.concatenate([np.ravel(np.asarray(each, float)) for each in series])
    values = values[(values > 0) & (values < math.inf)]
    return values.min() / 1.5, values.max() * 1.2


def legend(axes: Axes, entries: Sequence[Entry], **options: Any) -> None:
    # Some matplotlib releases drop a label that starts with an underscore.
    box = axes.legend([handle for handle, _ in entries], [" "] * len(entries), **options)
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set_text(label)


def legend_above(
    axes: Axes,
    entries: Sequence[Entry],
    low: float,
    high: float,
    *,
    log: bool = False,
    title: str = "",
) -> float:
    """Show `low` to `high` with the legend clear above. Returns the height that this range has."""
    columns = 3 if max((_label_width_em(label) for _, label in entries), default=0) < 7.5 else 2
    legend(axes, entries, loc="upper left", ncols=columns, title=title or None, alignment="left")
    inches = axes.bbox.height / axes.figure.dpi
    height = (
        1 - (math.ceil(len(entries) / columns) + bool(title) + 0.9) * _LEGEND_ROW_INCHES / inches
    )
    if log:
        axes.set_ylim(low, low * (high / low) ** (1 / height))
        axes.set_yscale("log")
        log_ticks(axes.yaxis, *axes.get_ylim())
    else:
        axes.set_ylim(low, low + (high - low) / height)
    return height


def save(figure: Figure, folder: Path, name: str) -> None:
    """Write a PDF and a PNG. A figure without a heading gets a strip on top for the experiment."""
    folder.mkdir(parents=True, exist_ok=True)
    look, (width, height), box = _look(), figure.get_size_inches(), None
    if (look.experiment or look.label) and all(t.get_gid() != _EXPERIMENT for t in figure.texts):
        corner = 0.015, 1 + 0.05 / height
        _name_experiment(figure, corner, figure.transFigure, str(figure.get_label()))
        box = Bbox.from_bounds(0, 0, width, height + 0.35)
    # Without a date, the same results give the same file.
    figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None}, bbox_inches=box)
    figure.savefig(folder / f"{name}.png", bbox_inches=box, pil_kwargs={"compress_level": 3})
