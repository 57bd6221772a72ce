"""Tells the formats apart by their branches."""

from __future__ import annotations

from collections.abc import Container
from types import ModuleType

from . import delphes, nanoaod


def reader_for(branches: Container[str]) -> ModuleType:
    return nanoaod if any(mark in branches for mark in nanoaod.MARKS) else delphes
