"""The settings of a run: a preset, changed by a TOML file, changed by options."""

from __future__ import annotations

import json
import math
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar, get_type_hints

import pydantic
from pydantic import TypeAdapter, ValidationError

from ...common.documents import explain, nearest, read_document
from ...common.ranges import CLOSED, PositiveCount
from ...models.settings import BBYY, EXTENDED, HL_LHC, NetworkSettings
from ...processors.cms.campaigns import ALL, campaign_of
from ...processors.settings import (
    Bounds,
    DelphesObjects,
    NanoAODObjects,
    SelectionSettings,
    State,
    Variations,
)
from ...processors.states.bbll.defaults import (
    COLOUR_MODEL,
    FEATURE_COLUMNS,
    LISTED_UP_TO_0_7_0,
    LOOSER,
    MEDIUM,
    TRACK_COLUMNS,
    Cuts,
    TrackUse,
)
from ...processors.states.bbyy.defaults import (
    CONTINUUM,
    SINGLE_HIGGS_EMPHASIS,
    SINGLE_HIGGS_UNCERTAINTIES,
    WITH_LEPTONS,
)
from ...report.settings import FigureSettings
from ...stats.settings import AssumedBackground, BinningRule, StatsSettings, Uncertainties
from ..errors import WorkflowError

FORMAT_VERSION = 1
_MAX_MEGABYTES = 1
#: Their keys are the user's own names, of processes, of variables and of campaigns.
_OPEN_TABLES = (
    "uncertainties.cross_sections",
    "uncertainties.cross_section_names",
    "uncertainties.slopes",
    "uncertainties.colour_model",
    "network.emphasis",
    "assumed_backgrounds",
    "cuts",
    "luminosities_fb",
    "campaigns",
    "figures.labels",
)
#: The presets that have another final state than two b jets and two leptons.
_OTHER_STATES: dict[str, State] = {"bbyy": "bbyy", "blank": "blank"}

Section = TypeVar("Section")


@pydantic.dataclasses.dataclass(frozen=True, config=CLOSED)
class InputSettings:
    """How the input files are read."""

    #: Whether to go on without unreadable files, where the result stays right.
    skip_bad_files: bool = False
    #: A cache such as "root://xcache/". It replaces the host of root:// URLs, and precedes /store/
    #: paths.
    xcache: str = ""
    #: The number of events that a worker holds at a time.
    chunk_size: PositiveCount = 200_000

    def __post_init__(self) -> None:
        if self.xcache and "://" not in self.xcache:
            raise ValueError("xcache must be a URL such as root://xcache/")


