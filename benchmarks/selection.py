"""Speed and memory of `select`: `python -m benchmarks.selection`.

The events are the bundled signal, repeated, with b-tags cleared at random until about 3% pass,
as in a sample with tight generator cuts. Run it on an otherwise idle machine.
"""

from __future__ import annotations

import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import awkward as ak
import click
import numpy as np
import psutil
import uproot

from benchmarks.markdown import table
from benchmarks.release import release_samples
from hh_analysis import Config, load_config
from hh_analysis.processors.readers.opening import close_idle_files
from hh_analysis.processors.readers.trees import find_tree
from hh_analysis.simulation.errors import SimulationError
from hh_analysis.simulation.generators import Generators
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.pipeline import Analysis

FILE_EVENTS = 1_000_000
FILES = 10
ROUNDS = 5
_BASKET_EVENTS = 10_000
_KEPT_TAGS = 0.22


def write_events(path: Path, number: int) -> Path:
    rng, grouped = np.random.default_rng(number), defaultdict(dict)
    with uproot.open(release_samples() / "hh/boosted_000.root") as file:
        for name, column in file["Delphes"].arrays(filter_name="*.*", how=dict).items():
            collection, leaf = name.split(".")
            if collection != "Event" or leaf == "Weight":  # as in a file from Delphes
                grouped[collection][leaf] = column
    # The analysis refuses two files with the same events.
    grouped["MissingET"]["Phi"] = grouped["MissingET"]["Phi"] + np.float32(1e-4 * number)
    source = {name: ak.zip(leaves) for name, leaves in grouped.items()}
    with uproot.recreate(path, compression=uproot.ZLIB(1)) as file:
        tree = file.mktree(
            "Delphes",
            {name: column.type.content for name, column in source.items()},
            counter_name="{}_size".format,
            field_name="{}.{}".format,
        )
        for _ in range(FILE_EVENTS // _BASKET_EVENTS):
            drawn = rng.integers(len(source["Jet"]), size=_BASKET_EVENTS)
            basket = {name: ak.to_packed(column[drawn]) for name, column in source.items()}
            tags = basket["Jet"].BTag
            kept = ak.unflatten(rng.random(ak.count(tags)) < _KEPT_TAGS, ak.num(tags))
            tree.extend(basket | {"Jet": ak.with_field(basket["Jet"], tags * kept, "BTag")})
    return path


def time_select(
    files: list[Path], executor: Executor, config: Config | None = None
) -> tuple[float, list[int]]:
    """Return the seconds and the cutflow. Without workers they are CPU seconds."""
    clock = time.process_time if executor.name == "iterative" else time.perf_counter
    with tempfile.TemporaryDirectory() as output:
        fileset = Path(output, "fileset.json")
        dataset = {"files": list(map(str, files)), "metadata": {"xsec_fb": 1}}
        fileset.write_text(json.dumps({"events": dataset}))
        close_idle_files()
        start = clock()
        selection = Analysis(config, fileset=fileset, output=output, executor=executor).select()
        return clock() - start, [row.events for row in selection.cutflow["events"]]


def time_uproot(path: Path, config: Config | None = None, library: str = "zlib") -> float:
    """Return the CPU seconds of reading alone. uproot uses zlib unless it is told otherwise."""
    with uproot.open(path) as file:
        tree = find_tree(file, None, (config or Config()).selection_settings, is_data=False)
    start, inflating = time.process_time(), uproot.compression._decompress_ZLIB
    with uproot.open(path) as file, patch.object(inflating, "library", library):
        for _ in file[tree.path].iterate(list(tree.branches), step_size=200_000):
            pass
    return time.process_time() - start


def rdataframe_timer(path: Path) -> Callable[[list[int]], float] | None:
    generators = Generators()
    try:
        generators.versions()
    except SimulationError:
        return None
    libraries = ("ROOTDataFrame", "ROOTVecOps", "GenVector", "TreePlayer", "Tree", "RIO", "Core")
    program = generators.compiled(Path(__file__).with_name("rdataframe.cc"), libraries)

    def run(expected_counts: list[int]) -> float:
        log = path.with_name("rdataframe.log")
        generators.run([program, path], path.parent, log)
        seconds, *counts = log.read_text().splitlines()[-1].split()
        assert list(map(int, counts)) == expected_counts, "RDataFrame's cutflow differs"
        return float(seconds)

    return run


class WatchedExecutor(Executor):
    """Notes its workers' peak memory, from Linux's own record, before they end."""

    peak_megabytes = 0.0

    def __exit__(self, *error: object) -> None:
        for worker in psutil.Process().children():
            status = Path(f"/proc/{worker.pid}/status").read_text()
            kilobytes = int(status.partition("VmHWM:")[2].split()[0])
            self.peak_megabytes = max(self.peak_megabytes, kilobytes / 1024)
        super().__exit__(*error)


def one_core(path: Path, config: Config | None = None) -> str:
    rdataframe, seconds = None if config else rdataframe_timer(path), defaultdict(list)
    _, counts = time_select([path], Executor("iterative"), config)  # imports and compiles
    for _ in range(ROUNDS):
        seconds["uproot, reading the same branches"].append(time_uproot(path, config))
        seconds["the same, with libdeflate"].append(time_uproot(path, config, "deflate"))
        seconds["`select`"].append(time_select([path], Executor("iterative"), config)[0])
        if rdataframe:
            seconds["RDataFrame, the cutflow alone"].append(rdataframe(counts))
    rates = {name: counts[0] / np.median(times) for name, times in seconds.items()}
    reading = next(iter(rates.values()))
    return table(
        [f"One core; {counts[-1] / counts[0]:.1%} pass", "Events per second", "Against uproot"],
        (
            [name, f"{round(rate, -3):,.0f}", f"{rate / reading:.2f}"]
            for name, rate in rates.items()
        ),
    )


def scaling(files: list[Path]) -> str:
    rows = []
    for count, workers in ((1, 1), (FILES // 2, 1), (FILES, 1), (FILES, 2)):
        executor = WatchedExecutor(workers=workers)
        seconds, _ = time_select(files[:count], executor)
        memory = f"{executor.peak_megabytes:.0f} MB"
        rows.append([f"{count * FILE_EVENTS:,}", workers, f"{seconds:.1f}", memory])
    speed_up = float(rows[-2][2]) / float(rows[-1][2])
    header = ["Events", "Workers", "Seconds, with start-up", "A worker's peak"]
    return f"{table(header, rows)}\n\nTwo workers are {speed_up:.2f} times as fast as one."


@click.command()
@click.option("--file", type=Path, help="Time one core on this simulated file instead.")
@click.option("--config", type=Path, help="For that file.")
def main(file: Path | None, config: Path | None) -> None:
    if file:
        print(one_core(file.resolve(), load_config(config)))
        return
    with tempfile.TemporaryDirectory() as folder:
        files = [write_events(Path(folder, f"events_{n}.root"), n) for n in range(FILES)]
        tables = [one_core(files[0]), scaling(files)]
    print("\n\n".join(tables))


if __name__ == "__main__":
    main()
