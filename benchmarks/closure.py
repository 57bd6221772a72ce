"""Checks the shards of a plan against what they must converge to. It reads no score.

python -m benchmarks.closure paper            # seconds
python -m benchmarks.closure paper --plain    # also simulates hh and tt̄ without any sampling
"""

from __future__ import annotations

import argparse
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from benchmarks.markdown import table
from benchmarks.yields import Yield
from hh_analysis.processors.result import CutflowRow
from hh_analysis.processors.settings import Variations
from hh_analysis.report.wording import with_error
from hh_analysis.simulation.shards import read_record
from hh_analysis.stats.model.morphing import LEADING_ORDER_RATIO
from hh_analysis.workflow.execution.executors import Executor
from hh_analysis.workflow.inputs.config import PRESETS
from hh_analysis.workflow.inputs.fileset import bundle
from hh_analysis.workflow.pipeline import Analysis
from hh_analysis.workflow.production.simulating import run_simulation

WORK = Path("simulated/closure")
#: Hard events by detector and process. Pile-up makes each event on `paper` several times as slow.
PLAIN_EVENTS = {"paper": {"hh": 1800, "tt": 9800}, "hl-lhc": {"hh": 12_600, "tt": 98_000}}
SHOWERS = [
    f"Shower{part}{side}" for part in ("ISR", "FSR", "Hard", "QuarkPair") for side in ("Up", "Down")
]


class Sample:
    """Holds the `Event` leaves of a process, with `Weight` in fb.

    It leaves out the slices that veto b pairs from the shower, whose weights need not average to 1.
    """

    def __init__(self, datasets: list[Mapping], folder: Path) -> None:
        self.records, self.megabytes, self.leaves = [], 0.0, defaultdict(list)
        self.xsec_fb = 0.0
        for dataset in datasets:
            paths = [folder / file for file in dataset["files"]]
            records = [read_record(path) for path in paths]
            self.records += records
            self.megabytes += sum(path.stat().st_size for path in paths) / 1e6
            if "vetoBottomPairs" in records[0]["cards"]["shower"]:
                continue
            self.xsec_fb += dataset["metadata"]["xsec_fb"]
            in_fb = dataset["metadata"]["xsec_fb"] / sum(r["sum_weights"] for r in records)
            for path in paths:
                with uproot.open(path) as file:
                    stored = file["Delphes"].arrays(filter_name="Event.*", how=dict)
                stored["Event.Weight"] = stored["Event.Weight"] * in_fb
                for name, values in stored.items():
                    self.leaves[name.removeprefix("Event.")].append(ak.to_numpy(values[:, 0]))

    def __getitem__(self, leaf: str) -> np.ndarray:
        return np.concatenate(self.leaves[leaf])

    def mean(self, factor: np.ndarray, undone: np.ndarray | float = 1.0) -> tuple[float, float]:
        """Return the weighted mean of a factor on each event, and its MC error.

        `undone` is a factor that is first taken out of the weights.
        """
        return Yield(self["HardId"], self["Weight"].astype(float) / undone).mean(factor)


def samples_in(fileset: Path) -> dict[str, Sample]:
    by_process = defaultdict(list)
    for dataset in json.loads(fileset.read_text()).values():
        by_process[dataset["metadata"]["process"]].append(dataset)
    return {name: Sample(datasets, fileset.parent) for name, datasets in by_process.items()}


def core_seconds(records: Iterable[Mapping]) -> float:
    """Return the CPU time that went into the shards of these records."""
    return sum(record["cost"]["seconds"] + record["cost"]["madgraph_seconds"] for record in records)


def weights(samples: Mapping[str, Sample]) -> str:
    """Tabulate each process' cost, and two means that sampling must leave at 1."""
    rows = []
    for name, sample in samples.items():
        hours = core_seconds(sample.records) / 3600
        rows.append([f"`{name}`", f"{hours:.2f}", f"{sample.megabytes:.1f}"])
        if sample.leaves:
            total = Yield(sample["HardId"], sample["Weight"] / sample.xsec_fb)
            means = {leaf: sample.mean(sample[leaf]) for leaf in SHOWERS}
            worst = max(means, key=lambda leaf: abs(means[leaf][0] - 1) / means[leaf][1])
            rows[-1] += [total, f"`{worst}`", with_error(*means[worst])]
    header = ["", "Core-hours", "MB", "Stored weight over σ"]
    return table([*header, "Shower weight furthest from 1", "Its mean"], rows)


def couplings(signal: Sample) -> str:
    """Tabulate σ(κλ)/σ_SM of the stored events, also without their higher-order factor."""
    undone, rows = {"Stored events": 1.0}, []
    if points := signal.records[0]["definition"]["m_hh_factors"]:
        undone["At leading order"] = np.interp(signal["MHH"], *np.transpose(points))
    for kappa in (0, 5, 10):
        factor = sum(signal[f"Kappa{power}"] * kappa**power for power in range(3))
        formula = np.polynomial.polynomial.polyval(kappa, LEADING_ORDER_RATIO)
        means = (with_error(*signal.mean(factor, each)) for each in undone.values())
        rows.append([kappa, *means, f"{formula:.2f}"])
    return table(["κλ", *undone, "Leading-order formula"], rows)


def ratio(row: CutflowRow, other: CutflowRow) -> str:
    """Return the ratio of two independent samples' rows, with its MC error."""
    if not (row.events and other.events):
        return "no event"
    value = row.xsec_fb / other.xsec_fb
    return with_error(
        value, value * math.sqrt(1 / row.effective_events + 1 / other.effective_events)
    )


def closure(detector: str, fileset: Path, processes: list[str], executor: Executor) -> str:
    """Tabulate the sampled cutflows over those of samples in which every event is simulated."""
    for name in processes:
        plain = run_simulation(
            executor,
            [str(Path(__file__).parent / f"processes/{name}_plain.toml")],
            PLAIN_EVENTS[detector][name],
            detector,
            output=WORK / detector / "plain",
        )
    config = replace(PRESETS[detector], variations=Variations(0, 0))
    ours, theirs = (
        Analysis(config, fileset=files, output=WORK / detector / label, executor=executor)
        .select()
        .cutflow
        for label, files in (("sampled-cuts", fileset), ("plain-cuts", plain))
    )
    rows = (
        [f"`{name}`", *(ratio(ours[name][row], theirs[f"{name}_plain"][row]) for row in (1, 2, -1))]
        for name in processes
    )
    return table(["Sampled over plain", "`two_b_jets`", "`two_leptons`", "All cuts"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", choices=PLAIN_EVENTS)
    parser.add_argument("--fileset", type=Path, help="default: the detector's bundle")
    parser.add_argument("--plain", action="store_true")
    parser.add_argument("--executor", default="futures")
    options = parser.parse_args()
    fileset = options.fileset or bundle(options.detector)
    samples = samples_in(fileset)
    print(weights(samples))
    if "hh" in samples:
        print(f"\n{couplings(samples['hh'])}")
    if options.plain and (made := [name for name in ("hh", "tt") if name in samples]):
        print(f"\n{closure(options.detector, fileset, made, Executor(options.executor))}")


if __name__ == "__main__":
    main()
