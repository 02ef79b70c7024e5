"""The features of a spec, completed from a sample: one or a few for each column, if the spec lists none."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widedeep import spec as options
from widedeep.data.keys import EMPTY
from widedeep.data.sampling import Sample
from widedeep.data.times import DAY, date_part
from widedeep.errors import InputError
from widedeep.features.label import NOT_A_CLASS, classes_of
from widedeep.fitting.profile import Profile
from widedeep.spec import Buckets, Category, Number, Spec, Tally, Task, revise
from widedeep.spec.features import OfFeatures

FEW_VALUES = 24
"""A category with no more values than this is a one-hot. One with more has an embedding and a tally."""
MIN_COUNT = 5
BINS = (8, 48)
PIECES, ALL_PIECES = 16, 2048
"""For one number, and for all of a table's together."""
MOST_NUMBERED_CLASSES = 20
KINDS: dict[str, Any] = {"number": Number, "buckets": Buckets, "category": Category}


@dataclass
class Proposal:
    features: dict[str, Any] = field(default_factory=dict)
    on_trial: dict[str, list[str]] = field(default_factory=dict)
    """Whole numbers that may be ids: a category for each, and the features to remove with it if it doesn't help."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Columns, each with the reason."""
    pieces: int = PIECES

    def add(self, name: str, feature: options.FeatureOptions, taken: Any = ()) -> str:
        """Add a feature under this name or, if a feature or a column has it, a near one."""
        while name in self.features or name in taken:
            name += "_"
        self.features[name] = feature
        return name


def infer_task(spec: Spec, sample: Sample) -> Task:
    if spec.positive is not None:
        return "binary"
    if spec.classes:
        return "binary" if len(spec.classes) == 2 else "multiclass"
    profile = Profile(spec.label, sample.columns[spec.label], sample.rows)
    keys = profile.keys()
    names = keys.spell(np.arange(len(keys.distinct)))[0].to_pylist() if keys else []
    classes = classes_of(Counter(name for name in names if name.lower() not in NOT_A_CLASS))
    if keys and len(classes) <= 2:
        return "binary"
    if not profile.is_number:
        return "multiclass"
    values = np.unique(profile.numbers(spec.data.decimal))
    if len(values) <= 2:  # and a slip, which reading will report
        return "binary"
    numbered = (values % 1 == 0).all() and len(values) <= min(MOST_NUMBERED_CLASSES, sample.rows / 10)
    return "multiclass" if numbered and np.ptp(values) < 2 * len(values) else "regression"


def complete_features(spec: Spec, sample: Sample) -> dict[str, Any]:
    """The listed features, completed, and a category for each column that only a cross or a tally reads."""
    features: dict[str, Any] = dict(spec.features)
    for feature in spec.features.values():
        if isinstance(feature, OfFeatures):
            exact_case = False if getattr(feature, "hash_buckets", None) else None
            for part in feature.of:
                if part not in features:
                    _refuse_quantity(Profile(part, sample.columns[part], sample.rows))
                features.setdefault(part, Category(wide=False, deep="none", ignore_case=exact_case))
    for name, feature in features.items():
        if isinstance(feature, Category):
            profile = Profile(column := feature.column or name, sample.columns[column], sample.rows)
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


