"""Tables and pages for the docs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from jinja2 import StrictUndefined, Template

from hh_analysis.report.wording import allowed_values, with_error
from hh_analysis.stats.result import Fitted, Sensitivity

#: The names of the fits, by their fields in `Answers`.
ANSWERS = {
    "counting": "counting",
    "stat_only": "statistics only",
    "single_bin": "one bin, full model",
    "with_systematics": "full model",
}
QUANTITIES = ("significance", "expected_limit")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def answer(fit: Fitted, quantity: str, name: str = "with_systematics") -> str:
    """Return one of a fit's `QUANTITIES`, with its MC error."""
    value, error = getattr(fit, quantity), getattr(fit, f"{quantity}_mc_error")
    return with_error(getattr(value, name), getattr(error, name))


def seeds_table(fit: Fitted, seeds: Sequence[Sensitivity], names: Iterable[str]) -> str:
    """Tabulate these `ANSWERS`, each beside those of several trainings."""
    rows = []
    for name in names:
        rows.append([ANSWERS[name]])
        for quantity in QUANTITIES:
            values = (f"{getattr(getattr(seed, quantity), name):.2f}" for seed in seeds)
            rows[-1] += [answer(fit, quantity, name), ", ".join(values)]
    return table(["", "Significance (σ)", "Three seeds", "Limit", "Three seeds"], rows)


def write_page(page: Path, values: Mapping[str, object]) -> None:
    """Fill the template of a page, which lies here under the page's name."""
    text = Path(__file__).with_name(f"{page.name}.j2").read_text()
    template = Template(text, undefined=StrictUndefined, keep_trailing_newline=True)
    wording = {"answer": answer, "allowed_values": allowed_values, "with_error": with_error}
    page.write_text(template.render(**wording, **values))
