"""Pickles a user's functions and classes together with all of the user's code that they need."""

from __future__ import annotations

import dis
import io
import os
import pickle
import re
import sys
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache, singledispatch
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal, NamedTuple

import cloudpickle
from numpy.lib.npyio import NpzFile

from .blame import cause_of
from .errors import DefinitionError
from .importing import importing_from, is_ours, users_modules
from .reading import installed_folders

_FILE_NAME = re.compile(r"(?=.*[./])[^\0\n]{1,1000}")
_MEMOISED = type(lru_cache(len))
_DISPATCHING = singledispatch(len).__code__  # type: ignore[attr-defined]


class Parcel(NamedTuple):
    content: Any
    #: The user's modules that its functions import only when they are called.
    modules: Mapping[str, ModuleType]


class Packed(NamedTuple):
    pickled: bytes
    #: The originals of the parcel's modules.
    modules: Mapping[str, ModuleType]
    #: The paths and the environment variables that the code may mean by its strings.
    paths: set[str]
    variables: set[str]


class _Arrays(dict[str, Any]):
    """Stands in for an open npz file."""

    @property
    def files(self) -> list[str]:
        return list(self)


def _code(filename: str, arguments: tuple[Any, ...]) -> CodeType:
    return CodeType(*arguments).replace(co_filename=filename)


def _memoised(function: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    return lru_cache(**options)(function)


def _dispatching(registry: Mapping[type, Callable[..., Any]]) -> Any:
    function = singledispatch(registry[object])
    for kind, each in registry.items():
        function.register(kind, each)
    return function


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _nested(constant) if isinstance(constant, CodeType) else ()


def _imports(function: FunctionType) -> Iterator[tuple[str, Any, int]]:
    """Yield what it imports only when it is called: the name, the list after it, and the level."""
    for code in _nested(function.__code__):
        steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                yield step.argval, names.argval, level.argval
        if {"import_module", "__import__"} & set(code.co_names):
            yield from ((each, None, 0) for each in code.co_consts if isinstance(each, str))


def _is_users_module(name: str) -> bool:
    if not name.isidentifier() or is_ours(name) or (spec := find_spec(name)) is None:
        return False
    places = [str(spec.origin)] if spec.has_location else spec.submodule_search_locations or []
    return any(not os.path.realpath(place).startswith(installed_folders()) for place in places)


class _Pickler(cloudpickle.Pickler):
    """Packs what cloudpickle would leave behind, and notes the names that the code holds."""

    def __init__(self, file: io.BytesIO, users: Mapping[str, ModuleType]) -> None:
        super().__init__(file)
        self._users = users
        self.functions: list[FunctionType] = []
        self._texts: set[str] = set()
        self._of_modules: list[tuple[str, str]] = []

    def persistent_id(self, part: Any) -> Any:
        if isinstance(part, str | PurePath):
            self._texts.add(str(part))

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, CodeType):  # with its file's name, which errors need
            return _code, (part.co_filename, self.dispatch_table[CodeType](part)[1])
        if isinstance(part, ModuleType) and part.__name__ in self._users:
            # Filled in afterwards, since modules may import each other.
            state = {n: v for n, v in vars(part).items() if n not in ("__builtins__", "__loader__")}
            state |= {"__spec__": None, **({"__path__": []} if "__path__" in state else {})}
            texts = ((name, v) for name, v in state.items() if isinstance(v, str | PurePath))
            self._of_modules += [(name, str(text)) for name, text in texts]
            return ModuleType, (part.__name__,), state
        if isinstance(part, _MEMOISED) and not self._is_importable(part):
            return _memoised, (part.__wrapped__, part.cache_parameters())
        is_dispatching = isinstance(part, FunctionType) and part.__code__ is _DISPATCHING
        if is_dispatching and not self._is_importable(part):
            return _dispatching, (dict(part.registry),)
        if isinstance(part, cached_property):  # it holds a lock
            return cached_property, (part.func,), {"attrname": part.attrname}
        if isinstance(part, NpzFile):
            return _Arrays, (dict(part),)
        reduced = super().reducer_override(part)
        if isinstance(part, FunctionType) and reduced is not NotImplemented:
            self.functions.append(part)
        return reduced

    def _is_importable(self, part: Any) -> bool:
        if part.__module__ in (*self._users, "__main__"):
            return False
        return getattr(sys.modules.get(part.__module__), part.__qualname__, None) is part

    @cached_property
    def _codes(self) -> list[CodeType]:
        return [code for function in self.functions for code in _nested(function.__code__)]

    @cached_property
    def names(self) -> set[str]:
        """The names of the variables and attributes that the user's code refers to."""
        return {name for code in self._codes for name in code.co_names}

    @property
    def texts(self) -> set[str]:
        """The strings and paths that the user's code can get at."""
        constants = {c for code in self._codes for c in code.co_consts if isinstance(c, str)}
        used = {text for name, text in self._of_modules if name in self.names}
        return self._texts - {text for _, text in self._of_modules} | used | constants

    @property
    def files(self) -> set[str]:
        """The paths that those may stand for, from the working folder or beside the code."""
        folders = {Path(code.co_filename).absolute().parent for code in self._codes}
        named = set(filter(_FILE_NAME.fullmatch, self.texts))
        paths = {str(folder / name.lstrip("/")) for folder in folders for name in named}
        return paths | set(map(os.path.expanduser, named))


