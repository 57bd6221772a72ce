"""What the selection hands on: event graphs as flat arrays, and the histograms."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.errors import AnalysisError
from .states.bbll.defaults import SPLIT_NAMES

if TYPE_CHECKING:
    from hist import Hist

#: The columns that all nodes start with; `FinalState.node_columns` may add to them.
#: The plain network takes the first seven, with pt, energy and mass in TeV. A negative mass means
#: m² < 0. `flavour` is +1 for an electron and −1 for a muon. MET has η = 0.
NODE_COLUMNS = (
    "photon", "charge", "b_tag", "met", "pt", "energy", "mass", "eta", "phi", "flavour",
)  # fmt: skip

#: The columns of `Leaves.nodes`, with pt in GeV.
LEAF_COLUMNS = ("pt", "eta", "phi", "charge")

Kind = Literal["signal", "background", "data"]
#: The hypothesis of a signal that states none.
STANDARD_MODEL = "SM"


def ranges(starts: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """start, start + 1, …, start + size − 1, for each start in turn."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def bins_of(values: NDArray[Any], edges: Sequence[float]) -> NDArray[np.int64]:
    """Return each value's bin, where 0 is the underflow."""
    # Rounded, so that 0.3 lies on the edge 3 × 0.1.
    return np.searchsorted(np.round(edges, 12), values, side="right")


def fit_bins_of(values: NDArray[Any], edges: Sequence[float]) -> NDArray[np.int64]:
    """Return each value's bin from 0, where the outer bins include all beyond them."""
    return bins_of(values, edges[1:-1])


def with_flow(bins: NDArray[Any]) -> NDArray[np.float64]:
    """Add the underflow and the overflow to the outer bins."""
    inside = bins[1:-1].astype(np.float64)
    # Nothing lies below zero in the built-in histograms, which mark their underflow as not known.
    inside[0] += np.nan_to_num(bins[0])
    inside[-1] += bins[-1]
    return inside


def archive(arrays: Mapping[str, Any]) -> bytes:
    """Return the content of a chunk's npz file."""
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


class Joining(NamedTuple):
    """Names a collection whose nodes are joined only to some picked objects, and those *hosts*."""

    name: str
    hosts: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name} near {' and '.join(self.hosts)}"


