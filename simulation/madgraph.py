"""Sets up and integrates a slice with MadGraph5_aMC@NLO."""

from __future__ import annotations

import math
import shutil
from pathlib import Path
from string import Template

from filelock import FileLock

from .constants import BEAM_ENERGY_GEV
from .definitions import Cuts, Process, Slice
from .detectors import CARDS
from .errors import SimulationError
from .generators import Generators
from .hard_events import write_hard_events

TOP_MASS_GEV = 173.0  # MadGraph's default

_LABELS = """\
define l+ = e+ mu+ ta+
define l- = e- mu- ta-
define emu+ = e+ mu+
define emu- = e- mu-
define bq = b b~
define lj = g u d s c u~ d~ s~ c~
define cq = c c~
define lq = g u d s u~ d~ s~
define vb = w+ w- z"""

_RUN_CARD = {
    "ebeam1": BEAM_ENERGY_GEV,
    "ebeam2": BEAM_ENERGY_GEV,
    "gridpack": True,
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

#: MadGraph's own choice for a gridpack asks for 1% in every channel, and takes ten times as long.
_SURVEY = "--accuracy=0.03 --points=2000 --iterations=5"


def process_card(process: Process, piece: Slice) -> str:
    first, *others = process.matrix_element(piece)
    model, *plugins = process.model.split("+")
    lines = [f"import model {model}", *(f"add model {name}" for name in plugins)]
    lines += [_LABELS, f"generate {first}"]
    return "\n".join([*lines, *(f"add process {line}" for line in others)])


def run_script(generators: Generators, script: str, folder: Path, log: Path) -> None:
    (folder / "commands").write_text(script + "\n")
    # On first use it builds libraries and models inside its own installation, which workers share.
    with FileLock(generators.root / "madgraph.lock"):
        generators.run(["python", generators.madgraph / "bin/mg5_aMC", "commands"], folder, log)


def _inside(cuts: Cuts) -> str:
    bounds = [
        f"{variable} {relation} {edge!r}"
        for variable, edges in cuts.items()
        for relation, edge in zip((".ge.", ".lt."), edges, strict=True)
        if math.isfinite(edge)
    ]
    return "(" + "\n     & .and. ".join(bounds or [".true."]) + ")"


def _fortran(process: Process, piece: Slice) -> str:
    """Return the slice's cuts and its bias, as functions that replace MadGraph's own."""
    earlier = process.cuts_before(piece)
    used = {variable for cuts in (piece.cuts, *earlier) for variable in cuts}
    cards = ["slice_cuts.f", "slice_bias.f"] if piece.bias_pt else ["slice_cuts.f"]
    return Template("".join((CARDS / card).read_text() for card in cards)).substitute(
        bias_pt=f"{piece.bias_pt}d0",
        condition="\n     & .and. .not. ".join(map(_inside, (piece.cuts, *earlier))),
        needs_leptons=f".{any('_l' in variable for variable in used)}.",
        needs_jets=f".{any('_j' in variable or '_others' in variable for variable in used)}.",
    )


def run_card(process: Process, piece: Slice) -> str:
    settings = {**_RUN_CARD, **process.run_settings(piece)}
    if process.kappa_lambda != 1:
        # The amplitude is y·κλ·triangle + y²·box, so y → y/κλ gives that of κλ, over κλ².
        settings["ymt"] = TOP_MASS_GEV / process.kappa_lambda
    return "\n".join(f"set {name} {value}" for name, value in settings.items())


def gridpack(generators: Generators, process: Process, piece: Slice) -> Path:
    """Return the folder of the slice's integrated matrix element, which is made only once."""
    card, cuts = process_card(process, piece), _fortran(process, piece)
    launch = (
        f"edit_cards\n{run_card(process, piece)}\nset custom_fcts CUTS\ndone\n"
        f"survey run {_SURVEY} --gridpack=.true.\ncombine_events\nstore_events\ncreate_gridpack\n"
    )

    def integrate(folder: Path, log: Path) -> None:
        code = folder / "code"
        run_script(generators, f"{card}\noutput code -nojpeg", folder, log)
        if not (code / "bin/madevent").exists():
            raise SimulationError(f"MadGraph refused the process {process.name}; see {log}")
        (folder / "cuts.f").write_text(cuts)
        (folder / "launch").write_text(launch.replace("CUTS", str(folder / "cuts.f")))
        generators.run(["python", code / "bin/madevent", "launch"], folder, log)
        _require(code / "run_gridpack.tar.gz", log)
        (folder / "gridpack").mkdir()
        generators.run(["tar", "-xzf", code / "run_gridpack.tar.gz"], folder / "gridpack", log)
        shutil.rmtree(code)

    return generators.built("gridpack", card + cuts + launch, integrate) / "gridpack"


def _require(output: Path, log: Path) -> None:
    # MadGraph exits with 0 whatever happened.
    if not output.exists() or "ERROR DETECTED" in log.read_text(errors="replace"):
        raise SimulationError(f"MadGraph failed; see {log}")


def generate(
    generators: Generators, process: Process, piece: Slice, events: int, seed: int, folder: Path
) -> float:
    """Write `folder/events.lhe`. Returns the leading-order cross section in fb, with the bias."""
    folder = folder.resolve()  # MadGraph reads these paths from other folders
    code = folder / "code"
    shutil.copytree(gridpack(generators, process, piece) / "madevent", code, symlinks=True)
    picobarns = write_hard_events(generators, code / "SubProcesses", events, seed, folder)
    shutil.rmtree(code)
    return 1000 * picobarns * process.kappa_lambda**4
