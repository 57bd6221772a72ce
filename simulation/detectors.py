"""The detectors: the paper's, Delphes' HL-LHC card, or a user's own card."""

from __future__ import annotations

import hashlib
import math
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from .errors import SimulationError
from .generators import Generators

CARDS = Path(__file__).parent / "cards"
#: The name under which a card gets our minimum-bias collisions.
PILE_UP_FILE = "MinBias.pileup"
#: It rises when the shower or our changes to a card make new shards differ from earlier ones.
_EDITION = 2
_MAIN = "detector.tcl"
_MAX_CARD_BYTES = 2**24


@dataclass(frozen=True)
class Detector:
    #: Shards of different names are never mixed. It ends in the edition of our own settings.
    name: str
    #: Delphes' installed cards that it needs, the main one first.
    stock: tuple[str, ...] = ()
    #: Or a user's card and all that it sources, by relative path, the main one first.
    own: Mapping[str, str] = field(default_factory=dict)
    #: Tcl that follows the card.
    changes: str = ""
    #: The RMS of the noise on each axis of the missing momentum, in GeV.
    pile_up_met: float = 0.0
    #: Pile-up particles further forward are left out.
    pile_up_max_eta: float = 99.0
    #: The loosest objects that are stored, in the names of the `[selection]` config.
    reach: Mapping[str, float] = field(default_factory=lambda: {"photon_pt": 10.0, "b_tag_bit": 0})

    @property
    def appendix(self) -> str:
        """All that we add to the card."""
        common = (CARDS / "common.tcl").read_text()
        return f"\n{common}set PileUpMET {self.pile_up_met}\n\n{self.changes}"

    def write(self, generators: Generators, folder: Path) -> Path:
        """Put the card in the folder, with what it sources beside it."""
        for name in self.stock:
            shutil.copy(generators.tools / "cards" / name, folder)
        for name, text in self.own.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        main = folder / next(iter(self.stock or self.own))
        (folder / _MAIN).write_text(main.read_text() + self.appendix)
        return folder / _MAIN


PAPER = Detector(
    f"paper-{_EDITION}",
    stock=("delphes_card_ATLAS_PileUp.tcl", "trackResolutionATLAS.tcl"),
    changes=(CARDS / "paper.tcl").read_text(),
    # Nothing further forward can reach a jet, a track or an isolation cone within |η| < 2.5.
    pile_up_max_eta=3.4,
    reach={"jet_pt": 15.0, "jet_eta": 2.5, "photon_pt": 10.0, "b_tag_bit": 0},
)
HL_LHC = Detector(
    f"hl-lhc-{_EDITION}",
    stock=("delphes_card_HLLHC.tcl",),
    changes=(CARDS / "hl-lhc.tcl").read_text(),
    pile_up_met=27.0,  # as benchmarks/pile_up.py measures it
    reach={"jet_pt": 15.0, "photon_pt": 10.0, "b_tag_bit": 0},
)
_BUILT_IN = {"paper": PAPER, "hl-lhc": HL_LHC}


def _with_sources(card: Path) -> dict[str, str]:
    texts: dict[str, str] = {}
    wanted = [card.name]
    while wanted:
        name = wanted.pop()
        path = card.parent / name
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise SimulationError(f"{card}: it sources {name}; copy that into the card's folder.")
        try:
            if path.stat().st_size > _MAX_CARD_BYTES:
                raise ValueError(f"it is larger than the limit of {_MAX_CARD_BYTES >> 20} MB")
            texts[name] = path.read_text("utf-8-sig")
        except OSError as error:
            raise SimulationError(f"{path}: {error.strerror}") from error
        except ValueError as error:
            raise SimulationError(f"{path}: {error}") from error
        sourced = re.findall(r"^\s*source\s+(\S+)", texts[name], flags=re.MULTILINE)
        wanted += [other for other in sourced if other not in texts]
    return texts


def load_detector(name: str, pile_up_met: float | None = None) -> Detector:
    """`paper`, `hl-lhc`, or the path of a Delphes card."""
    if name.endswith(".tcl"):
        texts = _with_sources(Path(name).expanduser())
        digest = hashlib.sha256("".join(texts.values()).encode()).hexdigest()[:8]
        detector = Detector(f"card-{digest}-{_EDITION}", own=texts)
    elif name in _BUILT_IN:
        detector = _BUILT_IN[name]
    else:
        raise SimulationError(f"No detector {name}: give paper, hl-lhc or a .tcl file.")
    if pile_up_met is None or pile_up_met == detector.pile_up_met:
        return detector
    if not 0 <= pile_up_met < math.inf:
        raise SimulationError(f"--pile-up-met must be at least 0 GeV, not {pile_up_met}.")
    return replace(detector, name=f"{detector.name}-met{pile_up_met:g}", pile_up_met=pile_up_met)
