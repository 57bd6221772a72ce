"""Our workspace as HistFactory XML and ROOT histograms.

pyhf's own writer leaves out StatErrorConfig, so ROOT would drop every MC error below 5%.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import uproot

from ....stats.arrays import Floats
from ....stats.engine.documents import Spec
from .names import plain_names, renaming_notes

MAIN_FILE = "measurement.xml"
_HISTOGRAMS = "templates.root"
#: Our free factors have no upper bound, but a NormFactor needs one.
_FREE_FACTOR = {"bounds": [[0.0, 100.0]], "inits": [1.0]}


def _relative(errors: Floats, events: Floats) -> Floats:
    return np.divide(errors, np.abs(events), out=np.zeros(len(events)), where=events != 0)


def _mc_error_factor(channel: Spec) -> Floats:
    """A sample whose weights cancel in a bin has no relative error, so the others take it on."""
    rows = [
        (np.square(modifier["data"]), np.not_equal(sample["data"], 0))
        for sample in channel["samples"]
        for modifier in sample["modifiers"]
        if modifier["type"] == "staterror"
    ]
    variances, is_filled = np.array(rows).swapaxes(0, 1)
    return np.sqrt(_relative(variances.sum(axis=0), (variances * is_filled).sum(axis=0)))


def _parameter_names(workspace: Spec) -> dict[str, str]:
    """The XML's readers make parameters of their own, whose names ours must not take."""
    channels = plain_names(channel["name"] for channel in workspace["channels"])
    reserved = {"lumi", "Lumi", *(f"staterror_{name}" for name in channels.values())}
    samples = [sample for channel in workspace["channels"] for sample in channel["samples"]]
    return plain_names((m["name"] for sample in samples for m in sample["modifiers"]), reserved)


class _Writer:
    def __init__(self, workspace: Spec) -> None:
        samples = [sample for channel in workspace["channels"] for sample in channel["samples"]]
        self.channels = plain_names(channel["name"] for channel in workspace["channels"])
        self._samples = plain_names(sample["name"] for sample in samples)
        self._modifiers = _parameter_names(workspace)
        self._settings = {
            p["name"]: p for p in workspace["measurements"][0]["config"]["parameters"]
        }
        self._observed = {each["name"]: each["data"] for each in workspace["observations"]}
        self.histograms: dict[str, Floats] = {}

    def _stored(self, name: str, values: Any) -> str:
        while name in self.histograms:
            name += "_"
        self.histograms[name] = np.array(values, float)
        return name

    def _modifier(self, modifier: Spec, prefix: str, events: Floats, mc_factor: Floats) -> Element:
        name, data = self._modifiers[modifier["name"]], modifier["data"]
        match modifier["type"]:
            case "normsys":
                return Element("OverallSys", Name=name, Low=str(data["lo"]), High=str(data["hi"]))
            case "histosys":
                low = self._stored(f"{prefix}_{name}_down", data["lo_data"])
                high = self._stored(f"{prefix}_{name}_up", data["hi_data"])
                return Element("HistoSys", Name=name, HistoNameLow=low, HistoNameHigh=high)
            case "staterror":
                errors = self._stored(f"{prefix}_mc_error", _relative(data * mc_factor, events))
                return Element("StatError", Activate="True", HistoName=errors)
            case "shapesys":
                errors = self._stored(f"{prefix}_mc_error", _relative(data, events))
                return Element("ShapeSys", Name=name, HistoName=errors, ConstraintType="Poisson")
            case "normfactor":
                stated = self._settings.get(modifier["name"], _FREE_FACTOR)
                start, low, high = map(str, (*stated["inits"], *stated["bounds"][0]))
                return Element("NormFactor", Name=name, Val=start, Low=low, High=high)
        raise AssertionError(modifier["type"])

    def channel(self, channel: Spec) -> Element:
        title, mc_factor = self.channels[channel["name"]], _mc_error_factor(channel)
        element = Element("Channel", Name=title, InputFile=_HISTOGRAMS)
        observed = self._stored(f"{title}_data", self._observed[channel["name"]])
        SubElement(element, "Data", HistoName=observed)
        SubElement(element, "StatErrorConfig", RelErrorThreshold="0", ConstraintType="Gaussian")
        for sample in channel["samples"]:
            name, events = self._samples[sample["name"]], np.array(sample["data"], float)
            stored = self._stored(f"{title}_{name}", events)
            own = SubElement(
                element, "Sample", Name=name, HistoName=stored, NormalizeByTheory="False"
            )
            own.extend([self._modifier(m, stored, events, mc_factor) for m in sample["modifiers"]])
        return element


def _write_xml(path: Path, element: Element) -> None:
    ElementTree.indent(element)
    path.write_text(ElementTree.tostring(element, encoding="unicode") + "\n")


def write_histfactory(folder: Path, workspace: Spec) -> None:
    """Its paths are relative, so that the folder can be moved."""
    writer, combination = _Writer(workspace), Element("Combination", OutputFilePrefix="workspace")
    for channel in workspace["channels"]:
        name = f"channel_{writer.channels[channel['name']]}.xml"
        SubElement(combination, "Input").text = name
        _write_xml(folder / name, writer.channel(channel))
    (stated,) = workspace["measurements"]
    # HistFactory's own Lumi is fixed, since our luminosity is an OverallSys.
    measurement = SubElement(
        combination,
        "Measurement",
        Name=stated["name"],
        Lumi="1",
        LumiRelErr="0.01",
        ExportOnly="True",
    )
    SubElement(measurement, "POI").text = stated["config"]["poi"]
    SubElement(measurement, "ParamSetting", Const="True").text = "Lumi"
    _write_xml(folder / MAIN_FILE, combination)
    with uproot.recreate(folder / _HISTOGRAMS) as file:
        for name, values in writer.histograms.items():
            file[name] = values, np.arange(len(values) + 1.0)


def differences_in_root(workspace: Spec) -> Iterator[str]:
    """Sentences on where ROOT's model is not ours."""
    yield from renaming_notes(_parameter_names(workspace), "the XML")
    negative = [
        f"{sample['name']} in {channel['name']}"
        for channel in workspace["channels"]
        for sample in channel["samples"]
        if min(sample["data"]) < 0
    ]
    if negative:
        yield (
            f"Negative weights make a bin negative for {', '.join(negative)}. "
            "ROOT may count it as zero, and its likelihood then differs from ours."
        )
