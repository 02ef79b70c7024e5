"""The features of a spec, completed from a sample: one or a few for each column, if the spec lists none."""

from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widedeep import spec as options
from widedeep.data.hashing import sorted_distinct
from widedeep.data.keys import EMPTY
from widedeep.data.source import name_key
from widedeep.data.times import DAY, date_part
from widedeep.errors import InputError, listing, suggestion
from widedeep.features.label import NOT_A_CLASS, classes_of
from widedeep.features.vector import pinned
from widedeep.fitting.profile import Profile
from widedeep.spec import Buckets, Category, Image, Match, Number, Search, Spec, Tally, Task, Text, Vector, revise

FEW_VALUES = 24
"""A category with no more values than this is a one-hot. One with more has an embedding and a tally."""
MIN_COUNT = 5
SMALL_TABLE = 5_000
"""Under this many rows, a value that is seen twice earns its id: the rest would be too much of the table."""
BINS = (8, 48)
PIECES, ALL_PIECES = 16, 2048
"""For one number, and for all of a table's together."""
MOST_NUMBERED_CLASSES = 20
KINDS: dict[str, Any] = {
    "number": Number,
    "buckets": Buckets,
    "category": Category,
    "text": Text,
    "vector": Vector,
    "image": Image,
}


@dataclass
class Proposal:
    features: dict[str, Any] = field(default_factory=dict)
    on_trial: dict[str, list[str]] = field(default_factory=dict)
    """Whole numbers that may be ids: a category for each, and the features to remove with it if it doesn't help."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Columns, each with the reason."""
    pieces: int = PIECES
    dots: list[tuple[str, str]] = field(default_factory=list)

    def add(self, name: str, feature: options.FeatureOptions, taken: Container[str] = ()) -> str:
        """Add a feature under this name or, if a feature or a column has it, a near one."""
        while name in self.features or name in taken:
            name += "_"
        self.features[name] = feature
        return name


def infer_task(spec: Spec, profile: Profile) -> Task:
    if spec.positive is not None:
        return "binary"
    if spec.classes:
        return "binary" if len(spec.classes) == 2 else "multiclass"
    keys = profile.keys()
    names = keys.spell(np.arange(len(keys.distinct)))[0].to_pylist() if keys else []
    classes = classes_of(Counter(name for name in names if name.lower() not in NOT_A_CLASS))
    if keys and len(classes) <= 2:
        return "binary"
    if not profile.is_number:
        return "multiclass"
    values = np.unique(profile.numbers())
    if len(values) <= 2:  # and a slip, which reading will report
        return "binary"
    numbered = (values % 1 == 0).all() and len(values) <= min(MOST_NUMBERED_CLASSES, profile.total_rows / 10)
    return "multiclass" if numbered and np.ptp(values) < 2 * len(values) else "regression"


def complete_features(spec: Spec, profiles: dict[str, Profile]) -> dict[str, Any]:
    """The listed features, completed, and a category for each column that only other features read."""
    features: dict[str, Any] = dict(spec.features)
    parties = {name_key(column) for column in (spec.log.user, spec.log.item) if column}
    for feature in spec.features.values():  # these take their ids from a part, so it must have some
        if (lender := getattr(feature, "shares", None)) in profiles:
            features.setdefault(lender, Category())
    for name in spec.only_remembered:
        features.setdefault(name, Category(wide=False, deep="none"))
    for feature in spec.features.values():
        exact_case = False if getattr(feature, "hash_buckets", None) else None
        for part in feature.parts:
            if part not in features and part not in profiles:
                raise InputError(f"Column {part!r} is the log's time. To use it, give it a feature with a `date_part`.")
            if part not in features and name_key(part) not in parties:
                _refuse_quantity(profiles[part])
            features.setdefault(part, Category(wide=False, deep="none", ignore_case=exact_case))
    for name, feature in features.items():
        if isinstance(feature, Vector):
            features[name] = pinned(feature)
        elif isinstance(feature, Category) and (profile := profiles.get(feature.column or name)):
            if name_key(profile.name) in parties and feature.ignore_case is None:
                feature = feature.model_copy(update={"ignore_case": False})
            separator = feature.separator or (None if profile.is_text else profile.separator)
            features[name] = _with_case(feature.model_copy(update={"separator": separator}), profile)
    return features


