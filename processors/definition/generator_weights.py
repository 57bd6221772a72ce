"""Ready nuisances from the weights that a generator has stored: scales, PDF and shower."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..readers.stored_weights import PDF, SCALE, SHOWER, StoredWeights, as_table, central_member
from ..result import member_name
from .items import Nuisance, Weight
from .tools import branch

#: By the LHAPDF number of the central member. These are the sets that NanoAOD prefers.
_PDF_ERRORS = {
    **dict.fromkeys((90400, 91400, 304400, 306000, 325300, 325500), "hessian"),
    **dict.fromkeys((260000, 262000, 292000, 292200, 316200, 320900), "replicas"),
}
#: Before these members may stand the central one, and after them two for α_s.
_PDF_SIZES = (30, 100)
#: The shower's weights average to 1, so a median further from it than this is a fault.
_SHOWER_TOLERANCE = 0.15

Table = NDArray[np.float64]


@dataclass(frozen=True)
class Members:
    """Turns one dataset's stored weights into the factors of a nuisance."""

    name: str
    #: Each holds `count` weights, and together they are the columns of a table.
    branches: tuple[str, ...]
    count: int
    #: By the name of a variation: its column.
    columns: Mapping[str, int]
    #: The columns whose mean is the unvaried weight. Without any, that is `unit`.
    centre: tuple[int, ...] = ()
    unit: float = 1.0
    #: What share of a column's distance from the centre counts.
    share: float = 1.0

    def factors(self, table: Table) -> dict[str, Table]:
        """Return each variation's factors. A weight that is no number varies nothing."""
        centre = table[:, self.centre].mean(axis=1) if self.centre else self.unit
        # A difference, since at next-to-leading order the central weight can be near zero.
        changes = (table[:, list(self.columns.values())].T - centre) * self.share / self.unit
        return dict(zip(self.columns, 1 + np.where(np.isfinite(changes), changes, 0), strict=True))


@dataclass(frozen=True)
class MemberWeights(Weight):
    """A `Weight` with any number of variations, which are all read at once."""

    _: KW_ONLY
    members: Members

    @property
    def sides(self) -> dict[str, Any]:
        return dict(self.members.columns)

    def factors(self, events: ak.Array) -> dict[str, Table]:
        """Return each variation's factors for these events."""
        own = self.members
        tables = [as_table(branch(events, name), name, own.count) for name in own.branches]
        return own.factors(np.hstack(tables))


@dataclass(frozen=True)
class GeneratorWeights(Nuisance):
    """What `ScaleWeights`, `PdfWeights` and `ShowerWeights` share."""

    CHOICES: ClassVar[tuple[str, ...]]

    up: Any = field(default=None, init=False, repr=False)
    down: Any = field(default=None, init=False, repr=False)
    _: KW_ONLY
    vary: str
    acceptance_only: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        choices = ", ".join(f'"{choice}"' for choice in self.CHOICES)
        self._require(self.vary in self.CHOICES, f"vary must be one of {choices}")
        self._switch("acceptance_only")

    @property
    def branches(self) -> Sequence[str]:
        """Those that it looks for in a file."""
        raise NotImplementedError

    def members(self, stored: Mapping[str, StoredWeights]) -> Members | None:
        """Say how to read it of a file with these branches, or return None if that lacks it."""
        raise NotImplementedError

    def _two_sides(self, up: int, down: int) -> dict[str, int]:
        return {f"{self.name}_up": up, f"{self.name}_down": down}

    def _joined_by(self, rule: str, columns: Sequence[int]) -> dict[str, int]:
        return {member_name(self.name, rule, n): column for n, column in enumerate(columns)}


@dataclass(frozen=True)
class ScaleWeights(GeneratorWeights):
    """The uncertainty from the renormalisation and factorisation scales, in `LHEScaleWeight`.

    By default each bin gets the envelope of six variations: either scale or both, doubled or
    halved. `vary="mu_r"` or `"mu_f"` doubles and halves only one of them. It acts on all
    simulation, or on the named `processes`. With `acceptance_only`, each dataset keeps its total
    cross section.

    >>> from hh_analysis import ScaleWeights
    >>> ScaleWeights("tt_scale", processes=["tt"], acceptance_only=True).vary
    'envelope'
    """

    CHOICES = ("envelope", "mu_r", "mu_f")

    _: KW_ONLY
    vary: str = "envelope"

    @property
    def branches(self) -> Sequence[str]:
        return [SCALE]

    def members(self, stored: Mapping[str, StoredWeights]) -> Members | None:
        if (own := stored.get(SCALE)) is None:
            return None
        if own.count not in (8, 9):
            raise InputError(f"its {SCALE} has {own.count} weights, and not the usual 8 or 9")
        pairs = [(mu_r, mu_f) for mu_r in (0.5, 1, 2) for mu_f in (0.5, 1, 2)]
        pairs = [pair for pair in pairs if own.count == 9 or pair != (1, 1)]
        if self.vary == "envelope":
            # Scales that move apart would make large logarithms of their own.
            used = [n for n, (mu_r, mu_f) in enumerate(pairs) if mu_r * mu_f != 1]
            columns = self._joined_by("envelope", used)
        else:
            sides = ((2, 1), (0.5, 1)) if self.vary == "mu_r" else ((1, 2), (1, 0.5))
            columns = self._two_sides(*map(pairs.index, sides))
        central = central_member(SCALE, own.count)
        centre = () if central is None else (central,)
        return Members(self.name, (SCALE,), own.count, columns, centre, own.unit)


