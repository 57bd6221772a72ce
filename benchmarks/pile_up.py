"""Measures what 200 pile-up collisions do: `python -m benchmarks.pile_up [FOLDER]`, 20 minutes.

The same showered signal events go through Delphes' CMS Phase-II card with and without pile-up, and
through our `hl-lhc` detector with and without its stand-in for it.
"""

from __future__ import annotations

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np
import vector
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from benchmarks.markdown import table
from hh_analysis.simulation import chain, madgraph
from hh_analysis.simulation.definitions import load_process
from hh_analysis.simulation.detected import read_detector_output
from hh_analysis.simulation.detectors import HL_LHC, Detector, load_detector
from hh_analysis.simulation.generators import Generators
from hh_analysis.simulation.importance import bundled_importance, load_importance

EVENTS, SEED = 3000, 1
#: The cuts of the `hl-lhc` card, since the Phase-II card leaves them to the analysis.
ISOLATION = {"Electron": 0.1, "Muon": 0.2}
COLUMNS = {
    "0": "Phase-II, none",
    "200": "Phase-II, 200",
    "bare": "`hl-lhc`, none",
    "nominal": "`hl-lhc`",
}


def changed(detector: Detector, line: str) -> Detector:
    return replace(detector, changes=f"{detector.changes}\n{line}\n")


def detectors(generators: Generators) -> dict[str, Detector]:
    card = load_detector(str(generators.tools / "cards/CMS_PhaseII/CMS_PhaseII_200PU_v04.tcl"))
    changes = Path(__file__).with_name("phase2.tcl").read_text()
    phase_2 = replace(card, changes=changes, pile_up_max_eta=5.2)
    ours = changed(HL_LHC, "set BTagging::EfficiencyFormula {5 1 0 0}")
    return {
        "200": phase_2,
        "0": changed(phase_2, "set PileUpMerger::MeanPileUp 0"),
        # No pile-up either, but other random numbers in the detector.
        "0b": changed(phase_2, "set PileUpMerger::MeanPileUp 1e-9"),
        "bare": changed(replace(ours, pile_up_met=0), "set PileUpJetPT 0"),
        "nominal": ours,
    }


def simulate(folder: Path) -> dict[str, ak.Array]:
    """Return the same events as each detector sees them, and make those that `folder` lacks."""
    generators, process = Generators(), load_process("hh")
    piece = process.slices[0].model_copy(update={"events": EVENTS, "copies": 1, "density": 0})
    if not (folder / "events.lhe").exists():
        folder.mkdir(parents=True, exist_ok=True)
        madgraph.generate(generators, process, piece, EVENTS, SEED, folder)
    shower = chain.shower_card(process, piece, SEED)
    importance, seen = load_importance(bundled_importance("hl-lhc")), {}
    for name, detector in detectors(generators).items():
        if not (folder / name / "detector.root").exists():
            (folder / name).mkdir(exist_ok=True)
            shutil.copy(folder / "events.lhe", folder / name)
            chain.shower_and_detect(generators, folder / name, shower, detector, importance)
        seen[name], _ = read_detector_output(folder / name / "detector.root")
    return seen


def momenta(objects: ak.Array) -> ak.Array:
    mass = objects.Mass if "Mass" in objects.fields else 0 * objects.PT
    return vector.zip({"pt": objects.PT, "eta": objects.Eta, "phi": objects.Phi, "mass": mass})


def half_width(values: np.ndarray) -> float:
    """Return half the range of the central 68%."""
    return float(np.ptp(np.quantile(values, [0.1587, 0.8413])) / 2)


def met_errors(events: ak.Array) -> np.ndarray:
    """Return the seen less the true missing momentum, by event and axis."""
    seen, true = (
        vector.zip({"pt": events[name].MET[:, 0], "phi": events[name].Phi[:, 0]})
        for name in ("MissingET", "GenMissingET")
    )
    return np.column_stack([ak.to_numpy((seen - true).px), ak.to_numpy((seen - true).py)])


