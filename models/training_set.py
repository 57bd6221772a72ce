"""The labelled, weighted events that training uses, in an order that depends on them alone."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..processors.result import (
    STANDARD_MODEL,
    Events,
    FeatureMark,
    Graphs,
    SelectedDataset,
    Selection,
)
from .errors import ModelError
from .folds import Indices, Marks, split
from .settings import NetworkSettings
from .thinning import thinned

#: In each class, counting the copies of a hard event once.
LEAST_EVENTS = 20

_WITHOUT_TRAINING = "If the preset comes with a network, --model bundled uses that."

_Chunks = list[tuple[SelectedDataset, Events]]


@dataclass(frozen=True)
class Start:
    """The trained networks that a training goes on from."""

    #: By fold, then by member of its ensemble.
    fits: Sequence[Sequence[Mapping[str, NDArray[Any]]]]
    #: The place of each of their features among those of the training.
    columns: tuple[int, ...]
    #: Of the events that they were trained on.
    event_marks: Marks

    def of(self, fold: int, member: int) -> Start:
        """Return it with only the network that this member of this fold starts from."""
        return replace(self, fits=[[self.fits[fold][member % len(self.fits[fold])]]])


@dataclass(frozen=True)
class TrainingSet:
    """What `Classifier.fit` gets: simulated events, none of which the fit will have to score.

    `features` has a column for each of `feature_names`, and `graphs` holds the objects.
    `is_signal` is the truth. `weight` is proportional to the cross section within each class,
    times any `emphasis`, and may be negative; `balanced_weights()` makes the classes equal.
    `validation` marks the part to keep for early stopping, if the classifier stops early. Draw
    random numbers from `seed`.

    >>> from hh_analysis import TrainingSet
    >>> def signal_mean(events: TrainingSet):
    ...     weights = events.balanced_weights() * events.is_signal
    ...     return np.average(events.features, axis=0, weights=weights)
    """

    graphs: Graphs
    identity: NDArray[np.uint64]
    #: 0 for signal, and then the place in `background_classes` from 1.
    label: Indices
    weight: NDArray[np.float64]
    background_classes: tuple[str, ...]
    settings: NetworkSettings
    validation: NDArray[np.bool_]
    seed: tuple[int, ...] = ()
    #: "auto", "cpu" or "cuda".
    device: str = "cpu"
    #: Of the features that are not built in. The model keeps them, to notice a change.
    feature_marks: Mapping[str, FeatureMark] = field(default_factory=dict)
    start: Start | None = None

    @property
    def is_signal(self) -> NDArray[np.bool_]:
        return self.label == 0

    @property
    def features(self) -> NDArray[np.float32]:
        return self.graphs.features

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.graphs.feature_names

    @property
    def digest(self) -> str:
        """A digest of all that a training depends on, apart from its `start`."""
        content = hashlib.sha256(repr((self.settings, self.background_classes)).encode())
        marks = [mark.sums or mark.code for mark in self.feature_marks.values()]
        content.update(repr((self.feature_names, self.graphs.node_columns, marks)).encode())
        graphs: list[NDArray[Any]] = [self.graphs.offsets, self.graphs.nodes, self.features]
        graphs += self.graphs.leaves.arrays().values() if self.graphs.leaves else ()
        for array in (*graphs, self.identity, self.label, self.weight):
            content.update(array.tobytes())
        return content.hexdigest()

    def take(self, rows: Indices) -> TrainingSet:
        """Return only these events."""
        columns = {n: getattr(self, n)[rows] for n in ("identity", "label", "weight", "validation")}
        return replace(self, graphs=self.graphs.take(rows), **columns)

    def without_fold(self, fold: int, member: int, device: str) -> TrainingSet:
        """Return the events on which one member of that fold's ensemble is fitted."""
        fitted, validation = split(self.identity, self.is_signal, fold, member, self.settings)
        rows = np.union1d(fitted, validation)
        return replace(
            self.take(rows),
            validation=np.isin(rows, validation),
            seed=(self.settings.seed, fold, member),
            device=device,
            start=self.start and self.start.of(fold, member),
        )

    def balanced_weights(self, events: Indices | slice = slice(None)) -> NDArray[np.float64]:
        """Return each event's signed |weight| ** `weight_power`, with a sum of ½ in each class."""
        weight, is_signal = self.weight[events], self.is_signal[events]
        weight = np.copysign(np.abs(weight) ** self.settings.weight_power, weight)
        for name, in_class in (("signal", is_signal), ("background", ~is_signal)):
            total = weight[in_class].sum()
            if not total > 0:
                raise ModelError(
                    f"too few events to train: a part of the cross-validation has {in_class.sum()} "
                    f"{name} events, whose weights sum to {total:.3g}. {_WITHOUT_TRAINING}"
                )
            weight[in_class] /= 2 * total
        return weight


