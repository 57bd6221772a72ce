"""Time and the client's memory against the number of selected events: `python -m benchmarks.scale`.

The events are slightly altered copies of bundled ones that pass the paper's cuts, half of them
signal. They are good for timing, and for nothing else. Two folds train for one epoch.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import awkward as ak
import click
import numpy as np
import psutil
import uproot

from benchmarks.markdown import table
from benchmarks.release import release_samples
from hh_analysis import Analysis, Executor, load_config
from hh_analysis.processors.settings import SelectionSettings
from hh_analysis.workflow.production.worth import cuts_passed

FILE_EVENTS = 500_000
_BASKET_EVENTS = 50_000
_SOURCES = {"hh": "hh/boosted_000.root", "tt": "tt/*_000.root"}
_METADATA = {"hh": {"xsec_fb": 0.005, "signal": True}, "tt": {"xsec_fb": 1.0}}


def passing_events(pattern: str) -> dict[str, ak.Array]:
    parts = defaultdict(lambda: defaultdict(list))
    for path in sorted(release_samples().glob(pattern)):
        passes = cuts_passed(str(path), SelectionSettings()).all(axis=0)
        with uproot.open(path) as file:
            for name, column in file["Delphes"].arrays(filter_name="*.*", how=dict).items():
                collection, leaf = name.split(".")
                if collection != "Event":
                    parts[collection][leaf].append(column[passes])
    return {
        name: ak.zip({leaf: ak.concatenate(own) for leaf, own in leaves.items()})
        for name, leaves in parts.items()
    }


def write_copies(path: Path, source: dict[str, ak.Array], seed: int) -> None:
    rng = np.random.default_rng(seed)
    with uproot.recreate(path, compression=uproot.LZ4(1)) as file:
        types = {name: column.type.content for name, column in source.items()}
        naming = {"counter_name": "{}_size".format, "field_name": "{}.{}".format}
        tree = file.mktree("Delphes", types, **naming)
        for _ in range(FILE_EVENTS // _BASKET_EVENTS):
            drawn = rng.integers(len(source["Jet"]), size=_BASKET_EVENTS)
            basket = {name: ak.to_packed(column[drawn]) for name, column in source.items()}
            longer, turn = rng.uniform([[1], [-0.1]], [[1.1], [0.1]], (2, len(drawn))).astype("f4")
            met = basket["MissingET"]
            tree.extend(
                basket | {"MissingET": ak.zip({"MET": met.MET * longer, "Phi": met.Phi + turn})}
            )


class TimedExecutor(Executor):
    """Adds up its workers' CPU time before they end."""

    seconds = 0.0

    def __exit__(self, *error: object) -> None:
        self.seconds += sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
        super().__exit__(*error)


def measure(fileset: Path, jet_energy_scale: float) -> list[str]:
    """Measure a run in a process of its own, whose peak memory is the client's."""
    config = load_config(
        network={"max_epochs": 1, "folds": 2}, variations={"jet_energy_scale": jet_energy_scale}
    )
    executor, seconds = TimedExecutor(workers=2), []
    with tempfile.TemporaryDirectory(dir=fileset.parent) as output:
        analysis = Analysis(config, fileset=fileset, output=output, executor=executor)
        start = time.perf_counter()
        for stage in ("select", "train", "score", "limit"):
            folders = analysis.run(stage)
            seconds.append((time.process_time(), executor.seconds))
        cutflow = json.loads((folders["select"] / "outputs/cutflow.json").read_text())
    return [
        f"{sum(rows[-1]['events'] for rows in cutflow.values()):,}",
        *(f"{a + b:.0f} ({a:.0f})" for a, b in np.diff(seconds, axis=0, prepend=0)),
        f"{time.perf_counter() - start:.0f}",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB",
    ]


@click.command()
@click.option("--millions", type=int, multiple=True, default=(1, 10), help="Of selected events.")
@click.option("--jet-energy-scale", default=0.02, help="0 leaves out two of the three variations.")
@click.option("--fileset", type=Path, hidden=True)
def main(millions: tuple[int, ...], jet_energy_scale: float, fileset: Path | None) -> None:
    if fileset:
        print(json.dumps(measure(fileset, jet_energy_scale)))
        return
    sources, rows = {name: passing_events(pattern) for name, pattern in _SOURCES.items()}, []
    with tempfile.TemporaryDirectory() as folder:
        for count in millions:
            listed = {}
            for name, source in sources.items():
                paths = [Path(folder, f"{name}_{n}.root") for n in range(count)]
                for seed, path in enumerate(paths):
                    if not path.exists():
                        write_copies(path, source, seed)
                listed[name] = {"files": list(map(str, paths)), "metadata": _METADATA[name]}
            (fileset := Path(folder, "fileset.json")).write_text(json.dumps(listed))
            options = f"--fileset={fileset}", f"--jet-energy-scale={jet_energy_scale}"
            command = [sys.executable, "-m", "benchmarks.scale", *options]
            rows.append(json.loads(subprocess.check_output(command)))
            print(rows[-1], file=sys.stderr)
    print("CPU seconds of all processes, and in brackets of the client.\n")
    header = [
        "Selected events",
        "select",
        "train",
        "score",
        "limit",
        "Wall seconds",
        "Client's peak",
    ]
    print(table(header, rows))


if __name__ == "__main__":
    main()