def propose_features(spec: Spec, sample: Sample, settings: dict[str, dict[str, Any]], is_csv: bool) -> Proposal:
    """`settings` are the user's options for columns. `is_csv` means that commas separate the file's cells."""
    profiles = [
        Profile(name, cells, sample.rows)
        for name, cells in sample.columns.items()
        if name not in (spec.label, spec.weight)
    ]
    numbers = sum(profile.is_number for profile in profiles)
    proposal = Proposal(pieces=max(4, min(PIECES, ALL_PIECES // (numbers or 1))))
    marks = Counter(profile.decimal for profile in profiles)
    for profile in profiles:
        given = settings.get(profile.name, {})
        kind = _kind(profile, given, spec.data.decimal, marks, is_csv)
        if kind in ("number", "buckets") and (given.get("date_part") or not profile.is_date):
            reason = _add_number(proposal, profile, given, spec.data.decimal, sample)
        elif kind in ("number", "buckets"):
            reason = _add_date(proposal, profile, given, sample)
        else:
            reason = _add_category(proposal, profile, given, sample)
        if reason:
            proposal.left_out[profile.name] = reason
    if not proposal.features:
        reasons = "".join(f" {name!r} is {reason}." for name, reason in proposal.left_out.items())
        raise InputError(f"No column is left to learn from.{reasons} Add columns, or name some in --categorical.")
    return proposal


def _kind(profile: Profile, given: dict[str, Any], decimal: str | None, marks: Counter, is_csv: bool) -> str:
    if "kind" in given:
        if given["kind"] not in tuple(KINDS):
            raise InputError(f"columns.{profile.name}.kind can't be {given['kind']!r}. Choose from {', '.join(KINDS)}.")
        return given["kind"]
    fitting = [name for name, kind in KINDS.items() if given.keys() <= kind.model_fields.keys()]
    if len(fitting) == 1:
        return fitting[0]
    if profile.is_date:
        return "number"
    if not profile.is_number or (profile.has_id_name and (profile.numbers(decimal) % 1 == 0).all()):
        return "category"
    # "3,14" is a number or a list of two. The separator and the other columns usually say which.
    if profile.decimal == "," and profile.separator == "," and decimal != ",":
        if decimal == "." or marks["."]:
            return "category"
        if is_csv and marks[","] == 1:
            raise InputError(
                f"Column {profile.name!r} holds either numbers with decimal commas or lists. Say which with "
                f'--set "data.decimal=," or --set "columns.{profile.name}.separator=,".'
            )
    return "number"


def _given(kind: type, defaults: dict[str, Any], given: dict[str, Any], column: str) -> Any:
    return revise(kind, defaults | given, {}, at=f"columns.{column}.")


def _number(values: np.ndarray, pieces: int, given: dict[str, Any], column: str, /, **fixed: Any) -> Any:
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


def _add_number(
    proposal: Proposal, profile: Profile, given: dict[str, Any], decimal: str | None, sample: Sample
) -> str | None:
    values = profile.numbers(decimal) if profile.is_number else np.zeros(0)
    distinct, whole = len(np.unique(values)), (values % 1 == 0).all()
    if not given:
        if distinct == 0 or (distinct == 1 and len(values) == len(profile.cells)):
            return "constant"
        if profile.is_counter(values):
            return "a row id"
    proposal.features[profile.name] = _number(values, proposal.pieces, given, profile.name)
    if not given and whole and FEW_VALUES < distinct < 0.7 * len(values) and profile.keys():
        as_id = Category(column=profile.name, ignore_case=False, min_count=MIN_COUNT)
        name = proposal.add(f"{profile.name}_as_id", as_id, sample.columns)
        proposal.on_trial[name] = [name, proposal.add(f"{name}_tally", Tally(of=(name,)), sample.columns)]
    return None


def _add_date(proposal: Proposal, profile: Profile, given: dict[str, Any], sample: Sample) -> str | None:
    seconds = profile.times()
    span = np.ptp(seconds) / DAY if len(seconds) else 0
    # A cycle is worth a feature only if the data go round it; otherwise `instant` says the same.
    cycles = {"instant": 0, "hour": 0, "weekday": 6, "day": 56, "day_of_year": 365}
    parts = {part: date_part(seconds, part) for part, days in cycles.items() if span >= days}
    if len(seconds) and 0 <= seconds.min() <= seconds.max() < DAY:  # clock times without dates
        del parts["instant"]
    parts = {part: values for part, values in parts.items() if len(np.unique(values)) > 1}
    for part, values in parts.items():
        feature = _number(values, proposal.pieces, given, profile.name, column=profile.name, date_part=part)
        proposal.add(f"{profile.name}_{part}", feature, sample.columns)
    return None if parts else "constant"


def _add_category(proposal: Proposal, profile: Profile, given: dict[str, Any], sample: Sample) -> str | None:
    feature = _given(Category, {"separator": profile.separator, "min_count": MIN_COUNT}, given, profile.name)
    feature = _with_case(feature, profile)
    keys = profile.keys(feature.separator, bool(feature.ignore_case))
    if keys is None and not given:
        return f"of type {profile.cells.type}, which isn't read"
    flat = keys.flat if keys else np.zeros(0)
    distinct, present = len(np.unique(flat)), flat[flat != EMPTY]
    if not given:
        if distinct <= (feature.separator is None):
            return "constant"
        repeats = (len(present) - len(np.unique(present))) * sample.rows / len(profile.cells)
        if len(present) >= 20 and repeats < 0.05 * len(present):
            return "different in nearly every row"
    if distinct <= FEW_VALUES and not given.keys() & {"deep", "dimension", "hash_buckets", "pooling"}:
        feature = feature.model_copy(update={"deep": "indicator"})
    proposal.features[profile.name] = feature
    if distinct > FEW_VALUES and feature.deep != "none":
        proposal.add(f"{profile.name}_tally", Tally(of=(profile.name,)), sample.columns)
    return None


def _with_case(feature: Category, profile: Profile) -> Category:
    if feature.ignore_case is not None:
        return feature
    given = {str(value) for value in feature.vocabulary or ()}
    told_apart = len({value.lower() for value in given}) < len(given)
    ignore = not feature.hash_buckets and not told_apart and profile.has_words(feature.separator)
    return feature.model_copy(update={"ignore_case": ignore})
