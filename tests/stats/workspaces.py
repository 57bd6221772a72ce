"""Small pyhf workspaces, and stock pyhf as the reference."""

import json

import numpy as np
import pyhf

from hh_analysis.stats.engine.asymptotics import Cls
from hh_analysis.stats.engine.loading import load


def write(path, content):
    path.write_text(json.dumps(content))
    return path


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def workspace(channels, observations, *, poi="mu", parameters=()):
    return {
        "channels": [{"name": name, "samples": samples} for name, samples in channels.items()],
        "observations": [{"name": name, "data": list(n)} for name, n in observations.items()],
        "measurements": [{"name": "test", "config": {"poi": poi, "parameters": list(parameters)}}],
        "version": "1.0.0",
    }


def counting(signal, background, observed, *modifiers, poi="mu", parameters=()):
    samples = [
        {"name": "s", "data": list(signal), "modifiers": [modifier(poi, "normfactor")]},
        {"name": "b", "data": list(background), "modifiers": list(modifiers)},
    ]
    return workspace({"sr": samples}, {"sr": observed}, poi=poi, parameters=parameters)


def random_workspace(seed):
    """Two channels, out of alphabetical order, with every type of modifier.

    Variations are only mildly asymmetric, or stock pyhf can stop in a local minimum.
    """
    rng = np.random.default_rng(seed)
    bins = int(rng.integers(1, 3))

    def draw(low, high):
        return rng.uniform(low, high, bins)

    def normsys(name):
        size = rng.uniform(0, 0.3)
        return modifier(name, "normsys", {"hi": 1 + size, "lo": 1 - 0.9 * size})

    def histosys(events):
        shift = events * draw(0, 0.15)
        hi, lo = events + shift, events - 0.8 * shift
        return modifier("jes", "histosys", {"hi_data": hi.tolist(), "lo_data": lo.tolist()})

    channels, observations = {}, {}
    for name, size in (("sr", 1), ("cr", 8)):
        signal, top, other = draw(5, 15) / size, size * draw(10, 40), draw(5, 20)
        lumi = modifier("lumi", "lumi")
        modifiers = {
            "signal": [modifier("strength", "normfactor"), lumi, histosys(signal), normsys("jes")],
            "top": [
                modifier("mc", "staterror", (top * draw(0.02, 0.1)).tolist()),
                modifier("transfer", "shapefactor"),
                histosys(top),
                normsys("jes"),
            ],
            "other": [
                modifier(f"shape_{name}", "shapesys", (other * draw(0.05, 0.3)).tolist()),
                lumi,
                normsys("xsec"),
                normsys("frozen"),
            ],
        }
        channels[name] = [
            {"name": sample, "data": events.tolist(), "modifiers": modifiers[sample]}
            for sample, events in zip(modifiers, (signal, top, other), strict=True)
        ]
        observations[name] = rng.poisson(top + other + rng.uniform(0, 1) * signal).tolist()
    parameters = [
        {"name": "lumi", "auxdata": [1.0], "sigmas": [0.03], "inits": [1], "bounds": [[0.8, 1.2]]},
        {"name": "frozen", "fixed": True, "inits": [0.7]},
        {"name": "xsec", "auxdata": [0.3]},
        {"name": "strength", "bounds": [[0, 50]]},
    ]
    return workspace(channels, observations, poi="strength", parameters=parameters)


def likelihood_and_data(spec):
    measurement = load(spec)
    return measurement.likelihood, measurement.data


def asymptotic_limit(spec, cl=0.95):
    """Without the toys that few events would bring."""
    return Cls(*likelihood_and_data(spec)).limit(cl)


def stock_model(spec):
    loaded = pyhf.Workspace(spec)
    model = loaded.model()
    return model, loaded.data(model)


def stock_cls(spec, mu):
    """The observed CLs, and the five expected ones."""
    model, data = stock_model(spec)
    observed, expected = pyhf.infer.hypotest(mu, data, model, return_expected_set=True)
    return float(observed), [float(each) for each in expected]