class _LinelessPickler(_Pickler):
    """Leaves out the lines and the columns of the code, which an edit elsewhere moves."""

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, CodeType):
            part = part.replace(co_firstlineno=1, co_linetable=b"")
        return super().reducer_override(part)


class _AnonymousPickler(_Pickler):
    """Leaves out where the code stands. What it writes cannot be read again."""

    def persistent_id(self, part: Any) -> Any:
        if isinstance(part, CodeType):
            codes = list(_nested(part))
            constants = [c for code in codes for c in code.co_consts if not isinstance(c, CodeType)]
            return repr(([(code.co_code, code.co_names) for code in codes], constants))
        super().persistent_id(part)
        return "" if isinstance(part, str) and part.endswith((".py", ".pyc")) else None


@contextmanager
def _by_value(modules: Mapping[str, ModuleType]) -> Iterator[None]:
    added = modules.keys() - cloudpickle.list_registry_pickle_by_value()
    for name in added:
        cloudpickle.register_pickle_by_value(modules[name])
    try:
        yield
    finally:
        for name in added:
            cloudpickle.unregister_pickle_by_value(modules[name])


def _import_ahead(functions: list[FunctionType]) -> dict[str, ModuleType]:
    """Import the user's modules that these would import when called, and return them by name."""
    packages = set()
    for function in functions:
        for name, names, level in _imports(function):
            folder = Path(function.__code__.co_filename).absolute().parent
            top = str(function.__globals__.get("__package__") if level else name).partition(".")[0]
            # An import that fails does so again in the function, where the error names its line.
            with importing_from(folder), suppress(Exception):
                if top in sys.modules or _is_users_module(top):
                    packages.add(top)
                    __import__(name, function.__globals__, None, names or (), level)
    loaded = users_modules() if packages else {}
    return {name: loaded[name] for name in sorted(loaded) if name.partition(".")[0] in packages}


def pack(content: object, *, without: Literal["lines", "files"] | None = None) -> Packed:
    """`without` the lines or the files in which the code stands, the bytes serve to compare it."""
    kind = {None: _Pickler, "lines": _LinelessPickler, "files": _AnonymousPickler}[without]
    late: dict[str, ModuleType] = {}
    while True:
        users, file = users_modules(), io.BytesIO()
        pickler = kind(file, users)
        try:
            with _by_value(users):
                pickler.dump(Parcel(content, late) if late else content)
        except Exception as error:  # it runs the objects' own code
            raise DefinitionError(
                f"The definition uses something that cannot be sent to workers ({error}). "
                "Open files and connections inside the function that needs them."
            ) from error
        if (found := _import_ahead(pickler.functions)).keys() <= late.keys():
            reads_environment = {"environ", "getenv"} & pickler.names
            variables = pickler.texts & os.environ.keys() if reads_environment else set()
            return Packed(file.getvalue(), late, pickler.files, variables)
        late |= found


class _Unpickler(pickle.Unpickler):
    """Refuses what has been packed as a mere name in a module that workers may not have."""

    def __init__(self, pickled: bytes, lacking: Container[str]) -> None:
        super().__init__(io.BytesIO(pickled))  # made by `pack` in this run, never read from a file
        self._lacking = lacking

    def find_class(self, module: str, name: str) -> Any:
        if module in self._lacking:
            raise DefinitionError(f"{module}.{name} is of a kind that cannot be copied")
        return super().find_class(module, name)


def unpack(pickled: bytes, lacking: Container[str] = ()) -> Parcel:
    """Return a copy of what was packed, without the help of the modules that are `lacking`."""
    try:
        content = _Unpickler(pickled, lacking).load()
    except Exception as error:  # it imports libraries, and runs the objects' own code
        raise DefinitionError(
            f"The definition cannot be unpacked on a worker: {cause_of(error)}"
        ) from error
    return content if isinstance(content, Parcel) else Parcel(content, {})
