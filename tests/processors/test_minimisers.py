import mt2 as reference
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares

from hh_analysis.processors.states.bbll.minimisers import higgsness, mt2, topness


def four_vector(pt, eta, phi, mass=0.0):
    energy = np.sqrt((pt * np.cosh(eta)) ** 2 + mass * np.abs(mass))
    return np.stack([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta), energy], axis=-1)


def mass2(p):
    return p[..., 3] ** 2 - (p[..., :3] ** 2).sum(axis=-1)


def random_events(count, turn=0.0):
    """Two close jets against two close leptons. Some jets have m² < 0."""
    rng = np.random.default_rng(1)

    def particle(phi, mass=0.0):
        pt = 25 + rng.exponential(50, count)
        return four_vector(pt, rng.normal(0, 0.6, count), rng.normal(phi, 0.6, count) + turn, mass)

    b1, b2 = (particle(0, rng.uniform(-8, 25, count)) for _ in range(2))
    return b1, b2, particle(2.5), particle(2.5), particle(2.5)[:, :2]


def decay(rng, parent, mass_a, mass_b):
    m2 = mass2(parent)
    energy = (m2 + mass_a**2 - mass_b**2) / (2 * np.sqrt(m2))
    p = rng.normal(size=(len(parent), 3))
    p *= (np.sqrt(energy**2 - mass_a**2) / np.linalg.norm(p, axis=1))[:, None]
    boosted = (parent[:, 3] * energy + (parent[:, :3] * p).sum(axis=1)) / np.sqrt(m2)
    p += parent[:, :3] * ((energy + boosted) / (parent[:, 3] + np.sqrt(m2)))[:, None]
    a = np.column_stack([p, boosted])
    return a, parent - a


def resonance(rng, count, mass):
    return four_vector(rng.exponential(120, count), *rng.normal(0, [[1], [9]], (2, count)), mass)


def scipy_minimum(residuals, met):
    def of_unknowns(x):
        a, b = x[:3], np.array([met[0] - x[0], met[1] - x[1], x[3]])
        return residuals(np.append(a, np.sqrt(a @ a)), np.append(b, np.sqrt(b @ b)))

    starts = np.random.default_rng(0).normal(0, 80, (4, 4))
    return min(2 * least_squares(of_unknowns, x, method="lm", max_nfev=400).cost for x in starts)


def pull(p, mass, sigma):
    return (mass2(p) - mass**2) / sigma**2


def scipy_topness(b1, b2, l1, l2, met):
    def pairing(x, y):
        return lambda a, b: [
            pull(x + l1 + a, 173, 5),
            pull(y + l2 + b, 173, 5),
            pull(l1 + a, 80.4, 5),
            pull(l2 + b, 80.4, 5),
        ]

    return min(scipy_minimum(pairing(b1, b2), met), scipy_minimum(pairing(b2, b1), met))


def scipy_higgsness(l1, l2, met):
    def assignment(first, second):
        return lambda a, b: [
            pull(l1 + l2 + a + b, 125, 2),
            pull(a + b, 37, 10),
            pull(l1 + a, first, 5),
            pull(l2 + b, second, 5),
        ]

    return min(scipy_minimum(assignment(80.4, 30), met), scipy_minimum(assignment(30, 80.4), met))


@pytest.mark.parametrize(
    ("ours", "theirs", "first"), [(topness, scipy_topness, 0), (higgsness, scipy_higgsness, 2)]
)
def test_chi2_agrees_with_scipy(ours, theirs, first):
    inputs = random_events(10)[first:]
    found = np.log1p(ours(*inputs))
    expected = np.log1p([theirs(*event) for event in zip(*inputs, strict=True)])
    assert (expected > 1).sum() >= 4
    assert (found < expected + 1e-3).all()
    # From so few starts, scipy now and then stops short.
    assert np.isclose(found, expected, atol=1e-2).sum() >= 8