@dataclass(frozen=True)
class Config:
    """Every setting of a run. `load_config` makes one from a preset, a file and keywords.

    >>> from hh_analysis import Config
    >>> Config().selection.m_bb, Config().stats.luminosity_fb
    ((95.0, 140.0), 3000.0)
    """

    #: The ready analysis that the config changes.
    preset: str = "paper"
    selection: Cuts = field(default_factory=Cuts)
    variations: Variations = field(default_factory=Variations)
    nanoaod: NanoAODObjects = field(default_factory=NanoAODObjects)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    input: InputSettings = field(default_factory=InputSettings)
    #: In a config file, these stand at the top level.
    stats: StatsSettings = field(default_factory=StatsSettings)
    #: What scores the events: the graph "network", or boosted "trees".
    classifier: Literal["network", "trees"] = "network"
    #: Bounds by the name of a cut or of a built-in variable, as in `pt_ll = {above = 60}`.
    cuts: dict[str, Bounds] = field(default_factory=dict)
    delphes: DelphesObjects = field(default_factory=DelphesObjects)
    #: By CMS campaign, what differs from the built-in one.
    campaigns: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: The luminosity of each CMS campaign, in fb⁻¹.
    luminosities_fb: dict[str, float] = field(default_factory=dict)
    #: Whether the fit leaves out the quarter of the events from `simulate` that tuned the presets.
    leave_out_development: bool = False
    #: Where the relative paths in `campaigns` start. It is no key of a config file.
    folder: str = ""
    figures: FigureSettings = field(default_factory=FigureSettings)
    #: What the classifier gets of the [tracks](tracks.md) near the b jets: "none", "nodes" of the
    #: graph, the "variables" that are made of them, or "both".
    tracks: TrackUse = "none"

    def __post_init__(self) -> None:
        for name, luminosity in self.luminosities_fb.items():
            if not 0 < luminosity < math.inf:
                raise ValueError(f"luminosities_fb.{name} must be positive and finite")
        if self.state != "bbll":
            self._require_no_keys_of_bbll()
        changes = self.campaign_changes
        for name in self.campaigns:
            campaign_of("2018UL" if name == ALL else name, changes)

    @property
    def state(self) -> State:
        """The final state whose items the preset starts with."""
        return _OTHER_STATES.get(self.preset, "bbll")

    def _require_no_keys_of_bbll(self) -> None:
        preset = f"the preset {self.preset}"
        for key, usual in vars(Cuts(b_tag_bit=self.selection.b_tag_bit)).items():
            if getattr(self.selection, key) != usual:
                raise ValueError(f"selection.{key} has no effect with {preset}; use Objects or Cut")
        if self.variations.tw_interference:
            raise ValueError(f"variations.tw_interference has no effect with {preset}")
        if self.tracks != "none":
            raise ValueError(f"{preset} has no tracks of its own; use Objects with near")
        if self.stats.categories:
            raise ValueError(f"categories has no effect with {preset}; use Region")

    @property
    def campaign_changes(self) -> dict[str, dict[str, Any]]:
        """What was changed in `nanoaod` holds for every campaign too."""
        usual = vars(NanoAODObjects())
        changed = {key: value for key, value in vars(self.nanoaod).items() if value != usual[key]}
        return {**self.campaigns, ALL: changed | self.campaigns.get(ALL, {})}

    @property
    def track_features(self) -> tuple[str, ...]:
        """The variables that `tracks` adds to the classifier's inputs."""
        return TRACK_COLUMNS if self.tracks in ("variables", "both") else ()

    @property
    def selection_settings(self) -> SelectionSettings:
        """The settings of the selection, before a user's definition is added."""
        takes_them = self.network.event_features or self.classifier == "trees"
        features = FEATURE_COLUMNS if takes_them and self.state == "bbll" else ()
        tables = self.selection, self.variations, self.nanoaod
        return SelectionSettings(
            *tables,
            (*features, *self.track_features),
            self.cuts,
            delphes=self.delphes,
            state=self.state,
            tracks=self.tracks,
        )

    def as_document(self) -> dict[str, Any]:
        """Return the settings in the layout of a config file."""
        sections = asdict(self)
        del sections["folder"]
        if self.state != "bbll":
            sections["selection"] = {"b_tag_bit": self.selection.b_tag_bit}
            for process, size in self.stats.uncertainties.showers.items():
                if not size:
                    del sections["stats"]["uncertainties"][f"{process}_shower"]
        if self.stats.signal_events is not None:
            sections["stats"]["signal_efficiency"] = None
        return {"format": FORMAT_VERSION, **sections.pop("stats"), **sections}


_HL_LHC_DETECTOR = Variations(
    jet_mass_resolution=0.2, jet_energy_resolution=0.05, met_resolution_gev=15.0, mistag=0.2
)
#: The LHC Higgs Working Group's uncertainty of the signal's rate, up and down.
_HH_THEORY = (0.06, 0.23)
PRESETS = {
    "paper": Config(),
    "extended": Config(
        "extended",
        selection=LOOSER,
        variations=Variations(jet_mass_resolution=0.2),
        network=EXTENDED,
        stats=StatsSettings(categories=True),
        leave_out_development=True,
    ),
    "hl-lhc": Config(
        "hl-lhc",
        selection=MEDIUM,
        variations=replace(_HL_LHC_DETECTOR, shower=True, tw_interference=True),
        network=HL_LHC,
        stats=StatsSettings(
            categories=True,
            signal_events=20.0,
            binning=BinningRule(max_signal_factor=2.0),
            uncertainties=Uncertainties(
                cross_sections={"bbh": 1.0},
                slopes={"tt": 0.6, "tw": 0.5},
                colour_model=COLOUR_MODEL,
                optional=tuple(COLOUR_MODEL),
                signal_theory=_HH_THEORY,
            ),
            # ATLAS found 4.9% of fake leptons in its signal region, which is 5.1% of the rest.
            assumed_backgrounds={"fakes": AssumedBackground(0.051, 0.77)},
        ),
        leave_out_development=True,
        tracks="nodes",
    ),
    "bbyy": Config(
        "bbyy",
        variations=_HL_LHC_DETECTOR,
        network=replace(BBYY, emphasis=SINGLE_HIGGS_EMPHASIS),
        stats=StatsSettings(
            beta=0.0,
            continuum=CONTINUUM,
            uncertainties=Uncertainties(
                cross_sections=SINGLE_HIGGS_UNCERTAINTIES,
                cross_section_names=WITH_LEPTONS,
                optional=tuple(SINGLE_HIGGS_UNCERTAINTIES),
                signal_theory=_HH_THEORY,
                bundled_sizes=False,
            ),
        ),
        leave_out_development=True,
    ),
    "blank": Config("blank", stats=StatsSettings(uncertainties=Uncertainties(bundled_sizes=False))),
}


