"""The short way through arithmetic gives what awkward and coffea give, to the bit."""

import awkward as ak
import numpy as np
import pytest
from coffea.nanoevents.methods import vector
from hypothesis import given, settings
from hypothesis import strategies as st

from hh_analysis.processors.definition.tools import FILE
from hh_analysis.processors.selecting.arrays import BEHAVIOR, Numbers

EXPRESSIONS = {
    "sum": lambda e: e.a + e.b + e.a,
    "difference": lambda e: e.a - e.b,
    "sum with a list": lambda e: (e.jets + e.a).mass,
    "list in second place": lambda e: e.a.delta_r(e.jets),
    "scaled": lambda e: e.jets * 1.02,
    "scaled by numbers": lambda e: (e.jets * np.exp(e.jets.eta)).pt,
    "reversed": lambda e: e.a * -2,
    "sum scaled": lambda e: (e.a + e.b) * e.a.pt,
    "scaled by a list": lambda e: e.a * e.jets.pt,
    "sum scaled by a list": lambda e: (e.a + e.b) * e.jets.pt,
    "scaled by event": lambda e: e.jets * e.a.eta,
    "sum of a list": lambda e: e.a + e.jets[e.jets.tagged].sum(),
    "boost": lambda e: e.a.boostCM_of(e.a + e.b).pz,
    "rotation": lambda e: e.jets.rotateZ(e.a.phi),
    "numbers": lambda e: np.hypot(e.jets.pt, e.a.px) ** 2 / 3 > 2 * e.b.pt,
    "types": lambda e: e.jets.index * np.float32(0.5) + e.jets.tagged,
    "two results": lambda e: np.divmod(e.jets.pt, 7)[1],
    "mask": lambda e: e.jets.pt[e.jets.tagged] * 2,
    "mask of events": lambda e: e.jets.pt[e.a.tagged] * 2,
    "index": lambda e: e.jets.pt[e.jets.index * 0] + e.jets.eta,
    "cut lists": lambda e: e.jets[:, 1:].pt + e.jets[:, :-1].pt,
    "missing": lambda e: ak.firsts(e.jets).pt + e.a.pt,
    "missing vectors": lambda e: ak.firsts(e.jets) + e.a,
    "pairs": lambda e: e.jets.metric_table(e.jets) + e.a.pt,
    "regular": lambda e: e.a.pt[:, None] + e.jets.pt,
    "numpy": lambda e: e.a.pt * np.arange(len(e)),
    "one for all": lambda e: e.a.pt + ak.Array([1.0]),
    "named axes": lambda e: ak.with_named_axis(e.jets, ("event", "jet")).px + e.a.pt,
    "small types": lambda e: (e.jets.index * 2 + np.float32(1)) * 0.1,
}


def events_with(behavior, counts):
    rng = np.random.default_rng(counts)

    def vectors(size):
        columns = {name: rng.uniform(1, 90, size) for name in ("pt", "mass")}
        columns |= {name: rng.uniform(-3, 3, size) for name in ("eta", "phi")}
        columns |= {"tagged": rng.random(size) < 0.5, "index": np.arange(size, dtype=np.int16)}
        return ak.zip(columns, with_name="PtEtaPhiMLorentzVector")

    jets = ak.unflatten(vectors(sum(counts)), np.array(counts, np.int64))
    fields = {"a": vectors(len(counts)), "b": vectors(len(counts)), "jets": jets}
    return ak.Array(fields, behavior=behavior, attrs={FILE: "a file"})


@pytest.mark.parametrize("expression", EXPRESSIONS.values(), ids=EXPRESSIONS)
@settings(max_examples=6)
@given(counts=st.lists(st.integers(0, 4), max_size=6))
def test_an_expression_gives_what_coffea_gives(expression, counts):
    both = [events_with(behavior, counts) for behavior in (BEHAVIOR, vector.behavior)]
    for rows in (slice(None), slice(1, None), np.arange(len(counts))[::-1].repeat(2)):
        ours, theirs = (expression(events[rows]) for events in both)
        assert ours.type.content == theirs.type.content
        assert ours.tolist() == theirs.tolist()
        assert dict(ours.attrs) == dict(theirs.attrs)


def test_plain_arithmetic_takes_the_short_way():
    events = events_with(BEHAVIOR, [2, 0, 3])
    assert type(events.jets.delta_r(events.a + events.b) * events.a.px) is Numbers


@pytest.mark.parametrize("rows", [[2, 1, 0], [0, 1]])
def test_lists_that_do_not_match_are_still_refused(rows):
    jets = events_with(BEHAVIOR, [2, 0, 3]).jets
    with pytest.raises(ValueError, match="cannot broadcast"):
        jets.pt + jets[rows].pt
    with pytest.raises(ValueError, match="cannot broadcast"):
        jets + jets[rows]


def test_flags_still_scale_no_vector():
    jets = events_with(BEHAVIOR, [2, 0, 3]).jets
    with pytest.raises(ValueError, match="cannot broadcast"):
        jets * jets.tagged