def test_topness_vanishes_for_true_top_pairs():
    rng = np.random.default_rng(2)
    (b1, w1), (b2, w2) = (decay(rng, resonance(rng, 1000, 173.0), 4.8, 80.4) for _ in range(2))
    (l1, nu1), (l2, nu2) = decay(rng, w1, 0, 0), decay(rng, w2, 0, 0)
    assert (topness(b2, b1, l1, l2, (nu1 + nu2)[:, :2]) < 0.01).mean() > 0.98


def test_higgsness_is_no_worse_than_the_true_neutrinos():
    rng = np.random.default_rng(3)
    w1, w2 = decay(rng, resonance(rng, 1000, 125.0), 80.4, 30.0)
    (l1, nu1), (l2, nu2) = decay(rng, w1, 0, 0), decay(rng, w2, 0, 0)
    at_truth = pull(nu1 + nu2, 37, 10) ** 2
    assert (higgsness(l2, l1, (nu1 + nu2)[:, :2]) < at_truth + 0.01).mean() > 0.98


@pytest.mark.parametrize("invisible_mass", [0.0, 80.4])
@pytest.mark.parametrize("system", ["jets", "leptons", "both"])
def test_mt2_agrees_with_the_mt2_package(system, invisible_mass):
    b1, b2, l1, l2, met = random_events(500)
    a, b = {"jets": (b1, b2), "leptons": (l1, l2), "both": (b1 + l1, b2 + l2)}[system]
    sides = [(np.sqrt(np.maximum(mass2(p), 0)), p[:, 0], p[:, 1]) for p in (a, b)]
    expected = reference.mt2(*sides[0], *sides[1], *met.T, invisible_mass, invisible_mass)
    # Near mT2 = 0 the square root turns rounding into a few MeV.
    tolerance = np.where(expected < 1, 0.02, 1e-4)
    assert (np.abs(mt2(a, b, met, invisible_mass) - expected) < tolerance).all()


def all_variables(b1, b2, l1, l2, met):
    return np.array(
        [mt2(b1 + l1, b2 + l2, met, 0), topness(b1, b2, l1, l2, met), higgsness(l1, l2, met)]
    )


@given(st.floats(-np.pi, np.pi))
def test_rotation_in_phi_changes_nothing(turn):
    turned, original = all_variables(*random_events(40, turn)), all_variables(*random_events(40))
    np.testing.assert_allclose(turned, original, rtol=1e-4, atol=1e-4)


@given(st.lists(st.sampled_from([0.0, 1e-9, -50.0, 50.0, 7000.0]), min_size=18, max_size=18))
def test_degenerate_momenta_give_finite_values(numbers):
    values = all_variables(*np.split(np.array([numbers]), [4, 8, 12, 16], axis=1))
    assert np.isfinite(values).all()
    assert (values >= 0).all()


def test_no_events():
    assert all_variables(*random_events(0)).shape == (3, 0)


def test_bad_input_is_refused():
    _, _, l1, l2, met = random_events(3)
    with pytest.raises(ValueError, match="four-vectors"):
        higgsness(l1, l2[:2], met)
    with pytest.raises(ValueError, match="finite"):
        mt2(l1, l2, met * np.nan, 0)


@given(st.lists(st.integers(0, 99), min_size=1, max_size=70))
def test_an_event_has_the_same_bits_among_any_others(rows):
    events = random_events(100)
    among_others = all_variables(*(column[rows] for column in events))
    np.testing.assert_array_equal(among_others, all_variables(*events)[:, rows])


def test_an_event_has_the_same_bits_in_any_batch():
    events = random_events(9000)
    last = all_variables(*(column[3999:] for column in events))
    np.testing.assert_array_equal(last, all_variables(*events)[:, 3999:])


def test_mt2_of_an_event_at_rest_is_the_sum_of_the_masses():
    """Its first point has no gradient, which must spoil neither it nor its neighbour."""
    a = np.array([[0, 0, 0, 5.0], [30, 0, 0, 30]])
    b = np.array([[0, 0, 0, 3.0], [30, 0, 0, 30]])
    met = np.array([[0, 0.0], [-60, 0]])
    np.testing.assert_allclose(mt2(a, b, met, 0), [5, 60])
    np.testing.assert_allclose(mt2(a, b, met, 80)[0], 85)