def _all_keys(table: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        yield prefix + key
        if isinstance(value, dict) and prefix + key not in _OPEN_TABLES:
            yield from _all_keys(value, f"{prefix}{key}.")


def _changed(table: dict[str, Any], changes: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    result = dict(table)
    for key, value in changes.items():
        is_open = prefix[:-1] in _OPEN_TABLES or prefix.startswith("campaigns.")
        if key not in table and not is_open:
            known = list(_all_keys(Config().as_document()))
            misplaced = [name for name in known if name.rpartition(".")[2] == key]
            guess = nearest(
                prefix + key, [n for n in known if n.startswith(prefix + key)] or misplaced or known
            )
            raise ValueError(f"unknown key {prefix}{key}; did you mean {guess}?")
        if isinstance(table.get(key), dict) and isinstance(value, Mapping):
            value = _changed(table[key], value, f"{prefix}{key}.")
        result[key] = value
    return result


def _section(kind: type[Section], values: Any, name: str) -> Section:
    try:
        # Strict JSON mode takes a list for a pair, but not "20" or true for a number.
        return TypeAdapter(kind).validate_json(json.dumps(values, default=str), strict=True)
    except ValidationError as error:
        raise ValueError(explain(error, name)) from error


def _working_point(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Either key replaces the working point, whichever of them has set it before."""
    given = {key: changes.get(key) for key in ("signal_efficiency", "signal_events")}
    if None not in given.values():
        raise ValueError(f"{' and '.join(given)} both set the working point; give only one")
    return given if any(value is not None for value in given.values()) else {}


def _for_campaigns(changes: Mapping[str, Any]) -> dict[str, Any]:
    """A key written in [nanoaod] holds for campaigns too, even if its value is the default."""
    objects = changes.get("nanoaod")
    # The whole table is the one that a result lists.
    is_chosen = isinstance(objects, dict) and set() < objects.keys() < vars(NanoAODObjects()).keys()
    return {"campaigns": {ALL: objects}} if is_chosen else {}


def _migrated(changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """Add the record `given` to a config that was copied from a result of 0.7.0 or earlier."""
    match changes:
        case {"uncertainties": {"cross_sections": dict(sizes)} as table} if (
            sizes.keys() >= LISTED_UP_TO_0_7_0
        ):
            return {**changes, "uncertainties": {"given": [], **table}}
    return changes


def _build(base: Config, changes: Mapping[str, Any]) -> Config:
    document, changes = base.as_document(), _migrated(changes)
    document["selection"] = asdict(base.selection)
    sizes = base.stats.uncertainties
    named = {process: sizes.cross_sections[process] for process in sizes.given or ()}
    document["uncertainties"] = asdict(sizes) | {"cross_sections": named, "given": None}
    document = _changed(_changed(document, _for_campaigns(changes)), changes) | _working_point(
        changes
    )
    if document["signal_efficiency"] is None:
        del document["signal_efficiency"]
    if document.pop("format") != FORMAT_VERSION:
        raise ValueError(f"this release reads configs of format {FORMAT_VERSION} only")
    del document["preset"]
    sections = {
        name: _section(kind, document.pop(name), name)
        for name, kind in get_type_hints(Config).items()
        if name not in ("preset", "stats", "folder")
    }
    config = Config(base.preset, **sections, folder=base.folder)
    if changes.get("luminosities_fb") and "luminosity_fb" not in changes:
        document["luminosity_fb"] = sum(config.luminosities_fb.values())
    return replace(config, stats=_section(StatsSettings, document, ""))


def changed_config(config: Config, changes: Mapping[str, Any]) -> Config:
    """`changes` have the layout of a config file."""
    if "preset" in changes:
        raise WorkflowError("a finished config cannot change its preset")
    try:
        return _build(config, changes)
    except ValueError as error:
        raise WorkflowError(str(error)) from error


def load_config(path: str | Path | None = None, **options: Any) -> Config:
    """Read a TOML config. `options` are its keys, tables included, and take precedence over it.

    >>> from hh_analysis import load_config
    >>> config = load_config(preset="extended", beta=0.2, cuts={"pt_bb": {"above": 200}})
    >>> config.stats.beta, config.cuts["pt_bb"].above
    (0.2, 200.0)
    """
    written = read_document(Path(path).expanduser(), tomllib.loads, _MAX_MEGABYTES) if path else {}
    preset = options.get("preset", written.get("preset", "paper"))
    if not isinstance(preset, str) or preset not in PRESETS:
        raise WorkflowError(f"The preset must be one of {', '.join(PRESETS)}, not {preset}.")
    if written.get("unblind"):
        raise WorkflowError(f"{path}: a config cannot unblind; use the option --unblind.")
    config = PRESETS[preset]
    for source, changes in ((path, written), ("options", options)):
        try:
            config = _build(config, changes)
        except ValueError as error:
            raise WorkflowError(f"{source}: {error}") from error
    if path and "campaigns" in written:
        return replace(config, folder=str(Path(path).expanduser().absolute().parent))
    return config
