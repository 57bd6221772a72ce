"""Where the generators are installed, and how their programs are run."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from .errors import SimulationError

PACKAGES = {"mg5amcnlo": "madgraph", "pythia8": "tools", "delphes": "tools"}


@dataclass(frozen=True)
class Generators:
    root: Path = field(
        default_factory=lambda: Path(os.environ.get("HH_GENERATORS", ".generators")).resolve()
    )

    @property
    def tools(self) -> Path:
        return self.root / "tools"

    @property
    def madgraph(self) -> Path:
        return self.root / "madgraph" / "MG5_aMC"

    @property
    def installed(self) -> bool:
        return (self.root / "installed").exists()

    def versions(self) -> dict[str, str]:
        versions = {}
        for package, environment in PACKAGES.items():
            record = next((self.root / environment / "conda-meta").glob(f"{package}-[0-9]*"), None)
            if record is None:
                raise SimulationError(
                    f"{package} is not installed in {self.root}. Run `make generators`, "
                    "or set HH_GENERATORS to the folder that it made."
                )
            versions[package] = record.name.split("-")[1]
        return versions

    def run(self, command: Sequence[object], folder: Path, log: Path) -> None:
        environment = {
            "PATH": f"{self.root}/madgraph/bin:{os.defpath}",
            "HOME": str(folder.resolve()),  # keeps a user's own MadGraph settings out
            "PYTHIA8DATA": f"{self.tools}/share/Pythia8/xmldoc",
            "ROOT_INCLUDE_PATH": f"{self.tools}/include",
            "CONDA_BUILD_SYSROOT": str(next(self.tools.glob("*-conda-linux-gnu/sysroot"))),
            "OMP_NUM_THREADS": "1",
        }
        with log.open("a") as stream:
            status = subprocess.run(
                [str(word) for word in command],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
            ).returncode
        if status:
            raise SimulationError(f"{Path(str(command[0])).name} ended with {status}; see {log}")

    def built(self, name: str, recipe: str, build: Callable[[Path, Path], None]) -> Path:
        """Return the folder that `build(folder, log)` filled, once for each recipe."""
        digest = hashlib.sha256(f"{self.versions()}{recipe}".encode()).hexdigest()[:12]
        folder = self.root / "built" / f"{name}-{digest}"
        folder.parent.mkdir(exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not (folder / "done").exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder, folder / "log")
                (folder / "done").touch()
        return folder

    def compiled(self, source: Path, libraries: Sequence[str]) -> Path:
        """Build a C++ file against the installed ROOT, Pythia and Delphes; return its program."""

        def compile_(folder: Path, log: Path) -> None:
            compiler = next((self.tools / "bin").glob("*-conda-linux-gnu-g++"))
            flags = ["-O3", "-std=c++23", f"-I{self.tools}/include", f"-L{self.tools}/lib"]
            links = [f"-Wl,-rpath,{self.tools}/lib", *(f"-l{library}" for library in libraries)]
            self.run([compiler, *flags, source, "-o", source.stem, *links], folder, log)

        recipe = "".join(path.read_text() for path in (source, *sorted(source.parent.glob("*.h"))))
        return self.built(source.stem, recipe, compile_) / source.stem
