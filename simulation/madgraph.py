"""Hard events from MadGraph5_aMC@NLO."""

from __future__ import annotations

import gzip
import math
import re
import shutil
from pathlib import Path
from string import Template

from simulation.constants import BEAM_ENERGY_GEV
from simulation.definitions import Cuts, Process, Slice
from simulation.errors import SimulationError
from simulation.generators import Generators

TOP_MASS_GEV = 173.0  # MadGraph's default

_LABELS = """\
define l+ = e+ mu+ ta+
define l- = e- mu- ta-
define emu+ = e+ mu+
define emu- = e- mu-
define bq = b b~
define lj = g u d s c u~ d~ s~ c~
define vb = w+ w- z"""

_RUN_CARD = {
    "ebeam1": BEAM_ENERGY_GEV,
    "ebeam2": BEAM_ENERGY_GEV,
    "use_syst": False,
    # Newer Fortran runtimes refuse some of its format strings, and it would lower-case -O2.
    "global_flag": "--optimize=2 -std=legacy",
    "cut_decays": False,
    # Without a b in the beams MadGraph takes 4, and leaves massless b quarks uncut and singular.
    "maxjetflavor": 5,
    # The default of 0.4 would remove much of the signal region.
    "drll": 0,
    "drjl": 0,
}


def process_card(process: Process, piece: Slice) -> str:
    first, *others = process.matrix_element(piece)
    lines = [f"import model {process.model}", _LABELS, f"generate {first}"]
    return "\n".join([*lines, *(f"add process {line}" for line in others)])


def run_script(generators: Generators, script: str, folder: Path, log: Path) -> None:
    (folder / "commands").write_text(script + "\n")
    generators.run(["python", generators.madgraph / "bin/mg5_aMC", "commands"], folder, log)


def _inside(cuts: Cuts) -> str:
    bounds = [
        f"{variable} {relation} {edge!r}"
        for variable, edges in cuts.items()
        for relation, edge in zip((".ge.", ".lt."), edges, strict=True)
        if math.isfinite(edge)
    ]
    return "(" + "\n     & .and. ".join(bounds or [".true."]) + ")"


def _cut_function(process: Process, piece: Slice) -> str:
    earlier = process.cuts_before(piece)
    used = {variable for cuts in (piece.cuts, *earlier) for variable in cuts}
    return Template((Path(__file__).parent / "cards/slice_cuts.f").read_text()).substitute(
        condition="\n     & .and. .not. ".join(map(_inside, (piece.cuts, *earlier))),
        needs_leptons=f".{any('_l' in variable for variable in used)}.",
        needs_jets=f".{any('_j' in variable for variable in used)}.",
    )


def run_card(process: Process, events: int, seed: int) -> str:
    settings = {**_RUN_CARD, **process.run_card, "nevents": events, "iseed": seed}
    if process.kappa_lambda != 1:
        # The amplitude is y·κλ·triangle + y²·box, so y → y/κλ gives that of κλ, over κλ².
        settings["ymt"] = TOP_MASS_GEV / process.kappa_lambda
    return "\n".join(f"set {name} {value}" for name, value in settings.items())


def generate(
    generators: Generators, process: Process, piece: Slice, events: int, seed: int, folder: Path
) -> float:
    """Write `folder/events.lhe`, and return the slice's leading-order cross section in fb."""
    card = process_card(process, piece)

    def write_code(target: Path, log: Path) -> None:
        run_script(generators, f"{card}\noutput code -nojpeg", target, log)
        if not (target / "code/bin/madevent").exists():
            raise SimulationError(f"MadGraph refused the process {process.name}; see {log}")

    folder = folder.resolve()  # MadGraph reads these paths from other folders
    code, log = folder / "code", folder / "log"
    shutil.copytree(generators.built(process.name, card, write_code) / "code", code, symlinks=True)
    (folder / "cuts.f").write_text(_cut_function(process, piece))
    (folder / "launch").write_text(
        f"generate_events run\n{run_card(process, events, seed)}\n"
        f"set custom_fcts {folder / 'cuts.f'}\ndone\n"
    )
    generators.run(["python", code / "bin/madevent", "launch"], folder, log)

    # MadGraph exits with 0 whatever happened.
    output = code / "Events/run/unweighted_events.lhe.gz"
    if not output.exists() or "ERROR DETECTED" in log.read_text(errors="replace"):
        raise SimulationError(f"MadGraph failed; see {log}")
    text = gzip.decompress(output.read_bytes()).decode()
    (folder / "events.lhe").write_text(text)
    shutil.rmtree(code)
    picobarns = re.findall(r"Integrated weight \(pb\)\s*:\s*(\S+)", text)[0]
    return 1000 * float(picobarns) * process.kappa_lambda**4
