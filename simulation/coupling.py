"""The truth of simulated gg → hh events: m_hh, and weights for any Higgs self-coupling κλ."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import vector
from numpy.typing import NDArray

from .definitions import Process
from .generators import Generators
from .madgraph import TOP_MASS_GEV, run_script

#: Three points fix a quadratic.
_KAPPAS = np.array([1.0, -4.0, 10.0])


def higgs_pairs(lhe: Path) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each event's m_hh, and the cosine of the Higgs bosons' angle in their rest frame."""
    lines = re.findall(r"^\s*25\s+1\s.*$", lhe.read_text(), flags=re.MULTILINE)
    px, py, pz, energy = np.loadtxt(lines, usecols=(6, 7, 8, 9), unpack=True)
    higgs: Any = vector.array({"px": px, "py": py, "pz": pz, "E": energy})
    pair = higgs[::2] + higgs[1::2]
    return pair.mass, higgs[::2].boostCM_of_p4(pair).costheta


def kappa_terms(
    generators: Generators,
    process: Process,
    m_hh: NDArray[np.float64],
    cosine: NDArray[np.float64],
    folder: Path,
) -> NDArray[np.float64]:
    """(events, 3): c0 + c1 κλ + c2 κλ² is |M|² at κλ over |M|² in the Standard Model."""
    script = f"import model {process.model}\ngenerate g g > h h [sqrvirt=QCD]\n"
    source = (Path(__file__).parent / "cards/matrix_element.f").read_text()

    def build(target: Path, log: Path) -> None:
        run_script(generators, f"{script}output standalone code", target, log)
        subprocess = target / "code/SubProcesses/P0_gg_hh"
        (subprocess / "check_sa.f").write_text(source)
        generators.run(["make", "check"], subprocess, log)

    # MadLoop writes its helicity filters beside itself, so each shard needs a copy.
    built = generators.built("matrix-element", script + source, build)
    shutil.copytree(built / "code", folder / "loop", symlinks=True)
    work = folder / "loop/SubProcesses/P0_gg_hh"
    # The amplitude is y·κλ·triangle + y²·box, so y → y/κλ gives that of κλ, over κλ².
    yukawa = np.repeat(TOP_MASS_GEV / _KAPPAS, len(m_hh))
    np.savetxt(work / "points", np.column_stack([yukawa, np.tile([m_hh / 2, cosine], 3).T]))
    generators.run(["./check"], work, folder / "log")
    squares = np.loadtxt(work / "squares").reshape(3, -1) * _KAPPAS[:, None] ** 4
    return np.linalg.solve(np.vander(_KAPPAS, increasing=True), squares / squares[0]).T


@dataclass(frozen=True)
class HiggsPairs:
    """What is known of each hard event of a shard, before any sampling."""

    weight: NDArray[np.float64]
    m_hh: NDArray[np.float64]
    #: The process' higher-order correction.
    factor: NDArray[np.float64]
    #: As `kappa_terms` gives them. None for events that were generated at another κλ than 1.
    terms: NDArray[np.float64] | None

    @staticmethod
    def of(generators: Generators, process: Process, folder: Path) -> HiggsPairs:
        """Read `folder/events.lhe`."""
        lhe = folder / "events.lhe"
        weight = np.array(re.findall(r"<event>\s+\d+ +\d+ +(\S+)", lhe.read_text()), dtype=float)
        m_hh, cosine = higgs_pairs(lhe)
        masses, factors = np.transpose(process.m_hh_factors or [(0.0, 1.0)])
        terms = None
        if process.kappa_lambda == 1:
            terms = kappa_terms(generators, process, m_hh, cosine, folder)
        return HiggsPairs(weight, m_hh, np.interp(m_hh, masses, factors), terms)

    def sums(self, trials: float) -> dict[str, Any]:
        """Return the record's entries for the sums over all trials."""
        weights = trials * self.weight / self.weight.sum() * self.factor
        sums = {"sum_weights": weights.sum(), "mean_factor": weights.sum() / trials}
        if self.terms is None:
            return sums
        return sums | {"kappa_sums": (weights @ self.terms).tolist()}

    def leaves(self, hard_events: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        """Return the leaves of `Event` for stored events, which came from these hard ones."""
        terms = () if self.terms is None else self.terms[hard_events].T
        # The terms nearly cancel at threshold, so they are not rounded.
        kappas = {f"Kappa{power}": term for power, term in enumerate(terms)}
        return {"MHH": self.m_hh[hard_events].astype(np.float32), **kappas}