def b_jets(events: ak.Array) -> ak.Array:
    return momenta(events.Jet[(events.Jet.Flavor == 5) & (abs(events.Jet.Eta) < 2.5)])


def lepton_distances(events: ak.Array) -> np.ndarray:
    """Return ΔR of the two leading isolated leptons, where they pass the cuts of `hl-lhc`."""
    leptons = ak.concatenate(
        [events[name][events[name].IsolationVarRhoCorr < cut] for name, cut in ISOLATION.items()],
        axis=1,
    )
    leptons = leptons[(leptons.PT > 10) & (abs(leptons.Eta) < 2.5)]
    leptons = leptons[ak.argsort(leptons.PT, ascending=False)][ak.num(leptons) >= 2]
    pair = momenta(
        leptons[(leptons.PT[:, 0] > 20) & (leptons.Charge[:, 0] != leptons.Charge[:, 1])]
    )
    return ak.to_numpy(pair[:, 0].deltaR(pair[:, 1]))


def figures(events: ak.Array) -> dict[str, str]:
    errors, jets, distances = met_errors(events), b_jets(events), lepton_distances(events)
    jets = jets[jets.pt > 25]
    pair = jets[ak.num(jets) >= 2]
    m_bb = ak.to_numpy((pair[:, 0] + pair[:, 1]).mass)
    tracks = ak.sum(abs(events.EFlowTrack.Eta) < 2.5, axis=1)
    return {
        "MET resolution on each axis (GeV)": f"{half_width(errors):.1f}",
        "MET wrong by over 100 GeV": f"{np.mean(np.hypot(*errors.T) > 100):.1%}",
        "median m_bb (GeV)": f"{np.median(m_bb):.0f}",
        "resolution of m_bb": f"{half_width(m_bb) / np.median(m_bb):.1%}",
        "isolated lepton pairs, ΔR below 0.3": f"{np.sum(distances < 0.3)}",
        "the same, above 0.3": f"{np.sum(distances >= 0.3)}",
        "tracks near the b jets": f"{ak.mean(tracks):.1f}",
    }


def met_noise(without: ak.Array, with_pile_up: ak.Array) -> str:
    """Fit the sum of two Gaussians that turns the errors without pile-up into those with it."""
    squares = cdist(met_errors(with_pile_up), met_errors(without), "sqeuclidean")

    def cost(parameters: np.ndarray) -> float:
        core, share, tail = parameters
        parts = ((1 - share, core), (share, tail))
        density = sum(f / width**2 * np.exp(-squares / (2 * width**2)) for f, width in parts)
        return -float(np.log(np.mean(density, axis=1)).sum())

    bounds = [(5, 40), (0, 0.5), (30, 150)]
    core, share, tail = minimize(cost, [22, 0.1, 55], bounds=bounds).x
    rms = np.sqrt((1 - share) * core**2 + share * tail**2)
    return f"{rms:.1f} GeV RMS; {share:.1%} of events are {tail / core:.2f} times as wide"


def jet_noise(seen: dict[str, ak.Array]) -> str:
    """Return the spread that pile-up adds to a b jet's pT, beyond the detector's own."""

    def spread(name: str) -> float:
        again, first = ak.unzip(ak.flatten(ak.cartesian([b_jets(seen[name]), b_jets(seen["0"])])))
        same = (again.deltaR(first) < 0.2) & (first.pt > 25) & (first.pt < 130)
        return half_width(ak.to_numpy((again.pt - first.pt)[same]))

    return f"{np.sqrt(spread('200') ** 2 - spread('0b') ** 2):.1f} GeV"


def main() -> None:
    seen = simulate(Path(sys.argv[1] if len(sys.argv) > 1 else "simulated/pile-up").resolve())
    columns = [figures(seen[name]) for name in COLUMNS]
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print(table(["Card and pile-up", *COLUMNS.values()], rows))
    print("Noise on each axis of the MET:", met_noise(seen["0"], seen["200"]))
    print("Noise on a jet's pT:", jet_noise(seen))


if __name__ == "__main__":
    main()
