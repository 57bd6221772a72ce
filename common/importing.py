"""The user's own modules: which they are, and how those beside a file are imported."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType

from .reading import installed_folders

_imported_for_files: set[str] = set()


def is_ours(module_name: object) -> bool:
    return str(module_name).partition(".")[0] == __name__.partition(".")[0]


def _source(module: ModuleType) -> str:
    """Return its Python file, or its folder if it is a package without one."""
    names = vars(module)
    if (file := names.get("__file__")) is None:
        spec = names.get("__spec__")
        return next(iter(getattr(spec, "submodule_search_locations", None) or ()), "")
    return str(file) if str(file).endswith(".py") else ""


def users_modules() -> dict[str, ModuleType]:
    """Return the loaded modules that are neither installed nor ours."""
    installed = installed_folders()
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if not is_ours(name)
        and isinstance(module, ModuleType)
        and module.__name__ == name
        and (source := _source(module))
        and not source.startswith(installed)
        and not str(Path(source).resolve()).startswith(installed)
    }


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Find modules in this folder too, and keep a note of the user's that get imported."""
    before, was_off = set(sys.modules), sys.dont_write_bytecode
    # Last, so that a stats.py or a hist.py there cannot stand in for a library.
    sys.path.append(str(folder))
    # Python takes stored bytecode for current after an edit of the same size in the same second.
    sys.dont_write_bytecode = True
    invalidate_caches()
    try:
        yield
    finally:
        if new := sys.modules.keys() - before:
            _imported_for_files.update(new & users_modules().keys())
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = was_off


def forget_imported() -> None:
    """Make the next import read those again: they may have changed, or be another file's."""
    while _imported_for_files:
        sys.modules.pop(_imported_for_files.pop(), None)


def provide(modules: Mapping[str, ModuleType]) -> None:
    """Make these the modules that an import of their names gives."""
    for name, module in modules.items():
        if sys.modules.get(name) is not module:
            sys.modules[name] = module
            _imported_for_files.add(name)
