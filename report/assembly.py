"""What all pages share: their figures and tables as files, and filling in a template."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from pydantic import TypeAdapter

from . import wording
from .figures import canvas
from .saved import LOOK_FILE
from .settings import FigureSettings
from .tables.latex import to_latex
from .tables.table import Table, cell_text, to_csv

#: Each figure's name, and a function with all the arguments from which it makes that figure.
Drawings = Iterable[tuple[str, partial[Figure]]]
#: Works like `write_figures`.
Painter = Callable[[Drawings, Path, FigureSettings], None]


def write_figures(drawings: Drawings, folder: Path, look: FigureSettings | None = None) -> None:
    """Draw each figure in the shared style, and write it as PDF and PNG."""
    with canvas.hep_style(look):
        for name, drawing in drawings:
            canvas.save(drawing(), folder, name)


def write_look(look: FigureSettings, folder: Path) -> None:
    """Record how the figures look, so that they can be drawn again in the same way."""
    (folder / LOOK_FILE).write_bytes(TypeAdapter(FigureSettings).dump_json(look, indent=1))


def write_tables(tables: Iterable[Table], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for table in tables:
        (folder / f"{table.name}.csv").write_bytes(to_csv(table).encode())
        (folder / f"{table.name}.tex").write_bytes(to_latex(table).encode())


def pictures_in(folder: Path) -> dict[str, bytes]:
    return {path.stem: path.read_bytes() for path in folder.glob("*.png")}


def fill_template(name: str, pictures: Mapping[str, bytes], **values: Any) -> str:
    """`pictures` holds each figure's PNG, by name."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = cell_text
    encoded = {name: base64.b64encode(png).decode() for name, png in pictures.items()}
    return environment.get_template(name).render(pictures=encoded, words=wording, **values)