def collect(
    selection: Selection, settings: NetworkSettings, features: Sequence[str] = ()
) -> TrainingSet:
    selection = selection.for_training()
    signal = list(
        thinned(
            [
                dataset
                for dataset in selection.datasets
                if dataset.kind == "signal" and dataset.kappa_lambda in (1, *settings.kappa_mixture)
            ]
        )
    )
    background = list(thinned([d for d in selection.datasets if d.kind == "background"]))
    _require_enough(signal, background)

    names = [d.process if settings.background_outputs else "background" for d, _ in background]
    classes = tuple(sorted(set(names)))
    labels = [0] * len(signal) + [1 + classes.index(name) for name in names]
    chunks = [events for _, events in signal + background]
    label = np.repeat(labels, [len(events.weight) for events in chunks])
    identity = np.concatenate([events.identity for events in chunks])
    graphs = Graphs.concatenate([events.graphs.with_features(features) for events in chunks])
    emphasised = (settings.emphasis.get(d.process, 1) * events.weight for d, events in background)
    weight = np.concatenate([_signal_weights(signal, settings.kappa_mixture), *emphasised])
    if not np.isfinite(weight).all():
        raise ModelError("some selected events have NaN or infinite weights")
    # Sums over files differ in their last digits with the files' order. Training must not.
    weight = weight.astype(np.float32).astype(np.float64)

    order = np.lexsort([weight, _fingerprints(graphs), label, identity])
    order = order[weight[order] != 0]
    columns = identity[order], label[order], weight[order]
    marks = {name: mark for name, mark in selection.feature_marks.items() if name in features}
    validation = np.zeros(len(order), bool)
    return TrainingSet(
        graphs.take(order), *columns, classes, settings, validation, feature_marks=marks
    )


def _require_enough(signal: _Chunks, background: _Chunks) -> None:
    counts = [
        len({identity for _, events in chunks for identity in events.identity.tolist()})
        for chunks in (signal, background)
    ]
    if min(counts) < LEAST_EVENTS:
        raise ModelError(
            f"too few events to train: {counts[0]} signal and {counts[1]} background events pass "
            f"the selection, and each class needs {LEAST_EVENTS}. Copies of a hard event count "
            "once, and signal only if made at κλ = 1 or at a value in kappa_mixture. "
            + _WITHOUT_TRAINING
        )


def _signal_weights(signal: _Chunks, mixture: Sequence[float]) -> NDArray[np.float64]:
    """Every hypothesis weighs the same."""
    weights = np.empty(sum(len(events.weight) for _, events in signal))
    names = [dataset.hypothesis or STANDARD_MODEL for dataset, _ in signal]
    owner = np.repeat(names, [len(events.weight) for _, events in signal])
    for name in set(names):
        own = [chunk for chunk, its in zip(signal, names, strict=True) if its == name]
        weights[owner == name] = _mixed_weights(own, mixture)
    return weights


def _mixed_weights(signal: _Chunks, mixture: Sequence[float]) -> NDArray[np.float64]:
    mixed = np.zeros(sum(len(events.weight) for _, events in signal))
    for kappa, share in sorted(Counter(mixture).items()):
        weight = np.concatenate(_weights_at(signal, kappa))
        if not weight.sum() > 0:
            raise ModelError(f"the signal's weights at κλ = {kappa:g} sum to {weight.sum():.3g}")
        mixed += share * weight / weight.sum()
    return mixed


def _weights_at(signal: _Chunks, kappa: float) -> list[NDArray[np.float64]]:
    """Use the datasets made at this κλ if there are any, or else reweight those of the SM."""
    if any(dataset.kappa_lambda == kappa for dataset, _ in signal):
        return [events.weight * (dataset.kappa_lambda == kappa) for dataset, events in signal]
    weights = []
    for dataset, events in signal:
        if dataset.kappa_lambda != 1:
            weights.append(np.zeros_like(events.weight))
        elif events.kappa_terms is not None:
            weights.append(events.weight * (events.kappa_terms @ [1, kappa, kappa**2]))
        else:
            raise ModelError(
                f"kappa_mixture asks for κλ = {kappa:g}, but no dataset was made there and "
                f"{dataset.name!r} has no κλ weights"
            )
    return weights


def _fingerprints(graphs: Graphs) -> NDArray[np.uint64]:
    """Tell apart the copies of a hard event, which share their identity and often their weight."""
    bits = graphs.nodes.view(np.uint32).sum(axis=1, dtype=np.uint64)
    return np.add.reduceat(bits * bits, graphs.offsets[:-1])
