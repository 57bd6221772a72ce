"""Carries a user's functions and classes to workers that have none of the user's files."""

from __future__ import annotations

import hashlib
import io
import pickle
import re
import site
import sys
import sysconfig
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Generic, TypeVar

from .errors import AnalysisError

Content = TypeVar("Content")

#: cloudpickle gives each class a random name of this form, which says nothing of its content.
_RANDOM_NAME = re.compile(rb"\x8c [0-9a-f]{12}4[0-9a-f]{3}[89ab][0-9a-f]{15}")


def _users_modules() -> list[ModuleType]:
    """The loaded modules that are neither installed nor ours."""
    # A software stack may put its libraries anywhere on the path, but pip leaves its records there.
    with_records = (each for each in sys.path if any(Path(each).glob("*.dist-info")))
    folders = (*site.getsitepackages(), *with_records, sysconfig.get_path("stdlib"))
    installed = tuple(f"{Path(folder).resolve()}/" for folder in folders)
    return [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] != __name__.partition(".")[0]
        and isinstance(module, ModuleType)
        and module.__name__ == name
        and (file := str(vars(module).get("__file__"))).endswith(".py")
        and not str(Path(file).resolve()).startswith(installed)
    ]


def _code(filename: str, arguments: tuple[Any, ...]) -> CodeType:
    return CodeType(*arguments).replace(co_filename=filename)


def _dumps(content: object) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        """Keeps the names of files, which cloudpickle may drop and errors need."""

        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, CodeType):
                return _code, (part.co_filename, self.dispatch_table[CodeType](part)[1])
            return super().reducer_override(part)

    file = io.BytesIO()
    Pickler(file).dump(content)
    return file.getvalue()


@lru_cache(maxsize=8)
def _opened(pickled: bytes) -> object:
    return pickle.loads(pickled)  # made by Shipped.of in this run, never read from a file


@dataclass(frozen=True)
class Shipped(Generic[Content]):
    """An object with all the user's code and data that it refers to."""

    pickled: bytes = field(repr=False)

    @staticmethod
    def of(content: Content) -> Shipped[Content]:
        import cloudpickle

        already = cloudpickle.list_registry_pickle_by_value()
        modules = [module for module in _users_modules() if module.__name__ not in already]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return Shipped(_dumps(content))
        except Exception as error:  # it runs the objects' own code
            raise AnalysisError(
                f"The definition uses something that cannot be sent to workers ({error}). "
                "Open files and connections inside the function that needs them."
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)

    @property
    def fingerprint(self) -> str:
        """For cache keys: it changes with the code, and with every value that the code uses."""
        return hashlib.sha256(_RANDOM_NAME.sub(b"", self.pickled)).hexdigest()

    def open(self) -> Content:
        return _opened(self.pickled)  # type: ignore[return-value]
