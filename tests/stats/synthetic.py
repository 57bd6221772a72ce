"""Scored events with known distributions, at the cross sections of the paper's Table 1."""

from dataclasses import replace

import numpy as np

from hh_analysis.models.result import ScoredDataset, ScoredEvents, Scores

SIGNAL_FB = 0.0105
BACKGROUNDS_FB = {
    "tt": 1.8568,
    "tw": 0.2189,
    "llbj": 0.0675,
    "tth": 0.0247,
    "tautaubb": 0.0246,
    "ttv": 0.0153,
    "jjllvv": 0.0101,
}


def events(score, weight, *, identity=None, split=None, kappa_terms=None):
    score = np.asarray(score, dtype=float)
    number = np.arange(len(score))
    return ScoredEvents(
        score,
        np.broadcast_to(weight, score.shape).astype(float),
        np.asarray(number if identity is None else identity, dtype=np.uint64),
        number % 2 == 0 if split is None else split,
        kappa_terms,
    )


def dataset(name, nominal, *, kind="background", process=None, kappa_lambda=1.0, **variations):
    variations = {"nominal": nominal, **variations}
    reweighted = ("btag",) * ("btag_up" in variations)
    return ScoredDataset(name, process or name, kind, kappa_lambda, variations, {}, reweighted)


def kappa_terms(score):
    """Away from κλ = 1 the signal grows, most of all at low scores."""
    quadratic = 0.4 - 0.3 * score
    linear = -1.6 + 0.9 * score
    return np.column_stack([1 - linear - quadratic, linear, quadratic])


def simulated(name, xsec_fb, size, rng, *, signal=False, varied=True):
    logit = rng.normal(1.1 if signal else -1.1, 1.05, size)
    score, weight = 1 / (1 + np.exp(-logit)), rng.uniform(0.5, 1.5, size)
    terms = kappa_terms(score) if signal else None
    nominal = events(score, weight * xsec_fb / weight.sum(), kappa_terms=terms)
    variations = {}
    for side, sign in (("up", 1), ("down", -1)) if varied else ():
        moved = logit + sign * rng.normal(0.02, 0.05, size)
        variations[f"jes_{side}"] = replace(nominal, score=1 / (1 + np.exp(-moved)))
        variations[f"btag_{side}"] = replace(nominal, weight=nominal.weight * (1 + sign * 0.04))
    return dataset(name, nominal, kind="signal" if signal else "background", **variations)


def paper_like(size=4000, *, processes=("tt", "tw"), seed=1, varied=True):
    """`size` events of the signal and of each background."""
    rng = np.random.default_rng(seed)
    signal = simulated("hh", SIGNAL_FB, size, rng, signal=True, varied=varied)
    backgrounds = [simulated(p, BACKGROUNDS_FB[p], size, rng, varied=varied) for p in processes]
    return Scores((signal, *backgrounds))
