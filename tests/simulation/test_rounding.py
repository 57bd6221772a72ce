import awkward as ak
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hh_analysis.simulation.rounding import rounded

OBJECTS = st.fixed_dictionaries(
    {"PT": st.floats(1, 7000), "Eta": st.floats(-6, 6), "Phi": st.floats(-np.pi, np.pi)}
)


@given(st.lists(OBJECTS, min_size=1), st.sampled_from([("Jet", 2**-10), ("EFlowTrack", 2**-5)]))
def test_rounding_stays_far_below_the_resolution(objects, kind):
    name, step = kind
    before = ak.Array([objects])
    after = rounded(name, before)
    assert ak.all(abs(after.PT / before.PT - 1) <= step)
    assert ak.all(abs(after.Eta - before.Eta) <= 2**-8)
    assert ak.all(abs(after.Phi - before.Phi) <= 2**-8)
    assert ak.all(abs(after.Phi) < np.pi)


def test_no_value_crosses_a_usual_cut_or_lands_on_it():
    pt, eta = np.random.default_rng(1).uniform([[19.9], [2.49]], [[20.1], [2.51]], (2, 1000))
    after = rounded("Jet", ak.zip({"PT": pt, "Eta": eta})[None])[0]
    assert (after.PT > 20).tolist() == (after.PT >= 20).tolist() == (pt > 20).tolist()
    assert (after.Eta < 2.5).tolist() == (after.Eta <= 2.5).tolist() == (eta < 2.5).tolist()


def test_weights_keep_their_mean_and_a_weight_of_one():
    weights = np.append(np.random.default_rng(2).lognormal(0, 0.3, 100_000), 1.0)
    after = ak.to_numpy(rounded("Event", ak.zip({"ShowerISRUp": weights})[None]).ShowerISRUp[0])
    assert after[-1] == 1
    assert abs(after.mean(dtype=float) / weights.mean() - 1) < 1e-4
