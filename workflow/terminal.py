"""What the terminal shows. Names come from users, so nothing is read as markup."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

from ..report.cutflow_wording import SIMULATED_DECAYS, SKIMMED
from ..report.wording import COUPLINGS, allowed_values, with_error
from ..stats.result import Scans

#: The cutflow shows an MC error above this share of its number.
_LARGE_MC_ERROR = 0.1
_ACTIVITIES = {
    "plots": "Drawing the histograms",
    "select": "Filling cutflows",
    "weights": "Taking the bundled weights",
    "model": "Taking the given model",
    "fit": "Training the classifier",
    "score": "Scoring events",
    "inference": "Fitting",
    "scans": "Scanning",
    "report": "Drawing the report",
}


def _console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(text: str, *, stderr: bool = False) -> None:
    _console(stderr=stderr).print(_printable(text), soft_wrap=True)


def announce(stage: str) -> None:
    say(f"{_ACTIVITIES[stage]}…", stderr=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    # Time left is estimated over a day, since one step can take many minutes.
    with Progress(*columns, console=_console(stderr=True), speed_estimate_period=86400) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for position, name in enumerate(header):
        table.add_column(name, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_printable, row))
    console = _console()
    # Any narrower, rich would break numbers in two.
    numbers = list(zip(header, *rows, strict=True))[1:]
    widths = [max(8, len(header[0])), *(max(8, *map(len, column)) for column in numbers)]
    console.width = max(console.width, 110, sum(3 + width for width in widths))
    console.print(table)


def _is_uncertain(row: Mapping[str, Any]) -> bool:
    return (row["xsec_error_fb"] or 0) > _LARGE_MC_ERROR * abs(row["xsec_fb"] or 0)


def show_selection(cutflow: Mapping[str, list[dict[str, Any]]], summary: Mapping[str, Any]) -> None:
    def cell(row: Mapping[str, Any]) -> str:
        if row["filtered"]:
            return "–"
        if row["xsec_fb"] is None:
            return f"{row['events']} ev."
        if _is_uncertain(row):
            return with_error(row["xsec_fb"], row["xsec_error_fb"]).replace(" ", "")
        return f"{row['xsec_fb']:.4g}"

    def cells(own: list[dict[str, Any]]) -> list[str]:
        if hidden := len(summary["rows"]) - len(own):
            return [*map(cell, own), *["blinded"] * (hidden + 1)]
        return [*map(cell, own), str(own[-1]["events"])]

    rows = [[name, *cells(own)] for name, own in cutflow.items()]
    show_table("Cross section after each cut (fb)", ["process", *summary["rows"], "events"], rows)
    if any(_is_uncertain(row) for own in cutflow.values() for row in own if not row["filtered"]):
        say(f"± is the MC error, shown where it is above {_LARGE_MC_ERROR:.0%}.")
    if set(summary["kinds"].values()) != {"data"}:
        say(SIMULATED_DECAYS)
    if any(row["filtered"] for own in cutflow.values() for row in own):
        say(SKIMMED)
    for location, reason in summary["skipped"].items():
        say(f"Skipped {location}: {reason}")


def show_notes(result: Mapping[str, Any]) -> None:
    for note in result["notes"]:
        say(note)


def show_limit(limit: Mapping[str, Any], name: str = "μ", observed: str = "Observed") -> None:
    """Print the limit to quote and the significance, after the other method's limit if toys ran."""
    toys, level = limit["toys"], f"{100 * limit['cl']:g}% CL"
    asymptotic = {"expected": limit["expected"][2], "observed": limit["observed"]}
    by_formulae = {kind: f"{mu:.4g}" for kind, mu in asymptotic.items() if mu is not None}
    by_toys = {
        kind: with_error(toys[kind] or math.inf, toys[f"{kind}_error"] or math.inf)
        for kind in by_formulae
        if toys
    }
    if limit["quoted"] == "toys":
        quoted, band, source = by_toys, toys["expected_band"], f", from {toys['toys']} toys"
        other, other_source = by_formulae, "the asymptotic formulae"
    else:
        quoted, band, source = by_formulae, limit["expected"], ""
        other, other_source = by_toys, f"{toys['toys']} toys" if toys else ""
    for kind, value in other.items():
        say(f"From {other_source}, {observed.lower() if kind == 'observed' else kind}: {value}")
    edges = ["∞" if edge in (None, math.inf) else f"{edge:.4g}" for edge in band]
    bands = "1σ: {1} to {3}; 2σ: {0} to {4}".format(*edges)
    say(f"Expected limit at {level}: {name} < {quoted['expected']} ({bands}){source}")
    if "observed" in quoted:
        say(f"{observed} limit at {level}: {name} < {quoted['observed']}{source}")
    rough = ", from the asymptotic formulae: only a rough guide" * (limit["quoted"] == "toys")
    significance = limit["significance"]
    for kind, label in ("expected", "Expected"), ("observed", observed):
        if significance[kind] is not None:
            p0 = significance[f"p0_{kind}"]
            say(f"{label} significance: {significance[kind]:.4g}σ (p₀ = {p0:.3g}){rough}")
    say(f"Fitted by {limit['engine']}.")


