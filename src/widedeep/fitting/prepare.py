"""From a partial spec and data to a complete spec and parsed rows. All bad input is refused here, before training."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from widedeep.data.blocks import read_blocks
from widedeep.data.conventions import Convention
from widedeep.data.opening import DataLike, open_sources
from widedeep.data.rows import Rows
from widedeep.data.sampling import sample_all, sample_head
from widedeep.data.scratch import Scratch
from widedeep.data.source import Source, empty_row_warnings, name_key
from widedeep.errors import InputError, listing
from widedeep.features.encoder import Encoder
from widedeep.features.label import Label
from widedeep.fitting.columns import Proposal, complete_features, infer_task, propose_features
from widedeep.fitting.discovery import Findings, discover
from widedeep.fitting.schedule import held_out_share, with_schedule
from widedeep.spec import Cross, Spec, Tally, build_spec

LEAST_ROWS_TO_SEARCH = 30


@dataclass(frozen=True)
class Prepared:
    spec: Spec
    label: Label
    rows: Rows
    """All of the training data."""
    train: Rows
    """Those rows less the ones held out."""
    valid: Rows | None
    test: Rows | None
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def prepare(spec: Spec, train: DataLike, valid: DataLike = None, test: DataLike = None) -> Prepared:
    """Data that is None is taken from the spec."""
    train, valid, test = (
        given if given is not None else paths or None
        for given, paths in zip((train, valid, test), (spec.data.train, spec.data.valid, spec.data.test), strict=True)
    )
    if train is None:
        raise InputError("No data to train on. Name the files after the command, or set data.train in the spec.")
    spec = _without_dropped(spec)
    labels = [spec.label, *([spec.weight] if spec.weight else [])]
    sources = open_sources(train, spec.data, labels + spec.feature_columns())
    search = None if spec.features else spec.search
    spec, proposal = _with_features(spec, sources, labels)

    scratch, label = Scratch(), Label.unfitted(spec)

    warnings: list[str] = []

    def read(data: DataLike, label: Label, usual: Convention | None, sources: Sequence[Source] = ()) -> Rows:
        readings = [*label.readings, *Encoder(spec, label).readings]
        sources = sources or open_sources(data, spec.data, [reading.column for reading in readings])
        if not (rows := Rows(read_blocks(sources, readings, spec.data, usual), scratch)):
            raise _no_rows(sources)
        warnings.extend(empty_row_warnings(sources))
        return rows

    rows = read(train, label, None, sources)
    label = label.fit(rows, spec.positive)
    share = held_out_share(spec, len(rows), valid is not None)
    trained_on, held_out = rows.split(share, spec.training.seed) if share else (rows, None)
    if share and not (trained_on and held_out):
        raise InputError(f"training.validation = {share} of {len(rows)} rows leaves a side empty. Change it, or use 0.")

    findings = Findings()
    if search and len(trained_on) >= LEAST_ROWS_TO_SEARCH:
        findings = discover(Encoder(spec, label), trained_on, list(proposal.on_trial), search.crosses)
    settled = {"features": _with_findings(proposal, findings), "training.validation": share}
    if label.classes:
        settled |= {"classes": label.classes} if label.task == "multiclass" else {"positive": label.classes[1]}
    spec = with_schedule(
        build_spec(spec, settled), len(rows), validates=valid is not None or share > 0, noise=findings.noise
    )

    held_out = held_out if valid is None else read(valid, label, rows.convention)
    tested = None if test is None else read(test, label, rows.convention)
    return Prepared(spec, label, rows, trained_on, held_out, tested, proposal.left_out, warnings + findings.warnings)


def _without_dropped(spec: Spec) -> Spec:
    """Remove the listed features that read a dropped column, themselves or through their parts."""
    if not (spec.features and spec.search.drop):
        return spec
    dropped = {name_key(column) for column in spec.search.drop}
    if unread := dropped - set(map(name_key, spec.feature_columns())):
        raise InputError(f"No feature reads {listing(unread)}, so it can't be dropped. Check the name.")
    kept = {
        name: each
        for name, each in spec.features.items()
        if dropped.isdisjoint(map(name_key, spec.feature_columns(name)))
    }
    if not kept:
        raise InputError("Every feature reads a dropped column. Drop fewer, or list more features.")
    return build_spec(spec, {"features": kept, "search": {}})


def _with_features(spec: Spec, sources: Sequence[Source], labels: list[str]) -> tuple[Spec, Proposal]:
    """The spec with its task and with features for its columns, told from a sample of the raw cells."""
    first = sources[0]
    taken = {first.find(column) for column in labels}
    if spec.features:
        columns = spec.feature_columns()
        if leaks := [column for column in columns if first.find(column) == first.find(spec.label)]:
            raise InputError(f"A feature reads {leaks[0]!r}, which is the label. Remove the feature.")
    else:
        taken |= {first.find(column) for column in spec.search.drop}
        columns = [name for position, name in enumerate(first.columns) if position not in taken]
    sampler = sample_head if spec.features and spec.task else sample_all
    sample = sampler(sources, list(dict.fromkeys([spec.label, *columns])))
    if not sample.rows:
        raise _no_rows(sources)

    if spec.features:
        proposal = Proposal(complete_features(spec, sample))
    else:
        settings: dict[str, dict[str, Any]] = {}
        for column, given in [
            *((name, {"kind": "category"}) for name in spec.search.categorical),
            *spec.columns.items(),
        ]:
            if (position := first.find(column)) in taken:
                raise InputError(f"Column {column!r} has settings, but it is the label, the weight or dropped.")
            settings[first.columns[position]] = settings.get(first.columns[position], {}) | given
        proposal = propose_features(spec, sample, settings, is_csv=first.separator in (",", None))
    inferred = {
        "task": spec.task or infer_task(spec, sample),
        "features": proposal.features,
        "columns": {},
        "search": {},
    }
    return build_spec(spec, inferred), proposal


def _with_findings(proposal: Proposal, findings: Findings) -> dict[str, Any]:
    failed = {name for trial, names in proposal.on_trial.items() if trial not in findings.ids for name in names}
    kept = Proposal({name: feature for name, feature in proposal.features.items() if name not in failed})
    for pair in findings.pairs:
        name = kept.add("_x_".join(pair.of), Cross(of=pair.of, bins=pair.bins))
        kept.add(f"{name}_tally", Tally(of=(name,)))
    return kept.features


def _no_rows(sources: Sequence[Source]) -> InputError:
    return InputError(f"{sources[0].name} has a header but no rows. Check that it is the right data.")
