"""The jet ID where NanoAOD's own is faulty (v12 to v14) or gone (v15).

The criteria are CMS's for PUPPI jets, as BTVNanoCommissioning (utils/selection.py) and
PocketCoffea (lib/jets.py) apply them.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: The bits of Jet_jetId.
TIGHT, LEPTON_VETO = 2, 4
_NEUTRAL = ("neHEF", "neEmEF")
_COUNTED = ("chHEF", "chMultiplicity", "neMultiplicity")
_LEPTONS = ("muEF", "chEmEF")

Leaves = Mapping[str, NDArray[Any]]


def leaves_for(rule: str, branches: Container[str], minimum: float) -> tuple[str, ...]:
    """What the ID is worked out from. Empty where the stored one is right."""
    is_stored = "Jet_jetId" in branches
    if is_stored and rule != "run3":
        return ()
    # v12 has no multiplicities, but its stored ID can be mended.
    basis = ("jetId",) if is_stored and "Jet_chMultiplicity" not in branches else _COUNTED
    return (*basis, *_NEUTRAL, *(_LEPTONS if minimum > TIGHT else ()))


def _by_eta(eta: NDArray[Any], *regions: tuple[float, Any]) -> NDArray[np.bool_]:
    """Each region ends at its |η|, which it includes."""
    return np.select([np.abs(eta) <= end for end, _ in regions], [ok for _, ok in regions], False)


def _tight(rule: str, jets: Leaves) -> NDArray[np.bool_]:
    eta, hadrons, photons = jets["eta"], jets["neHEF"], jets["neEmEF"]
    if "jetId" in jets:
        mended = _by_eta(eta, (2.7, True), (3.0, hadrons < 0.99), (np.inf, photons < 0.4))
        return mended & (jets["jetId"].astype(np.int64) & TIGHT != 0)
    # They are stored in one byte, where their sum could wrap around.
    charged, neutral = (jets[f"{kind}Multiplicity"].astype(np.int64) for kind in ("ch", "ne"))
    central = (photons < 0.9) & (charged > 0) & (charged + neutral > 1)
    if rule == "run3":
        return _by_eta(
            eta,
            (2.6, central & (hadrons < 0.99) & (jets["chHEF"] > 0.01)),
            (2.7, (hadrons < 0.9) & (photons < 0.99)),
            (3.0, hadrons < 0.99),
            (np.inf, (photons < 0.4) & (neutral >= 2)),
        )
    is_2016 = rule == "2016"
    return _by_eta(
        eta,
        (2.4 if is_2016 else 2.6, central & (hadrons < 0.9) & (jets["chHEF"] > 0)),
        (2.7, (hadrons < (0.98 if is_2016 else 0.9)) & (photons < 0.99)),
        (3.0, neutral >= 1 if is_2016 else hadrons < 0.9999),
        (np.inf, (photons < 0.9) & (neutral > 2)),
    )


def jet_id(rule: str, jets: Leaves) -> NDArray[np.int64]:
    """Work out a right Jet_jetId. `jets` has "eta" and the leaves of `leaves_for`."""
    tight = _tight(rule, jets)
    if "muEF" not in jets:
        return TIGHT * tight.astype(np.int64)
    no_lepton = (jets["muEF"] < 0.8) & (jets["chEmEF"] < 0.8)
    vetoed = _by_eta(jets["eta"], (2.4 if rule == "2016" else 2.7, no_lepton), (np.inf, True))
    return tight * (TIGHT + LEPTON_VETO * vetoed.astype(np.int64))
