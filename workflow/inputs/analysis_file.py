"""Runs the file that the user names with `--analysis`: the only code of theirs that we run."""

from __future__ import annotations

import runpy
from pathlib import Path
from typing import Any

from ...common.blame import cause_of, line_of
from ...common.errors import DefinitionError
from ...common.importing import forget_imported, importing_from


def load_definition(path: str | Path) -> list[Any]:
    """Run a Python file, and return its list named `definition`.

    The file may import modules that lie beside it. Each call reads them again.

    >>> from hh_analysis import load_definition
    >>> _ = Path("mine.py").write_text(
    ...     "from hh_analysis import Cut\\n"
    ...     "definition = [Cut('pt_ll', lambda events: events.ll.pt, above=50)]"
    ... )
    >>> [item.name for item in load_definition("mine.py")]
    ['pt_ll']
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise DefinitionError(f"{path}: {'it is a folder' if path.is_dir() else 'no such file'}")
    forget_imported()
    try:
        with importing_from(path.resolve().parent):
            names = runpy.run_path(str(path), run_name="__analysis__")
    except DefinitionError:
        raise
    except (Exception, SystemExit) as error:
        raise DefinitionError(
            f"{line_of(error, [str(path)]) or path}: {cause_of(error)}"
        ) from error
    definition = names.get("definition")
    if not isinstance(definition, list | tuple):
        raise DefinitionError(f"{path}: it must have a list, as in definition = [Cut(…), …]")
    require_items(definition, f"{path}: ")
    return list(definition)


def require_items(definition: Any, where: str = "") -> None:
    from ...models.classifier import Classifier
    from ...processors.definition.items import Item

    for place, item in enumerate(definition, start=1):
        if not isinstance(item, Item | Classifier):
            hint = f"; write {item.__name__}(…)" if isinstance(item, type) else ""
            raise DefinitionError(
                f"{where}item {place} of the definition is a {type(item).__name__}, and no Cut, "
                "Objects, Pick, Histogram, Feature, Region, Weight, Shift, Estimate, Hypothesis or "
                f"Classifier{hint}"
            )
    if sum(isinstance(item, Classifier) for item in definition) > 1:
        raise DefinitionError(f"{where}the definition has several classifiers, and can use one")
