"""Variables of the accepted jets other than the b pair. Most of these come from pile-up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..cuts import Candidates, Indices
from ..kinematics import Array, Particles, mass, with_axis_of

#: In GeV: a jet of this pT is taken to be pile-up half the time. A rough value, for 100 collisions.
_PILE_UP_PT = 35.0
#: A jet this close to the b pair may be its radiation.
_RADIATION_DR = 1.1
#: What an event without another jet gets: just beyond the usual values.
_NO_JET = {"pt": 15.0, "dr": 4.0, "mass": 400.0}


@dataclass(frozen=True)
class OtherJets:
    jets: Particles
    tagged: NDArray[np.bool_]
    #: Each jet's place among the events.
    owner: Indices
    events: Candidates

    def _sum(self, values: Array) -> Array:
        totals = np.zeros((len(self.events.events), *values.shape[1:]))
        np.add.at(totals, self.owner, values)
        return totals

    def _least(self, values: Array, at_most: float) -> Array:
        least = np.full(len(self.events.events), at_most)
        np.minimum.at(least, self.owner, values)
        return least

    def clean_met(self) -> Array:
        """MET, with each jet taken out again by the chance that it is pile-up."""
        chance = 1 / (1 + (self.jets.pt / _PILE_UP_PT) ** 4)
        return self.events.met + self._sum(chance[:, None] * self.jets.p4[:, :2])

    def features(self) -> dict[str, Array]:
        events, p4 = self.events, self.jets.p4
        bb = events.b1.p4 + events.b2.p4
        dr_bb = self.jets.delta_r(with_axis_of(bb)[self.owner])
        with_leptons = [mass(p4 + lepton.p4[self.owner]) for lepton in (events.l1, events.l2)]
        return {
            "n_jets": 2 + self._sum(np.ones(len(p4))),
            # A third b quark gives away a gluon that has split.
            "n_other_tags": self._sum(self.tagged.astype(float)),
            "pt_j3": -self._least(-self.jets.pt, -_NO_JET["pt"]),
            "ht_other": self._sum(self.jets.pt),
            "min_dr_bb_j": self._least(dr_bb, _NO_JET["dr"]),
            "min_m_lj": self._least(np.minimum(*with_leptons), _NO_JET["mass"]),
            "m_bb_radiated": mass(bb + self._sum(p4 * (dr_bb < _RADIATION_DR)[:, None])),
        }


def other_jets(
    jets: Particles, rows: Indices, tagged: NDArray[np.bool_], owner: Indices, events: Candidates
) -> OtherJets:
    """Of the accepted jets, which have these rows among all jets, those outside the b pair."""
    others = (rows[:, None] != events.jet_rows[owner]).all(axis=1)
    return OtherJets(jets[others], tagged[others], owner[others], events)