def _refuse_quantity(profile: Profile) -> None:
    """A quantity is useless crossed by its raw values. Most likely its feature was deleted, to be rid of it."""
    if profile.is_number and not profile.has_id_name and len(np.unique(profile.numbers())) > FEW_VALUES:
        raise InputError(
            f"Column {profile.name!r} holds numbers and is part of a cross or a tally, but it has no feature to say "
            "whether they are quantities or ids. Give it one, or --drop the column to remove all that read it."
        )


def propose_features(spec: Spec, profiles: dict[str, Profile]) -> Proposal:
    settings, parties = _settings(spec, profiles), [name for name in (spec.log.user, spec.log.item) if name in profiles]
    numbers = sum(profile.is_number for profile in profiles.values())
    proposal = Proposal(pieces=max(4, min(PIECES, ALL_PIECES // (numbers or 1))))
    marks: dict[str, Counter] = defaultdict(Counter)
    for profile in profiles.values():
        marks[profile.home][profile.decimal] += 1
    for party in parties:
        fixed = {"kind": "category", "deep": "embedding", "ignore_case": False, "separator": None}
        settings[party] = fixed | settings.get(party, {})
    for profile in profiles.values():
        given = settings.get(profile.name, {})
        is_date = profile.is_date or (bool(spec.log.time) and profile.is_epoch)
        kind = _kind(profile, given, marks[profile.home])
        if kind in ("number", "buckets") and (given.get("date_part") or not is_date):
            reason = _add_number(proposal, profile, given, profiles)
        elif kind in ("number", "buckets"):
            reason = _add_date(proposal, profile, given, profiles, has_age=bool(spec.log.time))
        elif kind == "category":
            reason = _add_category(proposal, profile, given, profiles, spec.log.item)
        else:
            _add_content(proposal, profile, kind, given, profiles, spec.search)
            continue
        if reason:
            proposal.left_out[profile.name] = reason
    for kind, encoder in ("vector", spec.search.text_encoder), ("image", spec.search.image_encoder):
        if encoder and not any(each.kind == kind and each.encoder for each in proposal.features.values()):
            flag = "--text" if kind == "vector" else "--image"
            raise InputError(f"No column is left for the encoder {encoder!r}. Name some in {flag}.")
    if not proposal.features:
        reasons = "".join(f" {name!r} is {reason}." for name, reason in proposal.left_out.items())
        raise InputError(f"No column is left to learn from.{reasons} Add columns, or name some in --categorical.")
    return proposal


def _settings(spec: Spec, profiles: dict[str, Profile]) -> dict[str, dict[str, Any]]:
    """The user's options for columns, under the columns' own spellings."""
    settings: dict[str, dict[str, Any]] = {}
    spelt = {name_key(name): name for name in profiles}
    named = {"category": spec.search.categorical, "text": spec.search.text, "image": spec.search.image}
    for column, given in [*((c, {"kind": kind}) for kind in named for c in named[kind]), *spec.columns.items()]:
        if (name := column if column in profiles else spelt.get(name_key(column))) is None:
            raise InputError(
                f"Column {column!r} has settings, but features read no column of that name: it is the label, the "
                f"weight, the time, feedback, dropped or absent.{suggestion(column, profiles)} "
                f"They read {listing(profiles, 20)}."
            )
        if (kind := settings.get(name, {}).get("kind")) and given.get("kind", kind) != kind:
            raise InputError(f"Column {column!r} is named both as {kind} and as {given['kind']}. Keep one.")
        settings[name] = settings.get(name, {}) | given
    return settings


def _kind(profile: Profile, given: dict[str, Any], marks: Counter) -> str:
    decimal = profile.stated_decimal
    if "kind" in given:
        if given["kind"] not in tuple(KINDS):
            raise InputError(f"columns.{profile.name}.kind can't be {given['kind']!r}. Choose from {', '.join(KINDS)}.")
        return given["kind"]
    fitting = [name for name, kind in KINDS.items() if given.keys() <= kind.model_fields.keys()]
    if "encoder" in given:
        return "image" if profile.may_be_images else "text"
    if len(fitting) == 1:
        return fitting[0]
    if "vector" in fitting and profile.is_vector:
        return "vector"
    if profile.is_date:
        return "number"
    if "text" in fitting and profile.is_prose and not profile.may_be_images:
        return "text"
    if fitting == ["category", "text"]:
        return "category"
    if not profile.is_number or (profile.has_id_name and (profile.numbers() % 1 == 0).all()):
        return "category"
    # "3,14" is a number or a list of two. The separator and the other columns usually say which.
    if profile.decimal == "," and profile.separator == "," and decimal != ",":
        if decimal == "." or marks["."]:
            return "category"
        if profile.is_csv and marks[","] == 1:
            raise InputError(
                f"Column {profile.name!r} holds either numbers with decimal commas or lists. Say which with "
                f'--set "{profile.home}.decimal=," or --set "columns.{profile.name}.separator=,".'
            )
    return "number"


def _min_count(profile: Profile) -> int:
    return 2 if profile.total_rows < SMALL_TABLE and profile.home == "data" else MIN_COUNT


def _given(kind: type, defaults: dict[str, Any], given: dict[str, Any], column: str) -> Any:
    return revise(kind, defaults | given, {}, at=f"columns.{column}.")


def number_for(values: np.ndarray, pieces: int, given: dict[str, Any], column: str, /, **fixed: Any) -> Any:
    if given.get("kind") == "buckets" or given.keys() & {"boundaries", "count"}:
        return _given(Buckets, fixed | {"deep": "indicator"}, given, column)
    distinct, spread = len(np.unique(values)), values.std() if len(values) else 0
    long_tailed = spread > 0 and np.abs(values - values.mean()).max() > 8 * spread and distinct > 2
    defaults = {
        "scale": "quantile" if long_tailed else "standard",
        "pieces": pieces if distinct > 2 else 0,
        "bins": BINS if distinct > BINS[0] else BINS[:1],
    }
    return _given(Number, fixed | defaults, given, column)


def _add_number(proposal: Proposal, profile: Profile, given: dict[str, Any], taken: Container[str]) -> str | None:
    values = profile.numbers() if profile.is_number else np.zeros(0)
    distinct, whole = len(np.unique(values)), (values % 1 == 0).all()
    if not given:
        if distinct == 0 or (distinct == 1 and len(values) == len(profile.cells)):
            return "constant"
        if profile.is_counter(values):
            return "a row id"
    proposal.features[profile.name] = number_for(values, proposal.pieces, given, profile.name)
    if not given and whole and FEW_VALUES < distinct < 0.7 * len(values) and profile.keys():
        as_id = Category(column=profile.name, numeric=True, ignore_case=False, min_count=_min_count(profile))
        name = proposal.add(f"{profile.name}_as_id", as_id, taken)
        proposal.on_trial[name] = [name, proposal.add(f"{name}_tally", Tally(of=(name,)), taken)]
    return None


def _add_date(
    proposal: Proposal, profile: Profile, given: dict[str, Any], taken: Container[str], has_age: bool
) -> str | None:
    seconds = profile.times()
    span = np.ptp(seconds) / DAY if len(seconds) else 0
    # A cycle is worth a feature only if the data go round it; otherwise `instant` says the same.
    cycles = {"instant": 0, "hour": 0, "weekday": 6, "day": 56, "day_of_year": 365}
    parts = {part: date_part(seconds, part) for part, days in cycles.items() if span >= days}
    if len(seconds) and 0 <= seconds.min() <= seconds.max() < DAY:  # clock times without dates
        del parts["instant"]
    elif has_age:  # in a log, what matters of a date is how long ago it was
        parts = {"age": parts["instant"]}
    parts = {part: values for part, values in parts.items() if len(np.unique(values)) > 1}
    for part, values in parts.items():
        feature = number_for(values, proposal.pieces, given, profile.name, column=profile.name, date_part=part)
        proposal.add(f"{profile.name}_{part}", feature, taken)
    return None if parts else "constant"


def _add_category(
    proposal: Proposal, profile: Profile, given: dict[str, Any], profiles: dict[str, Profile], item: str | None
) -> str | None:
    feature = _given(Category, {"separator": profile.separator, "min_count": _min_count(profile)}, given, profile.name)
    feature = _with_case(feature, profile)
    keys = profile.keys(feature.separator, bool(feature.ignore_case))
    if not given and profile.may_be_images and (keys is None or len(keys.distinct) > FEW_VALUES):
        return "images, which --image would learn from"
    if keys is None and not given:
        return f"of type {profile.cells.type}, which isn't read"
    flat = keys.flat if keys else np.zeros(0)
    distinct, present = len(sorted_distinct(flat)), flat[flat != EMPTY]
    if not given:
        if distinct <= (feature.separator is None):
            return "constant"
        repeats = (len(present) - len(sorted_distinct(present))) * profile.total_rows / len(profile.cells)
        if len(present) >= 20 and repeats < 0.05 * len(present):
            return "different in nearly every row"
    if feature.separator and "length" not in given:
        feature = feature.model_copy(update={"length": True})
    if not given and feature.separator and item in profiles and _holds_items(present, distinct, profiles[item]):
        proposal.features[profile.name] = feature.model_copy(update={"shares": item, "wide": False})
        proposal.add(f"{profile.name}_match", Match(of=(profile.name, item)), profiles)
        return None
    if distinct <= FEW_VALUES and not given.keys() & {"deep", "dimension", "hash_buckets", "pooling"}:
        feature = feature.model_copy(update={"deep": "indicator"})
    proposal.features[profile.name] = feature
    if distinct > FEW_VALUES and feature.deep != "none":
        proposal.add(f"{profile.name}_tally", Tally(of=(profile.name,)), profiles)
    return None


def _add_content(
    proposal: Proposal, profile: Profile, kind: str, given: dict[str, Any], profiles: dict[str, Profile], search: Search
) -> None:
    """A text gets its words, a vector if there is an encoder, and a category too if it mostly repeats."""
    name = profile.name
    if not profile.is_filled.any() and len(profile.cells) == profile.total_rows:
        raise InputError(f"Column {name!r} is empty in every row. Fill it, or drop it.")
    if kind != "text":
        defaults = {"encoder": search.image_encoder} if kind == "image" and search.image_encoder else {}
        proposal.features[name] = pinned(_given(KINDS[kind], defaults, given, name))
        return
    encoding: dict[str, Any] = {key: given[key] for key in ("encoder", "revision") if key in given}
    words = _given(Text, {"column": name}, {key: given[key] for key in given.keys() - encoding}, name)
    if not given and (np.bincount(profile.codes)[profile.codes] >= MIN_COUNT)[profile.is_filled].mean() > 0.5:
        _add_category(proposal, profile, given, profiles, None)
        proposal.add(f"{name}_words", words, profiles)
    else:
        proposal.features[name] = words.model_copy(update={"column": None})
    if (vector := _given(Vector, {"column": name, "encoder": search.text_encoder}, encoding, name)).encoder:
        proposal.add(f"{name}_vector", pinned(vector), profiles)


def _holds_items(values: np.ndarray, distinct: int, item: Profile) -> bool:
    """Small numbers may be both items' ids and tags, so a list must also have about a catalogue's values."""
    items = sorted_distinct(keys.flat) if (keys := item.keys()) else np.zeros(0)
    return distinct >= max(FEW_VALUES, len(items) / 4) and np.isin(values, items).mean() >= 0.8


def _with_case(feature: Category, profile: Profile) -> Category:
    if feature.ignore_case is not None:
        return feature
    given = {str(value) for value in feature.vocabulary or ()}
    told_apart = len({value.lower() for value in given}) < len(given)
    ignore = not feature.hash_buckets and not told_apart and profile.has_words(feature.separator)
    return feature.model_copy(update={"ignore_case": ignore})