@dataclass(frozen=True)
class Leaves:
    """Nodes with one edge each, which leads to the nearest of their event's hosts.

    They are the tracks, or any other `Objects` with `near`. Event e owns the rows
    offsets[e]:offsets[e + 1] of `nodes`.
    """

    joining: Joining
    offsets: NDArray[np.int64]
    nodes: NDArray[np.float32]  # (leaves, LEAF_COLUMNS)
    #: (events, hosts): each host's place among the other nodes of its event, or −1 if it is gone.
    hosts: NDArray[np.int64]

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def take(self, events: NDArray[np.integer]) -> Leaves:
        sizes = self.sizes[events]
        nodes = self.nodes.take(ranges(self.offsets[events], sizes), axis=0)
        return Leaves(self.joining, np.append(0, np.cumsum(sizes)), nodes, self.hosts[events])

    def part(self, start: int, stop: int) -> Leaves:
        offsets = self.offsets[start : stop + 1]
        nodes = self.nodes[offsets[0] : offsets[-1]]
        return Leaves(self.joining, offsets - offsets[0], nodes, self.hosts[start:stop])

    @staticmethod
    def concatenate(parts: Sequence[Leaves]) -> Leaves:
        return Leaves(
            parts[0].joining,
            np.concatenate([[0], *(part.sizes for part in parts)]).cumsum(),
            np.concatenate([part.nodes for part in parts]),
            np.concatenate([part.hosts for part in parts]),
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        names = np.array([self.joining.name, *self.joining.hosts], dtype=str)
        return {f"leaves/{key}": each for key, each in (vars(self) | {"joining": names}).items()}

    @staticmethod
    def of(arrays: Mapping[str, NDArray[Any]]) -> Leaves | None:
        if "leaves/joining" not in arrays:
            return None
        name, *hosts = arrays["leaves/joining"].tolist()
        columns = (arrays[f"leaves/{key}"] for key in ("offsets", "nodes", "hosts"))
        return Leaves(Joining(name, tuple(hosts)), *columns)


@dataclass(frozen=True)
class Graphs:
    """Complete graphs with self-loops, and any `leaves` that hang on them.

    Event e owns nodes[offsets[e]:offsets[e + 1]].
    """

    offsets: NDArray[np.int64]
    nodes: NDArray[np.float32]  # (nodes, node_columns)
    delta_r: NDArray[np.float32]  # each event's n × n matrix, flattened, one after another
    features: NDArray[np.float32]  # (events, feature_names)
    feature_names: tuple[str, ...] = ()
    node_columns: tuple[str, ...] = NODE_COLUMNS
    leaves: Leaves | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    @property
    def edges(self) -> NDArray[np.int64]:
        """The number of edges of each event."""
        return self.sizes**2 + (self.leaves.sizes if self.leaves else 0)

    @property
    def joining(self) -> Joining | None:
        return self.leaves.joining if self.leaves else None

    def take(self, events: NDArray[np.integer]) -> Graphs:
        all_sizes = self.sizes
        sizes = all_sizes[events]
        edge_starts = np.cumsum(all_sizes**2) - all_sizes**2
        return Graphs(
            np.concatenate([[0], np.cumsum(sizes)]),
            self.nodes[ranges(self.offsets[events], sizes)],
            self.delta_r[ranges(edge_starts[events], sizes**2)],
            self.features[events],
            self.feature_names,
            self.node_columns,
            self.leaves.take(events) if self.leaves else None,
        )

    def with_features(self, names: Sequence[str]) -> Graphs:
        """Return the graphs with only these features, in this order."""
        if missing := [name for name in names if name not in self.feature_names]:
            raise AnalysisError(
                f"the classifier uses the feature {missing[0]!r}, but the selection lacks it"
            )
        columns = [self.feature_names.index(name) for name in names]
        return replace(
            self, features=self.features.take(columns, axis=1), feature_names=tuple(names)
        )

    def part(self, start: int, stop: int) -> Graphs:
        offsets, edges = (
            self.offsets[start : stop + 1],
            np.concatenate([[0], self.sizes**2]).cumsum(),
        )
        return Graphs(
            offsets - offsets[0],
            self.nodes[offsets[0] : offsets[-1]],
            self.delta_r[edges[start] : edges[stop]],
            self.features[start:stop],
            self.feature_names,
            self.node_columns,
            self.leaves.part(start, stop) if self.leaves else None,
        )

    @staticmethod
    def without_nodes(count: int) -> Graphs:
        none = np.empty((0, len(NODE_COLUMNS)), np.float32)
        return Graphs(np.zeros(count + 1, np.int64), none, none[:, 0], none.reshape(count, 0))

    @staticmethod
    def concatenate(parts: Sequence[Graphs]) -> Graphs:
        leaves = [part.leaves for part in parts if part.leaves]
        return Graphs(
            np.concatenate([[0], np.cumsum(np.concatenate([part.sizes for part in parts]))]),
            np.concatenate([part.nodes for part in parts]),
            np.concatenate([part.delta_r for part in parts]),
            np.concatenate([part.features for part in parts]),
            parts[0].feature_names,
            parts[0].node_columns,
            Leaves.concatenate(leaves) if leaves else None,
        )


#: The columns that tell how a signal's weights follow the couplings. Each holds three terms.
TERM_COLUMNS = ("kappa_terms", "contact_terms")


def terms_of(events: object) -> dict[str, NDArray[np.float64]]:
    """Return those of the `TERM_COLUMNS` that these events have."""
    return {name: terms for name in TERM_COLUMNS if (terms := getattr(events, name)) is not None}


#: The fields of `Events` that hold a row for each event, or None.
_OPTIONAL_COLUMNS = (
    *TERM_COLUMNS,
    "fingerprint",
    "entry",
    "region",
    "score",
    "former_identity",
    "factors",
    "fit_value",
)


@dataclass(frozen=True)
class Events:
    """The selected events of one chunk, under one variation of their kinematics."""

    graphs: Graphs
    #: A well-mixed hash, shared by the copies and the variations of one hard event.
    identity: NDArray[np.uint64]
    #: The cross section in fb that each event stands for, maybe negative; 1 for data.
    weight: NDArray[np.float64]
    #: Whether it lies in the second of `Selection.split_names`.
    split: NDArray[np.bool_]
    #: In place of `weight`, by variation name, such as "btag_up". Nominal events only.
    varied_weights: Mapping[str, NDArray[np.float64]]
    #: (events, 3): weight × (c0 + c1 κλ + c2 κλ²) is the weight at κλ. None if not known.
    kappa_terms: NDArray[np.float64] | None
    #: Each event's entry number in its file. None for events that were read from none.
    entry: NDArray[np.int64] | None = None
    #: 1 for the first of `Selection.regions` and so on, and 0 for none. None if there are none.
    region: NDArray[np.int16] | None = None
    #: Where a worker has scored the events already. Their graphs then have no nodes.
    score: NDArray[np.float64] | None = None
    #: What fixes the fold in a model of format 2 or 3. None where that is `identity` too.
    former_identity: NDArray[np.uint64] | None = None
    #: (events, hypotheses): the weights of the `Hypothesis` items that reweight these events.
    factors: NDArray[np.float64] | None = None
    #: The variable that the event's region is fitted in, or NaN. None if no region has one.
    fit_value: NDArray[np.float64] | None = None
    #: (events, 3): the terms of the weight in κt² c₂, κt κλ c₂ and c₂². None if not known.
    contact_terms: NDArray[np.float64] | None = None
    #: A hash that tells even the copies of a hard event apart. Nominal events only.
    fingerprint: NDArray[np.uint64] | None = None
    #: What the functions that run after the classifier will read, until they have run. It is looked
    #: up by `entry`, so it stays whole when events are taken.
    kept: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Events: {len(self.weight):,} events>"

    def scaled(self, factor: float | NDArray[np.float64]) -> Events:
        """Return them with every weight multiplied by a number, or by one for each event."""
        varied = {name: weight * factor for name, weight in self.varied_weights.items()}
        return replace(self, weight=self.weight * factor, varied_weights=varied)

    def take(self, rows: NDArray[np.integer]) -> Events:
        return self._with(self.graphs.take(rows), rows)

    def part(self, start: int, stop: int) -> Events:
        """Unlike `take`, it copies nothing."""
        return self._with(self.graphs.part(start, stop), slice(start, stop))

    def joined(self, other: Events) -> Events:
        """Return these events followed by others of the same dataset and variation."""

        def both(name: str) -> Any:
            own = getattr(self, name)
            return None if own is None else np.concatenate([own, getattr(other, name)])

        columns = vars(self).keys() - {"graphs", "varied_weights", "kept"}
        return Events(
            graphs=Graphs.concatenate([self.graphs, other.graphs]),
            varied_weights={
                name: np.concatenate([own, other.varied_weights[name]])
                for name, own in self.varied_weights.items()
            },
            **{name: both(name) for name in columns},
        )

    def _with(self, graphs: Graphs, rows: NDArray[np.integer] | slice) -> Events:
        def of(column: NDArray[Any] | None) -> Any:
            return None if column is None else column[rows]

        return Events(
            graphs,
            self.identity[rows],
            self.weight[rows],
            self.split[rows],
            {name: weight[rows] for name, weight in self.varied_weights.items()},
            **{name: of(getattr(self, name)) for name in _OPTIONAL_COLUMNS},
            kept=self.kept,
        )

    def arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        arrays = {
            **vars(self.graphs),
            "leaves": None,
            **(self.graphs.leaves.arrays() if self.graphs.leaves else {}),
            "feature_names": np.array(self.graphs.feature_names, dtype=str),
            "node_columns": np.array(self.graphs.node_columns, dtype=str),
            "identity": self.identity,
            "weight": self.weight,
            "split": self.split,
            **{f"varied/{name}": weight for name, weight in self.varied_weights.items()},
            **{name: getattr(self, name) for name in _OPTIONAL_COLUMNS},
            **{f"kept/{name}": array for name, array in self.kept.items()},
        }
        return {f"{prefix}/{name}": array for name, array in arrays.items() if array is not None}

    @staticmethod
    def load(path: Path, prefix: str) -> Events:
        with np.load(path) as stored:
            return Events.of(stored, prefix)

    @staticmethod
    def of(stored: Mapping[str, NDArray[Any]], prefix: str) -> Events:
        own = (name for name in stored if name.startswith(f"{prefix}/"))
        arrays = {name.removeprefix(f"{prefix}/"): stored[name] for name in own}
        features, columns = (tuple(arrays[n].tolist()) for n in ("feature_names", "node_columns"))
        offsets, nodes, leaves = arrays["offsets"], arrays["nodes"], Leaves.of(arrays)
        return Events(
            Graphs(
                offsets, nodes, arrays["delta_r"], arrays["features"], features, columns, leaves
            ),
            arrays["identity"],
            arrays["weight"],
            arrays["split"],
            {n.removeprefix("varied/"): a for n, a in arrays.items() if n.startswith("varied/")},
            **{name: arrays.get(name) for name in _OPTIONAL_COLUMNS},
            kept={n.removeprefix("kept/"): a for n, a in arrays.items() if n.startswith("kept/")},
        )


class CrossSection(NamedTuple):
    """What μ = 1 stands for, for all signal datasets of one hypothesis and one coupling."""

    #: Before any decay if `is_full`, and otherwise as simulated. None if it is not known.
    fb: float | None
    is_full: bool
    #: After decays and generator cuts. It compares couplings where `fb` cannot.
    simulated_fb: float
    #: σ(κλ)/σ is c0 + c1 κλ + c2 κλ². None if the events do not tell.
    kappa_ratio: Sequence[float] | None = None
    #: Those of each of its processes, one after another.
    campaigns: Sequence[str] = ()
    #: What a reader of the limit in fb must know.
    notes: Sequence[str] = ()
    #: The terms of that ratio in κt² c₂, κt κλ c₂ and c₂². None if the events do not tell.
    contact_ratio: Sequence[float] | None = None
    #: Whether the higher-order σ(κλ) takes the place of `kappa_ratio`, since the samples have a
    #: higher-order cross section and shape.
    is_higher_order: bool = False


class Reweighting(NamedTuple):
    """Says where a `Hypothesis` takes the events of one of its datasets from."""

    #: The names of the dataset in the fileset, and of its hypothesis.
    dataset: str
    hypothesis: str
    #: Its place in `Events.factors`.
    column: int


class Estimated(NamedTuple):
    """Says which part of an `Estimate` a dataset is."""

    #: The names of the estimate, and of the dataset in the fileset that holds the events.
    name: str
    dataset: str


def reweighted_name(histogram: str, column: int) -> str:
    """Return the name under which a chunk holds a histogram with the weights of a `Hypothesis`."""
    return f"{column}/{histogram}"


def varied_name(histogram: str, variation: str) -> str:
    """Return the name of a histogram under one side of a nuisance, as in "m_bb.jes_up"."""
    return f"{histogram}.{variation}"


def nominal_name(histogram: str) -> str:
    """Return the name of a histogram without any variation."""
    return histogram.partition(".")[0]


def member_name(nuisance: str, rule: str, number: int) -> str:
    """Return the name of one of the many variations that a rule joins into one nuisance."""
    return f"{nuisance}.{rule}.{number}_up"


def with_members_joined(changes: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Take each variation's change of some bins, and join members into their nuisance's sides.

    Only sums can be joined: within a bin, the changes of single events largely cancel.
    """
    joined, members = {}, defaultdict(list)
    for name, change in changes.items():
        if "." not in name:
            joined[name] = change
        elif name.endswith("_up"):
            members[tuple(name.split(".")[:2])].append(change)
    for (nuisance, rule), own in members.items():
        if rule == "envelope":
            up, down = np.max(own, axis=0, initial=0), np.min(own, axis=0, initial=0)
        else:
            up = np.linalg.norm(own, axis=0)
            down = -up
        joined |= {f"{nuisance}_up": up, f"{nuisance}_down": down}
    return joined


def variations_of(histogram: str, names: Iterable[str]) -> list[str]:
    """Return the variations under which a histogram stands among these names."""
    start = varied_name(histogram, "")
    return [name.removeprefix(start) for name in names if name.startswith(start)]


@dataclass(frozen=True)
class SelectedDataset:
    """One dataset's selected events, which stay on disk until they are asked for."""

    #: Its name in the fileset.
    name: str
    #: The process to which it is added.
    process: str
    #: "signal", "background" or "data".
    kind: Kind
    #: The self-coupling with which it was simulated.
    kappa_lambda: float
    #: Turns the stored generator weights into fb.
    scale: float
    #: "nominal", and the sides of each `Shift`, such as "jes_up".
    variations: tuple[str, ...]
    #: The files in the cache that hold its events. `events()` reads them one at a time.
    chunks: tuple[Path, ...]
    #: For each chunk, the path or URL of the file that it came from.
    chunk_files: tuple[str, ...] = ()
    #: The hypothesis that a signal belongs to.
    hypothesis: str | None = None
    #: The numbers that describe that hypothesis, such as a mass.
    parameters: Mapping[str, float] = field(default_factory=dict)
    #: The simulated cross section, times its campaign's share of the luminosity. None for data.
    xsec_fb: float | None = None
    #: The same before any decay, if the metadata state it.
    full_xsec_fb: float | None = None
    #: What μ = 1 stands for, for a signal and the datasets that are added to it.
    cross_section: CrossSection | None = None
    #: For a signal that a `Hypothesis` has made: the dataset whose events it shares.
    made_from: Reweighting | None = None
    #: For the data of an `Estimate`, and for each simulation that is subtracted from them.
    estimated: Estimated | None = None
    #: By the side of a nuisance, such as "pdf_up": a further factor on all its weights.
    varied_scales: Mapping[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<SelectedDataset {self.name}: {self.kind}, {len(self.variations)} variations>"

    @property
    def source(self) -> str:
        """The name of the dataset in the fileset that holds its events."""
        origin = self.estimated or self.made_from
        return origin.dataset if origin else self.name

    @property
    def label(self) -> str:
        # Samples of different couplings must never be added.
        other = self.kind == "signal" and self.kappa_lambda != 1
        return f"{self.process} (κλ = {self.kappa_lambda:g})" if other else self.process

    def events(self, variation: str = "nominal") -> Iterator[Events]:
        """Yield one chunk at a time. A chunk may be empty, and a dataset may have none."""
        for path in self.chunks:
            events = Events.load(path, variation).scaled(self.scale)
            if self.made_from:
                assert events.factors is not None
                # The κλ terms hold for the original weights only.
                events = events.scaled(events.factors[:, self.made_from.column])
                events = replace(events, kappa_terms=None, contact_terms=None)
            if variation.rpartition(".")[2] == "nominal":
                varied = dict(events.varied_weights)
                for name, factor in self.varied_scales.items():
                    varied[name] = varied.get(name, events.weight) * factor
                events = replace(events, varied_weights=varied)
            yield events

    def column(self, name: str, variation: str = "nominal") -> NDArray[Any]:
        """A field of `Events` as it is stored, for all events, without reading their graphs."""
        parts = []
        for path in self.chunks:
            with np.load(path) as stored:
                parts.append(stored[f"{variation}/{name}"])
        return np.concatenate(parts or [np.empty(0, np.uint64)])

    def weights(self, variation: str = "nominal") -> NDArray[np.float64]:
        weights = self.column("weight", variation) * self.scale
        if self.made_from and self.chunks:
            weights *= self.column("factors", variation)[:, self.made_from.column]
        return weights


def in_control(variation: str) -> str:
    """The name under which a variation's events in control regions stand. They have no nodes."""
    return f"control.{variation}"


def waiting_in(region: str, variation: str) -> str:
    """Return the name of the events that one control region holds back until they have scores."""
    return f"waiting.{region}.{variation}"


def estimate_key(name: str) -> str:
    """Return the name under which a chunk holds the bytes of another: that of an `Estimate`."""
    return f"estimates/{name}"


def tables_in(stored: Iterable[str]) -> list[str]:
    """Return the names of the `Events` in a chunk, given the names of its arrays."""
    return [name.partition("/")[0] for name in stored if name.endswith("/feature_names")]


@dataclass(frozen=True)
class FitRegion:
    """What the fit and the blinding know of a `Region`."""

    name: str
    #: Its events fail the selection.
    is_control: bool
    #: The backgrounds that float in the fit because of it.
    normalises: tuple[str, ...]
    #: The cuts that its events may fail.
    inverts: tuple[str, ...] = ()
    #: The label and the edges of the axis that it is fitted in, if it has a `fit`.
    variable: str | None = None
    edges: tuple[float, ...] = ()
    #: Its condition, its fit or one of its histograms reads the score.
    reads_score: bool = False
    #: It is a control region with so much signal that blinding hides its data.
    is_blind: bool = False
    #: False for a region that an `Estimate` has used, since its data must not count twice.
    is_fitted: bool = True


@dataclass(frozen=True)
class Plot:
    """What a histogram shows."""

    label: str
    edges: tuple[float, ...]
    #: Of an N−1 histogram: the cut that it lets go, and that cut's bounds.
    cut: str | None = None
    above: float | None = None
    below: float | None = None
    #: None for the events that pass all cuts.
    region: str | None = None


@dataclass(frozen=True)
class CutflowRow:
    """What is left of one process after a cut and all those before it."""

    #: The name of the cut or the pick.
    cut: str
    #: The number of stored events, without their weights.
    events: int | None
    #: Their cross section in fb. None for data.
    xsec_fb: float | None
    #: Its MC error.
    xsec_error_fb: float | None
    #: (Σw)² / Σw², with the copies of a hard event summed first.
    effective_events: float | None
    #: True where a skim has removed events that would pass this far. The numbers are then None.
    filtered: bool


@dataclass(frozen=True)
class FeatureMark:
    """Tells a user's feature from another one of the same name."""

    #: Sums of its values on fixed invented events. It is empty if the feature fails on those.
    sums: tuple[float, ...]
    #: A digest of its code, which decides only where there are no sums.
    code: str

    def matches(self, other: FeatureMark) -> bool:
        if not (self.sums and other.sums):
            return self.code == other.code
        # The same code may call a minimiser, whose last digits depend on the machine.
        tolerance = 1e-3 if self.code == other.code else 1e-6
        return np.allclose(self.sums, other.sums, rtol=0, atol=tolerance * max(self.sums))


@dataclass(frozen=True)
class Selection:
    """The cutflow, the histograms and the selected events. Data are not blinded here."""

    #: One `SelectedDataset` for each dataset of the fileset, and more for each `Hypothesis`.
    datasets: tuple[SelectedDataset, ...]
    #: The `CutflowRow` of each cut, by process. Signals at other κλ are listed apart.
    cutflow: Mapping[str, tuple[CutflowRow, ...]]
    #: A `Hist` by process, then "cutflow", "cutflow_unweighted" or one of `plots`. Simulation
    #: also has each of those plots under each side of its nuisances, as in "m_bb.jes_up".
    #: Weights are in fb, and for data in events. Bins that lack events are NaN.
    histograms: Mapping[str, Mapping[str, Hist]]
    #: Why each bad file was left out, by its location.
    skipped: Mapping[str, str]
    #: The detector of the files from `simulate`; None if there are none.
    detector: str | None = None
    #: Whether these events have tuned the simulation, so they give no honest result.
    pilot: bool = False
    #: The label, the edges and any cut of each histogram, by its name.
    plots: Mapping[str, Plot] = field(default_factory=dict)
    #: The regions of the fit that the definition adds.
    regions: tuple[FitRegion, ...] = ()
    #: What a reader of the result must know about its input.
    notes: tuple[str, ...] = ()
    #: What lets a model notice that a user's `Feature` has changed, by its name.
    feature_marks: Mapping[str, FeatureMark] = field(default_factory=dict)
    #: Blinded data are shown only before this row of the cutflow. None stands for the last.
    blind_from: str | None = None
    #: The two categories that the config's `categories` asks for, if the final state has them.
    split_names: tuple[str, ...] = SPLIT_NAMES
    #: The config's `assumed_backgrounds`, with their shares, once they have `histograms`.
    assumed: Mapping[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        left = sum(rows[-1].events or 0 for rows in self.cutflow.values() if rows)
        return f"<Selection: {left:,} events in {len(self.datasets)} datasets>"

    @property
    def has_controls(self) -> bool:
        return any(region.is_control for region in self.regions)

    def for_training(self) -> Selection:
        """Return the simulated datasets of the fileset, with only the SM signal if it is there."""
        listed = [d for d in self.datasets if d.kind != "data" and not (d.made_from or d.estimated)]
        signals = {d.hypothesis or STANDARD_MODEL for d in listed if d.kind == "signal"}
        kept = (None, *({STANDARD_MODEL} & signals or signals))
        return replace(self, datasets=tuple(d for d in listed if d.hypothesis in kept))