@dataclass(frozen=True)
class PdfWeights(GeneratorWeights):
    """The uncertainty from the parton distributions, in `LHEPdfWeight`.

    With `vary="hessian"`, each bin gets the members' changes added in quadrature. With
    `"replicas"` it gets their standard deviation. By default the branch's title says which is
    right. `"alpha_s"` takes the two members with another strong coupling instead. The other
    arguments are as in `ScaleWeights`.

    >>> from hh_analysis import PdfWeights
    >>> PdfWeights("pdf", vary="hessian", processes="tt").processes
    ('tt',)
    """

    CHOICES = ("auto", "hessian", "replicas", "alpha_s")

    _: KW_ONLY
    vary: str = "auto"

    @property
    def branches(self) -> Sequence[str]:
        return [PDF]

    def _errors(self, own: StoredWeights, first: int) -> str:
        known = _PDF_ERRORS.get(own.first_pdf + first - 1) if own.first_pdf else None
        if self.vary == "auto" and known is None:
            raise InputError(
                f"its {PDF} does not name a known PDF set. The errors of the two kinds differ "
                'tenfold, so say which it is with vary="hessian" or vary="replicas"'
            )
        if known and self.vary not in ("auto", known):
            raise InputError(f'its PDF set {own.first_pdf} needs vary="{known}"')
        return known or self.vary

    def members(self, stored: Mapping[str, StoredWeights]) -> Members | None:
        if (own := stored.get(PDF)) is None:
            return None
        first = own.count % 2
        size = next((n for n in _PDF_SIZES if own.count - first - n in (0, 2)), None)
        if size is None:
            raise InputError(f"its {PDF} has {own.count} weights, and not 30 to 33 or 100 to 103")
        used, centre, share = range(first, first + size), tuple(range(first)), 1.0
        if self.vary == "alpha_s":
            if used.stop == own.count:
                return None
            columns, centre = self._two_sides(used.stop + 1, used.stop), centre or tuple(used)
        else:
            columns = self._joined_by("quadrature", used)
            if self._errors(own, first) == "replicas":
                centre, share = tuple(used), 1 / math.sqrt(size - 1)
        return Members(self.name, (PDF,), own.count, columns, centre, own.unit, share)


@dataclass(frozen=True)
class ShowerWeights(GeneratorWeights):
    """One uncertainty of the parton shower, in `PSWeight` or in the files from `simulate`.

    `vary` is "isr" or "fsr", for the radiation from the beams or from the outgoing partons. The
    files from `simulate` also have "hard" and "quark_pair". Up means more radiation. The other
    arguments are as in `ScaleWeights`.

    >>> from hh_analysis import ShowerWeights
    >>> [ShowerWeights(f"shower_{kind}", vary=kind).name for kind in ("isr", "fsr")]
    ['shower_isr', 'shower_fsr']
    """

    _IN_SHARDS: ClassVar = {"isr": "ISR", "fsr": "FSR", "hard": "Hard", "quark_pair": "QuarkPair"}
    CHOICES = tuple(_IN_SHARDS)

    @property
    def _of_shards(self) -> tuple[str, ...]:
        return tuple(f"Event.Shower{self._IN_SHARDS[self.vary]}{side}" for side in ("Up", "Down"))

    @property
    def branches(self) -> Sequence[str]:
        return [*[SHOWER] * (self.vary in ("isr", "fsr")), *self._of_shards]

    def members(self, stored: Mapping[str, StoredWeights]) -> Members | None:
        if stored.keys() >= set(self._of_shards):
            return Members(self.name, self._of_shards, 1, self._two_sides(0, 1))
        # A sample without them has a single weight of 1.
        if SHOWER not in self.branches or (own := stored.get(SHOWER)) is None or own.count == 1:
            return None
        if own.count != 4:
            raise InputError(f"its {SHOWER} has {own.count} weights, and not the usual 4")
        if abs(own.median - 1) > _SHOWER_TOLERANCE:
            raise InputError(f"its {SHOWER} lies around {own.median:.3g}, and not around 1")
        first = ("isr", "fsr").index(self.vary)
        halved, doubled = (first, first + 2) if own.has_halved_first else (first + 2, first)
        return Members(self.name, (SHOWER,), 4, self._two_sides(halved, doubled))
