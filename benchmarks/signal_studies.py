"""Small signal simulations for the validation page. Their files are kept, so they run once."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np

from processors.settings import Cuts
from simulation import chain, madgraph, slim
from simulation.constants import COVERAGE
from simulation.definitions import Process, load_process
from simulation.generators import Generators
from simulation.production import simulate

HARD_EVENTS = 1500
OTHER_KAPPA = 5.0
_SEED = 7
_TAG_DRAWS = 8


@dataclass(frozen=True)
class Yield:
    """Selected weight per trial, for each hard event. Studies share their hard events."""

    by_hard_event: np.ndarray

    def over(self, other: Yield) -> tuple[float, float]:
        ratio = self.by_hard_event.sum() / other.by_hard_event.sum()
        residuals = self.by_hard_event - ratio * other.by_hard_event
        return ratio, np.linalg.norm(residuals) / other.by_hard_event.sum()


def _once(folder: Path, fill: Callable[[Path], object]) -> Path:
    if not (folder / "done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        fill(folder)
        (folder / "done").touch()
    return folder


def _plain_card_lepton_tracking(generators: Generators) -> str:
    card = (generators.tools / "cards/delphes_card_ATLAS.tcl").read_text()
    return "".join(
        f"set {module}::EfficiencyFormula "
        + re.findall(
            rf"module Efficiency {module} .*?\n *set EfficiencyFormula (\{{.*?\}})", card, re.S
        )[0]
        + "\n"
        for module in ("ElectronTrackingEfficiency", "MuonTrackingEfficiency")
    )


def _selected(
    run: tuple[ak.Array, int], *, any_tagged: bool = False, corrected: bool = False
) -> Yield:
    events, copies = run
    cuts, rng = Cuts(), np.random.default_rng(_SEED)
    events = events[events.MissingET.MET[:, 0] > cuts.met]
    jets = events.Jet[abs(events.Jet.Eta) < cuts.jet_eta]
    if corrected:  # the formula of delphes_card_ATLAS.tcl
        factor = np.sqrt((3.0 - 0.2 * abs(jets.Eta)) ** 2 / jets.PT + 1.0)
        jets["PT"], jets["Mass"] = jets.PT * factor, jets.Mass * factor
    jets = jets[ak.argsort(jets.PT, ascending=False)]
    total = np.zeros(HARD_EVENTS)
    for _ in range(_TAG_DRAWS):
        draws = ak.unflatten(rng.random(ak.count(jets.PT)), ak.num(jets))
        tagged = draws < slim.tag_rate(jets.Flavor)
        tried = ak.with_field(events, jets[tagged], "Jet")
        tried = tried if any_tagged else tried[ak.all(tagged[:, :2], axis=1)]
        passed = slim.skim(tried, COVERAGE | vars(cuts))
        total += np.bincount(np.array(passed.HardEvent), np.array(passed.Weight), HARD_EVENTS)
    return Yield(total / (copies * _TAG_DRAWS))


class SignalStudies:
    """All on the same hard events, from the slice that holds nearly all the selected signal."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.generators, self.process = folder, Generators(), load_process("hh")
        self.hard = _once(
            folder / "hard",
            lambda work: madgraph.generate(
                self.generators, self.process, self.process.slices[0], HARD_EVENTS, _SEED, work
            ),
        )

    def _run(
        self,
        name: str,
        *,
        copies: int = 15,
        density: float = 1.0,
        passes: float = 1.0,
        shower: str = "",
        detector: str = "",
        forward_pile_up: bool = False,
    ) -> tuple[ak.Array, int]:
        sampling = {"copies": copies, "density": density, "passes": passes}
        piece = self.process.slices[0].model_copy(update=sampling)

        def fill(work: Path) -> None:
            (work / "events.lhe").symlink_to(self.hard.resolve() / "events.lhe")
            chain.shower_and_detect(
                self.generators,
                work,
                shower=chain.shower_card(self.process, piece, _SEED) + shower,
                detector=chain.detector_changes() + detector,
                pile_up=chain.pile_up_file(self.generators, 5000, max_eta=99)
                if forward_pile_up
                else chain.pile_up_file(self.generators),
            )

        events, _ = slim.read_detector_output(_once(self.folder / name, fill) / "detector.root")
        return events, copies

    def suspects(self) -> dict[str, Yield]:
        """Each step keeps the changes before it."""
        any_jets = "Sampling:leadingJets = off\n"
        leptons = _plain_card_lepton_tracking(self.generators)
        text = self._run("text", shower=any_jets)
        tracking = self._run("tracking", shower=any_jets, detector=leptons)
        soft = self._run("soft", shower=any_jets + "SpaceShower:pTmaxMatch = 1\n", detector=leptons)
        both = {"any_tagged": True, "corrected": True}
        return {
            "the paper's text": _selected(text),
            "the two leading *b-tagged* jets": _selected(text, any_tagged=True),
            "the plain ATLAS card's jet energy correction": _selected(text, **both),
            "that card's lepton tracking efficiencies": _selected(tracking, **both),
            "no radiation above the hard scale": _selected(soft, **both),
        }

    def met_resolution(self) -> dict[str, tuple[float, float]]:
        """Per axis, in GeV: the RMS and half the central 68% interval."""
        events, _ = self._run("forward", copies=5, forward_pile_up=True)

        def components(name: str) -> np.ndarray:
            met = ak.flatten(events[name])
            return np.concatenate([np.array(met.MET * f(met.Phi)) for f in (np.cos, np.sin)])

        errors = {
            label: components(name) - components("GenMissingET")
            for label, name in (("Eq. 4", "MissingET"), ("Delphes' stock", "StockMissingET"))
        }
        return {k: (e.std(), np.diff(np.percentile(e, [16, 84]))[0] / 2) for k, e in errors.items()}

    def sampled_over_brute_force(self) -> tuple[float, float]:
        """Without pile-up, which makes brute force affordable."""
        quiet = "set PileUpMerger::MeanPileUp 0\n"
        sampled = _selected(self._run("sampled", copies=30, passes=2, detector=quiet))
        return sampled.over(_selected(self._run("brute", copies=6, density=0, detector=quiet)))

    def other_coupling(self) -> Path:
        """The fileset of a signal generated at `OTHER_KAPPA`."""
        changes = {
            "name": "hh_direct",
            "kappa_lambda": OTHER_KAPPA,
            "total_fb": None,
            "k_factor": 1,
        }
        process = Process(**self.process.model_dump() | changes)
        return simulate([process], self.folder / "coupling", events=1000).fileset
