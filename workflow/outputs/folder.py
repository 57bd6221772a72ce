"""The folder that users read. It holds one run's results, and other files in it are left alone."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from ...common.files import file_digest, scratch_folder, write_whole
from ..errors import WorkflowError
from ..execution.cache import outputs_of
from ..terminal import say

_MAX_LISTED = 10
#: These stages only draw the results of others, so a change in them makes no file untrue.
_DRAWN = ("limit_figures", "scan_figures", "report")
_InsideFolder = Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]


class _Manifest(BaseModel):
    format: Literal[1] = 1
    #: The cache's name for each stage that the files come from.
    stages: dict[str, str] = {}
    #: The digest of each file that we wrote. While it is being replaced, a file has two.
    files: dict[_InsideFolder, list[str]]


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Not in cache/, which users delete.
        self._own = path / ".hh-analysis"

    @contextmanager
    def locked(self, names: Iterable[str]) -> Iterator[None]:
        """Wait for other runs, then check that files with these names can be written."""
        self._own.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._own / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            say(f"Waiting for another run in {self.path}")
            lock.acquire()
        try:
            self._require_ours(names, self._manifest())
            yield
        finally:
            lock.release()

    def scratch(self, name: str) -> AbstractContextManager[Path]:
        return scratch_folder(self._own / name)

    def publish(
        self,
        files: Mapping[str, Path],
        stages: Mapping[str, str] | None = None,
        inputs: Sequence[Path] = (),
    ) -> list[str]:
        """Copy these files in, remove an earlier run's except `inputs`, and return those names."""
        before, read = self._manifest(), {path.resolve() for path in inputs}
        kept = {n: own for n, own in before.files.items() if (self.path / n).resolve() in read}
        return self._replace(files, dict(stages or {}), kept, before)

    def publish_stages(
        self, made: Mapping[str, Path], marks: Mapping[str, str], inputs: Sequence[Path]
    ) -> None:
        """Publish the outputs of these stages, and keep the earlier run's unless they disagree.

        `marks` are further keys that must agree with those which `add` has left.
        """
        before, files = self._manifest(), outputs_of(made.values())
        stages = {name: path.name for name, path in made.items()}
        changed = [name for name in stages if before.stages.get(name) != stages[name]]
        new = outputs_of(made[name] for name in changed)
        lost = [name for name in files if name not in new and not self._is_ours(name, before)]
        results = {name: key for name, key in {**stages, **marks}.items() if name not in _DRAWN}
        agrees = all(before.stages.get(name, key) == key for name, key in results.items())
        # A later stage may have written a fuller file of the same name.
        restores = all(file_digest(files[name]) in before.files.get(name, ()) for name in lost)
        if not (before.stages and agrees and restores):
            self.publish(files, stages, inputs)
        elif changed or lost:
            self.add({name: files[name] for name in (*new, *lost)}, stages)

    @property
    def stages(self) -> Collection[str]:
        """The stages whose results the folder holds."""
        return self._manifest().stages.keys()

    def add(self, files: Mapping[str, Path], stages: Mapping[str, str]) -> None:
        """Copy in more files of the run that the folder holds, and keep all its others."""
        before = self._manifest()
        self._replace(files, before.stages | dict(stages), before.files, before)

    def _replace(
        self,
        files: Mapping[str, Path],
        stages: dict[str, str],
        kept: Mapping[str, list[str]],
        before: _Manifest,
    ) -> list[str]:
        outdated = sorted(before.files.keys() - files.keys() - kept.keys())
        self._require_ours([*files, *outdated], before)
        new = {name: [file_digest(path)] for name, path in files.items()}

        # Copy first and rename afterwards, so that a full disk changes nothing.
        with self.scratch("copies") as scratch:
            copies = {n: shutil.copyfile(files[n], scratch / str(i)) for i, n in enumerate(files)}
            both = {n: before.files.get(n, []) + new.get(n, []) for n in before.files | new}
            self._save(_Manifest(files=both))
            # All old files go before a new one comes, so even a kill cannot mix two runs.
            for name in [*outdated, *files]:
                (self.path / name).unlink(missing_ok=True)
            for name, copy in copies.items():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                copy.replace(self.path / name)
        unchanged = {name: own for name, own in kept.items() if self._is_ours(name, before)}
        self._save(_Manifest(stages=stages, files=unchanged | new))
        return outdated

    def publish_scan(self, files: Mapping[str, Path], inputs: Sequence[Path]) -> None:
        """Publish files of no stage. Unless all are there already, they replace the earlier run."""
        before = self._manifest()
        if all(
            self._is_ours(name, before) and before.files[name] == [file_digest(path)]
            for name, path in files.items()
        ):
            return
        if "cutflow.json" in self.publish(files, inputs=inputs):
            say(f"This replaces an analysis' results in {self.path}. Its command restores them.")

    def _manifest(self) -> _Manifest:
        try:
            return _Manifest.model_validate_json((self._own / "manifest.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return _Manifest(files={})

    def _save(self, manifest: _Manifest) -> None:
        write_whole(self._own / "manifest.json", manifest.model_dump_json(indent=1).encode())

    def _is_ours(self, name: str, manifest: _Manifest) -> bool:
        path = self.path / name
        is_plain_file = path.is_file() and not path.is_symlink()
        return is_plain_file and file_digest(path) in manifest.files.get(name, [])

    def _require_ours(self, names: Iterable[str], manifest: _Manifest) -> None:
        in_the_way = set()
        for name in names:
            path = self.path / name
            if _is_taken(path) and not self._is_ours(name, manifest):
                in_the_way.add(path)
            folders = (self.path / folder for folder in Path(name).parents)
            in_the_way.update(each for each in folders if _is_taken(each) and not each.is_dir())
        if in_the_way:
            raise WorkflowError(
                "This run would replace or remove files that it did not write, or that were "
                "changed since. Move them, or choose another --output:"
                + "".join(f"\n  {path}" for path in sorted(in_the_way)[:_MAX_LISTED])
                + f"\n  and {len(in_the_way) - _MAX_LISTED} more" * (len(in_the_way) > _MAX_LISTED)
            )


def _is_taken(path: Path) -> bool:
    return path.is_symlink() or path.exists()