def show_couplings(scans: Scans, observed: str) -> None:
    """Show each coupling's 95% interval from the likelihood, and what the limits would allow."""
    for key, scan in scans.couplings.items():
        (symbol, _, decimals), curves = COUPLINGS[key], scan.likelihood
        assert curves is not None
        standard = allowed_values((curves.expected or curves.fitted).interval_95, decimals)
        without = allowed_values(scan.allowed.with_systematics, decimals)
        say(
            f"Expected {symbol} at 95% CL: {standard} if the Standard Model holds. "
            f"Without any Higgs pairs, the limits would allow {without}."
        )
        if curves.expected:
            fitted = allowed_values(curves.fitted.interval_95, decimals)
            say(f"{observed} {symbol} at 95% CL: {fitted}")


def show_results(
    results: Mapping[str, Any], limit: Mapping[str, Any], scans: Scans | None = None
) -> None:
    """Show results.json of an analysis or a combination, and end with the limit to quote."""
    config, point = results["config"], results["working_point"]

    def cell(quantity: str, answer: str) -> str:
        value, errors = results[quantity][answer], results[f"{quantity}_mc_error"]
        return "–" if value is None else with_error(value, errors[answer] if errors else 0)

    answers = {
        "stat_only": "binned, statistics only",
        "with_systematics": "binned, full model",
        "single_bin": "one bin, full model",
        "counting": "counting formula (2σ)",
    }
    beta = "" if config["beta"] is None else f", β = {config['beta']:g}"
    name = f"preset {results['preset']}" if point else "combination"
    show_table(
        f"Expected at {config['luminosity_fb']:g} fb⁻¹{beta} (± MC error)",
        [name, "significance (σ)", "limit on σ/σ_SM"],
        [[label, cell("significance", key), cell("limit", key)] for key, label in answers.items()],
    )
    if point:
        background = with_error(point["background_events"], point["background_error"])
        say(
            f"AUC {results['auc']:.3f}. Above the working point: {point['signal_events']:.3g} "
            f"signal and {background} background events."
        )
    say(f"Backgrounds included: {', '.join(results['backgrounds'])}")
    show_notes(results)
    if fit := results["best_fit"]:
        down = "" if fit["error_down"] is None else f" −{fit['error_down']:.3g}"
        say(f"Best fit: σ/σ_SM = {fit['mu']:.3g} +{fit['error_up']:.3g}{down}")
    observed = "Pseudo-data" if results["observations"] == "injected" else "Observed"
    if scans:
        show_couplings(scans, observed)
    show_limit(limit, "σ/σ_SM", observed)
