"""Writes datacards for the tests, and computes Combine's expected counts in plain loops."""

import math
from dataclasses import dataclass, field

import hist
import numpy as np
import uproot

from hh_analysis.stats.engine.datacard.reading import read_card
from hh_analysis.stats.engine.loading import load

COUNTING = """\
imax 1
jmax 2
kmax 2
----
bin sr
observation 52
----
bin     sr  sr  sr
process sig top dy
process 0   1   2
rate    10  30  20
----
lumi lnN 1.1 1.1      -
top  lnN -   0.8/1.15 -
"""


def write_card(folder, text, histograms=None, name="card.txt"):
    """A histogram is its values, or a pair of values and errors."""
    if histograms:
        with uproot.recreate(folder / "shapes.root") as file:
            for title, own in histograms.items():
                values, errors = own if isinstance(own, tuple) else (own, np.zeros(len(own)))
                made = hist.Hist.new.Reg(len(values), 0, 1).Weight()
                made[...] = np.column_stack([values, np.square(errors)])
                file[title] = made
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


def loaded(folder, text, histograms=None, mass=None):
    return load(read_card(write_card(folder, text, histograms), mass))


def at(likelihood, **values):
    assert values.keys() <= set(likelihood.names)
    return np.array(
        [values.get(*pair) for pair in zip(likelihood.names, likelihood.initial, strict=True)]
    )


def step(x):
    return math.copysign(1, x) if abs(x) >= 1 else x * (3 * x**4 - 10 * x**2 + 15) / 8


def log_normal(theta, down, up):
    high, low = math.log(up), -math.log(down)
    return math.exp(theta * ((high + low) / 2 + (high - low) / 2 * step(2 * theta)))


@dataclass
class Process:
    name: str
    nominal: np.ndarray
    errors: np.ndarray
    kappas: dict = field(default_factory=dict)
    #: (down, up, strength) by name.
    shapes: dict = field(default_factory=dict)

    def coefficient(self, p):
        factor = {"sig": p["r"], "b1": p["k"], "b2": p["k"] ** 2 / (1 + p["n0"] ** 2)}
        value = factor.get(self.name, 1)
        for name, sides in self.kappas.items():
            value *= log_normal(p[name], *sides)
        for name, (*sides, strength) in self.shapes.items():
            kappas = [sum(side) / sum(self.nominal) for side in sides]
            if max(abs(kappa - 1) for kappa in kappas) >= 1e-3:
                value *= log_normal(p[name], *(kappa**strength for kappa in kappas))
        return value

    def template(self, p, normalised):
        total, values = sum(self.nominal), self.nominal.copy()
        region = min([1, *(strength for *_, strength in self.shapes.values())])
        for name, (*sides, strength) in self.shapes.items():
            low, high = (side * total / sum(side) - self.nominal for side in sides)
            x = strength * p[name]
            values += x / 2 * (high - low + (high + low) * step(x / region))
        values = np.maximum(values, 0)
        return values * total / sum(values) if normalised else values


def random_channels(rng, sparse=False):
    """The channel "mc" has autoMCStats, and "plain" has not."""

    def process(name):
        nominal = rng.uniform(1, 30, 4) * (0.2 if name == "sig" else 1)
        if sparse and name != "b0":
            nominal[1:] *= rng.choice([0, 0.02, 1], 3)

        def varied():
            stray = sparse * rng.choice([0, 0, 0.5], 4)
            return nominal * rng.uniform(0.7, 1.3, 4) + stray

        return Process(
            name,
            nominal,
            nominal * np.array([0.05, 0.1, 0.6, 1.2]) * rng.uniform(0.3, 1, 4),
            {f"n{i}": tuple(rng.uniform(0.8, 1.25, 2)) for i in range(2) if rng.random() < 0.7},
            {
                f"s{i}": (varied(), varied(), rng.choice([0.5, 1, 1, 2]))
                for i in range(3)
                if rng.random() < 0.7
            },
        )

    return {c: [process(name) for name in ("sig", "b0", "b1", "b2")] for c in ("mc", "plain")}


def card_of(channels, rng):
    """The text and the histograms."""
    columns = [(channel, each) for channel, own in channels.items() for each in own]
    histograms = {
        f"{channel}/data_obs": rng.poisson(sum(each.nominal for each in own[1:])).astype(float)
        for channel, own in channels.items()
    }
    for channel, each in columns:
        histograms[f"{channel}/{each.name}"] = each.nominal, each.errors
        for name, (down, up, _) in each.shapes.items():
            histograms[f"{channel}/{each.name}_{name}Down"] = down
            histograms[f"{channel}/{each.name}_{name}Up"] = up

    def row(start, entry):
        return " ".join([start, *(str(entry(each)) for _, each in columns)])

    lines = [
        "shapes * * shapes.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC",
        "bin mc plain\nobservation -1 -1",
        " ".join(["bin", *(channel for channel, _ in columns)]),
        row("process", lambda each: each.name),
        row("process", lambda each: int(each.name != "sig")),
        row("rate", lambda each: -1),
        *(
            row(f"{n} lnN", lambda e, n=n: "/".join(map(str, e.kappas.get(n, "-"))))
            for n in ("n0", "n1")
        ),
        *(row(f"{s} shape", lambda e, s=s: e.shapes.get(s, "-")[-1]) for s in ("s0", "s1", "s2")),
        "tied rateParam * b2 @0^2/(1+@1*@1) k,n0",
        "k rateParam * b1 1 [0.1,5]",
        "m* autoMCStats 10",
    ]
    return "\n".join(lines), histograms


def expected_counts(channels, p):
    """With the MC parameters that `p` has, each of the kind that Combine gives it."""
    counts = []
    for channel, processes in channels.items():
        for index in range(4):
            name, total, variance = f"prop_bin{channel}_bin{index}", 0, 0
            for each in processes:
                value, error = each.template(p, channel == "plain")[index], each.errors[index]
                if (own := p.get(f"{name}_{each.name}")) is not None:
                    few = error <= each.nominal[index] and (each.nominal[index] / error) ** 2 < 10.5
                    value = value * own if few else value + own * error
                total += each.coefficient(p) * value
                variance += (each.coefficient(p) * error) ** 2
            counts.append(total + p.get(name, 0) * math.sqrt(variance))
    return np.array(counts)
