"""From a partial spec and data to a complete spec and parsed rows. All bad input is refused here, before training."""

from dataclasses import dataclass, replace
from typing import Any

from widedeep.data.conventions import Usual
from widedeep.data.rows import Rows
from widedeep.data.source import name_key
from widedeep.data.tables import SideTables
from widedeep.errors import InputError, listing
from widedeep.features.encoder import Encoder
from widedeep.features.label import Label, as_logged
from widedeep.fitting.columns import complete_features, propose_features
from widedeep.fitting.discovery import Findings, discover
from widedeep.fitting.examples import Sampler
from widedeep.fitting.history import add_cycles, add_history, history_warnings, windows_for
from widedeep.fitting.loading import Loader, without_unread_columns
from widedeep.fitting.proposal import Proposal
from widedeep.fitting.schedule import held_out_share, with_schedule
from widedeep.fitting.sizing import check_memory
from widedeep.fitting.splits import hold_out, split_log
from widedeep.fitting.survey import Inputs, Survey, survey, with_types
from widedeep.fitting.task import infer_task
from widedeep.spec import Cross, Spec, Tally, build_spec

LEAST_ROWS_TO_SEARCH = 30


@dataclass(frozen=True)
class Prepared:
    spec: Spec
    label: Label
    log: Rows
    """All of the training data."""
    rows: Rows
    """The part of it to learn from."""
    train: Rows
    """Those rows less the ones held out."""
    valid: Rows | None
    test: Rows | None
    events: dict[str | None, Rows]
    """What history holds. The log is under None, unless only the rows that are trained on may be remembered."""
    tables: SideTables
    sampler: Sampler
    left_out: dict[str, str]
    warnings: list[str]


def prepare(spec: Spec, inputs: Inputs) -> Prepared:
    spec, inputs = without_dropped(spec), inputs.or_from(spec)
    search = None if spec.features else spec.search
    seen = survey(spec, inputs)
    spec, proposal = with_features(seen, inputs)
    check_memory(unfitted := Encoder(spec, Label.unfitted(spec)))
    profiled = [seen.columns, seen.feedback, *seen.events.values()]
    optional = frozenset(name for each in profiled for name, profile in each.items() if not profile.is_filled.all())
    loader = Loader(spec, inputs, [unfitted], Usual(optional=optional))
    log = loader.log(seen.files)
    log = log if inputs.withheld is None else log.where(~inputs.withheld)
    loader.usual = loader.usual._replace(decimal=log.decimal)
    label = _with_classes(Label.unfitted(spec), spec, log)
    log = as_logged(log, spec, label)
    rows, test, history = split_log(spec, log, label)

    sampler = Sampler.of(Encoder(spec, label), loader.tables, rows)
    examples = replace(sampler, spec=build_spec(spec, {"negatives.keep": 1})).examples(rows)
    sampler = replace(sampler, label=(label := label.fit(examples)))
    share = held_out_share(spec, len(rows), inputs.valid is not None)
    train, valid = hold_out(spec, rows, label, share) if share else (rows, None)

    findings, settled = Findings(), dict[str, Any]({"training.validation": share})
    if spec.log.time and spec.log.windows is None:
        settled["log.windows"] = windows_for(spec, log, rows)
    if search and spec.log.time:
        add_cycles(proposal, spec, rows)
        spec = build_spec(spec, {"features": proposal.features})
    if search and len(train) >= LEAST_ROWS_TO_SEARCH:
        findings = discover(Encoder(spec, label), sampler.examples(train), list(proposal.on_trial), search.crosses)
    settled["features"] = _with_findings(proposal, findings)
    if label.classes:
        settled |= {"classes": label.classes} if label.task == "multiclass" else {"positive": label.classes[1]}
    size = len(examples) if spec.negatives.keep == 1 else len(sampler.examples(rows))
    spec = with_schedule(build_spec(spec, settled), size, inputs.valid is not None or share > 0, findings.noise)

    valid = valid if inputs.valid is None else loader.like_log(inputs.valid, label)
    test = test if inputs.test is None else loader.like_log(inputs.test, label)
    events: dict[str | None, Rows] = {None: history} if history else {}
    events |= {name: loader.events(name) for name in spec.events if Encoder(spec, label).remembering(name)}
    loader.warnings += history_warnings(Encoder(spec, label), log, events)
    spec, tables = without_unread_columns(spec, label, loader.tables)
    warnings = loader.warnings + findings.warnings
    return Prepared(spec, label, log, rows, train, valid, test, events, tables, sampler, proposal.left_out, warnings)


def without_dropped(spec: Spec) -> Spec:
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
    dots = spec.deep.dots and [pair for pair in spec.deep.dots if not (spec.features.keys() - kept).intersection(pair)]
    return build_spec(spec, {"features": kept, "search": {}, "deep.dots": dots})


def with_features(seen: Survey, inputs: Inputs) -> tuple[Spec, Proposal]:
    """The spec with its task, and with the features that its columns' profiles call for."""
    spec = seen.spec
    task = spec.task or infer_task(spec, seen.label)
    if spec.features:
        proposal = Proposal(complete_features(spec, seen.columns))
    else:
        proposal = propose_features(spec, seen.columns)
        add_history(proposal, seen)
        if not (spec.log.user or spec.log.item):
            proposal.left_out |= dict.fromkeys(seen.feedback, "feedback, or part of the label")
    inferred: dict[str, Any] = {"task": task, "features": proposal.features, "columns": {}, "search": {}}
    if proposal.dots and spec.deep.dots is None:
        inferred["deep.dots"] = proposal.dots
    spec = build_spec(spec, inferred)
    events = {
        name: with_types(options, seen.event_files[name], spec.event_columns(name))
        for name, options in spec.events.items()
        if name in inputs.events
    }
    return build_spec(
        spec, {"data": with_types(spec.data, seen.files, spec.event_columns()), "events": spec.events | events}
    ), proposal


def _with_classes(label: Label, spec: Spec, log: Rows) -> Label:
    if spec.negatives.sampled and {name.lower() for name in label.spellings(log)} <= {"1", "true"}:
        return replace(label, classes=(False, True))
    return label.with_classes(log, spec.positive)


def _with_findings(proposal: Proposal, findings: Findings) -> dict[str, Any]:
    failed = {name for trial, names in proposal.on_trial.items() if trial not in findings.ids for name in names}
    kept = Proposal({name: feature for name, feature in proposal.features.items() if name not in failed})
    for pair in findings.pairs:
        name = kept.add("_x_".join(pair.of), Cross(of=pair.of, bins=pair.bins))
        if not any(isinstance(each, Tally) and set(each.of) == set(pair.of) for each in kept.features.values()):
            kept.add(f"{name}_tally", Tally(of=(name,), windows=()))
    return kept.features
