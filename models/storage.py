"""Models as safetensors files and scores as npz files. Neither can hold code.

Reading scores does not import torch, so that the later stages start quickly.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from ..common.files import written_whole
from .errors import ModelError
from .migration import migrated
from .result import ScoredDataset, ScoredEvents, Scores, TrainingRecord
from .settings import NetworkSettings

if TYPE_CHECKING:
    from .mpnn.prediction import TrainedModel

#: Raise it whenever an older file would be misread, as after a change to the network's inputs,
#: and teach `models.migration` to read that file.
FORMAT_VERSION = 2
_HEADER = "hh-analysis"


def save(model: TrainedModel, path: str | Path) -> None:
    arrays = {
        f"{fold}/{member}/{name}": tensor.numpy()
        for fold, ensemble in enumerate(model.networks)
        for member, network in enumerate(ensemble)
        for name, tensor in network.state_dict().items()
    }
    # One metadata key, because safetensors writes several in a random order.
    header = _header(
        settings=asdict(model.settings),
        background_classes=model.background_classes,
        record=asdict(model.record),
    )
    with written_whole(Path(path)) as file:
        file.write(safetensors.numpy.save(arrays, metadata={_HEADER: header}))


def load(path: str | Path) -> TrainedModel:
    from .mpnn.network import Network, restore
    from .mpnn.prediction import TrainedModel

    with _reading(path, "a model"), safetensors.safe_open(path, framework="numpy") as file:
        header = _parse_header((file.metadata() or {})[_HEADER], path)
        settings = NetworkSettings(**header["settings"])
        classes = tuple(header["background_classes"])
        names = file.keys()
        arrays = {name: file.get_tensor(name) for name in names}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("its weights are not all finite")

        def network(prefix: str) -> Network:
            weights = migrated(_under(prefix, arrays), header["format_version"])
            return restore(settings, len(classes), weights)

        networks = tuple(
            tuple(network(f"{fold}/{member}/") for member in range(settings.ensemble))
            for fold in range(settings.folds)
        )
        return TrainedModel(settings, networks, classes, TrainingRecord.from_dict(header["record"]))


def save_scores(scores: Scores, path: str | Path) -> None:
    arrays = {
        f"{index}/{variation}/{field}": array
        for index, dataset in enumerate(scores.datasets)
        for variation, events in dataset.variations.items()
        for field, array in vars(events).items()
        if array is not None
    }
    datasets = [vars(d) | {"variations": list(d.variations)} for d in scores.datasets]
    with written_whole(Path(path)) as file:
        np.savez(
            file, allow_pickle=False, **arrays, **{_HEADER: np.array(_header(datasets=datasets))}
        )


def load_scores(path: str | Path) -> Scores:
    with _reading(path, "scores"), Path(path).open("rb") as file:
        arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        datasets = []
        for index, fields in enumerate(_parse_header(str(arrays[_HEADER]), path)["datasets"]):
            variations = {
                name: ScoredEvents(**_under(f"{index}/{name}/", arrays))
                for name in fields.pop("variations")
            }
            datasets.append(ScoredDataset(**fields, variations=variations))
        return Scores(tuple(datasets))


def _under(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def _header(**contents: object) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **contents})


def _parse_header(text: str, path: str | Path) -> dict[str, Any]:
    header = json.loads(text)
    version = header["format_version"]
    if version > FORMAT_VERSION:
        raise ModelError(f"{path} has format {version}, from a newer release: upgrade hh-analysis")
    if version not in range(1, FORMAT_VERSION + 1):
        raise ModelError(f"{path} has format {version}, which no release wrote: make it again")
    return header


@contextmanager
def _reading(path: str | Path, what: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise ModelError(f"cannot read {what} from {path}: it has no {error} entry") from error
    except (OSError, ValueError, TypeError, RuntimeError, BadZipFile, SafetensorError) as error:
        raise ModelError(f"cannot read {what} from {path}: {error}") from error
