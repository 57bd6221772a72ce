"""A table of unformatted cells, so that the page, CSV and LaTeX all show the same numbers."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass

from ...stats.result import Estimate
from ..wording import exact, rounded, with_error


class Exact(float):
    """A setting or a quoted number, which is shown without rounding."""


Cell = str | int | float | Estimate | None


@dataclass(frozen=True)
class Table:
    #: Of its files.
    name: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def columns_holding(self, *kinds: type) -> list[bool]:
        indices = range(len(self.columns))
        return [any(isinstance(row[i], kinds) for row in self.rows) for i in indices]

    @property
    def numeric(self) -> list[bool]:
        return self.columns_holding(int, float, Estimate, type(None))


def cell_text(cell: Cell) -> str:
    match cell:
        case None:
            return "–"
        case str():
            return cell
        case Estimate():
            return with_error(cell.value, cell.error)
        case Exact() | int():
            return exact(cell)
        case _:
            return rounded(cell)


def _inert(field: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(field, str) and field.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{field}" if is_formula else field


def to_csv(table: Table) -> str:
    """Write the table at full precision, with each error in a column of its own."""
    uncertain = table.columns_holding(Estimate)

    def fields(cells: Sequence[Cell], errors: Sequence[Cell]) -> list[Cell]:
        pairs = zip(cells, errors, uncertain, strict=True)
        return [_inert(f) for cell, error, both in pairs for f in (cell, error)[: 1 + both]]

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(fields(table.columns, [f"{title} error" for title in table.columns]))
    for row in table.rows:
        values = [cell.value if isinstance(cell, Estimate) else cell for cell in row]
        errors = [cell.error if isinstance(cell, Estimate) else None for cell in row]
        writer.writerow(fields(values, errors))
    return text.getvalue()
