"""The features of a spec, completed from a sample: one or a few for each column, if the spec lists none."""

from collections import Counter, defaultdict
from collections.abc import Container
from typing import Any

import numpy as np

from widedeep.data.source import name_key
from widedeep.data.times import DAY, LAST_YEAR, date_part
from widedeep.errors import InputError, listing, suggestion
from widedeep.features.vector import pinned
from widedeep.fitting.categories import (
    AS_ID,
    FEW_VALUES,
    MIN_COUNT,
    add_category,
    min_count_for,
    with_folding,
    with_weight_unit,
)
from widedeep.fitting.profile import Profile
from widedeep.fitting.proposal import ALL_PIECES, PIECES, Proposal, given_options
from widedeep.spec import Buckets, Category, Image, Number, Search, Spec, Tally, Text, Vector

BINS = (8, 48)
KINDS: dict[str, Any] = {
    "number": Number,
    "buckets": Buckets,
    "category": Category,
    "text": Text,
    "vector": Vector,
    "image": Image,
}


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
        is_hashed = bool(getattr(feature, "hash_buckets", None))
        for part in feature.parts:
            if part not in features and part not in profiles:
                raise InputError(f"Column {part!r} is the log's time. To use it, give it a feature with a `date_part`.")
            if part not in features and name_key(part) not in parties:
                _refuse_quantity(profiles[part])
            if part not in features:
                features[part] = with_folding(
                    Category(wide=False, deep="none"), profiles[part], is_hashed or name_key(part) in parties
                )
    for name, feature in features.items():
        if isinstance(feature, Vector):
            features[name] = pinned(feature)
        elif isinstance(feature, Category) and (profile := profiles.get(feature.column or name)):
            separator = feature.separator or (None if profile.is_text else profile.separator)
            feature = with_weight_unit(feature.model_copy(update={"separator": separator}), profile)
            features[name] = with_folding(feature, profile, is_id=name_key(profile.name) in parties)
        elif getattr(feature, "date_part", None) and (profile := profiles.get(feature.column or name)):
            features[name] = feature.model_copy(update={"last_year": feature.last_year or profile.last_year})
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
        fixed = {"kind": "category", "deep": "embedding", "separator": None} | AS_ID
        settings[party] = fixed | settings.get(party, {})
    for profile in profiles.values():
        given = settings.get(profile.name, {})
        is_date = profile.is_date or (bool(spec.log.time) and profile.is_epoch)
        kind = _kind(profile, given, marks[profile.home])
        if not given and profile.is_list_of_objects:
            reason: str | None = "a list of objects, which isn't read"
        elif kind in ("number", "buckets") and (given.get("date_part") or not is_date):
            reason = _add_number(proposal, profile, given, profiles)
        elif kind in ("number", "buckets"):
            reason = _add_date(proposal, profile, given, profiles, has_age=bool(spec.log.time))
        elif kind == "category":
            reason = add_category(proposal, profile, given, profiles, spec.log.item)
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


def number_for(values: np.ndarray, pieces: int, given: dict[str, Any], column: str, /, **fixed: Any) -> Any:
    if given.get("kind") == "buckets" or given.keys() & {"boundaries", "count"}:
        return given_options(Buckets, fixed | {"deep": "indicator"}, given, column)
    distinct, spread = len(np.unique(values)), values.std() if len(values) else 0
    long_tailed = spread > 0 and np.abs(values - values.mean()).max() > 8 * spread and distinct > 2
    defaults = {
        "scale": "quantile" if long_tailed else "standard",
        "pieces": pieces if distinct > 2 else 0,
        "bins": BINS if distinct > BINS[0] else BINS[:1],
    }
    return given_options(Number, fixed | defaults, given, column)


def _add_number(proposal: Proposal, profile: Profile, given: dict[str, Any], taken: Container[str]) -> str | None:
    values = profile.numbers() if profile.is_number else np.zeros(0)
    distinct, whole = len(np.unique(values)), (values % 1 == 0).all()
    if not given:
        if distinct == 0 or (distinct == 1 and len(values) == len(profile.cells)):
            return "constant"
        if profile.is_counter(values):
            return "a row id"
    feature = number_for(values, proposal.pieces, given, profile.name)
    if feature.date_part:
        feature = feature.model_copy(update={"last_year": feature.last_year or profile.last_year})
    elif isinstance(feature, Number) and "flag" not in given and distinct and np.isin(values, (0, 1)).all():
        feature = feature.model_copy(update={"flag": True})
    proposal.features[profile.name] = feature
    if not given and whole and FEW_VALUES < distinct < 0.7 * len(values) and profile.keys():
        as_id = Category(column=profile.name, numeric=True, min_count=min_count_for(profile), **AS_ID)
        name = proposal.add(f"{profile.name}_as_id", as_id, taken)
        proposal.on_trial[name] = [name, proposal.add(f"{name}_tally", Tally(of=(name,)), taken)]
    return None


def _add_date(
    proposal: Proposal, profile: Profile, given: dict[str, Any], taken: Container[str], has_age: bool
) -> str | None:
    last_year = given.get("last_year") or profile.last_year
    seconds, given = profile.times(last_year or LAST_YEAR), given | {"last_year": last_year}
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


def _add_content(
    proposal: Proposal, profile: Profile, kind: str, given: dict[str, Any], profiles: dict[str, Profile], search: Search
) -> None:
    """A text gets its words, a vector if there is an encoder, and a category too if it mostly repeats."""
    name = profile.name
    if not profile.is_filled.any() and len(profile.cells) == profile.total_rows:
        raise InputError(f"Column {name!r} is empty in every row. Fill it, or drop it.")
    if kind != "text":
        defaults = {"encoder": search.image_encoder} if kind == "image" and search.image_encoder else {}
        proposal.features[name] = pinned(given_options(KINDS[kind], defaults, given, name))
        return
    encoding: dict[str, Any] = {key: given[key] for key in ("encoder", "revision", "output") if key in given}
    words = given_options(Text, {"column": name}, {key: given[key] for key in given.keys() - encoding}, name)
    if not given and (np.bincount(profile.codes)[profile.codes] >= MIN_COUNT)[profile.is_filled].mean() > 0.5:
        add_category(proposal, profile, given, profiles, None)
        proposal.add(f"{name}_words", words, profiles)
    else:
        proposal.features[name] = words.model_copy(update={"column": None})
    if (vector := given_options(Vector, {"column": name, "encoder": search.text_encoder}, encoding, name)).encoder:
        proposal.add(f"{name}_vector", pinned(vector), profiles)
