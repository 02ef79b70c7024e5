"""A warm start (Cheng et al. 2016, section 4.2): the parent's features grow, and its weights go on learning."""

from dataclasses import replace
from typing import Any

import numpy as np

from widedeep.data.rows import Rows
from widedeep.data.timeline import EARLIEST
from widedeep.errors import InputError
from widedeep.features.base import Ageing
from widedeep.features.encoder import Encoder
from widedeep.fitting.calibration import calibrated
from widedeep.fitting.delivery import Delivery, logbook_after
from widedeep.fitting.examples import Sampler
from widedeep.fitting.fit import named_slots, tested
from widedeep.fitting.sizing import check_memory
from widedeep.fitting.teaching import Course, Teacher, job_mark
from widedeep.model.contributions import typical_row
from widedeep.model.digests import LEARNED
from widedeep.model.fingerprints import fingerprints_of, sketch
from widedeep.model.remapping import Remapping
from widedeep.model.trained import Trained
from widedeep.model.watching import Gaps
from widedeep.network.architecture import Network, initial_weights, optimizer_group
from widedeep.network.naming import by_name
from widedeep.spec import Ftrl, Optimizer, with_paths
from widedeep.training.checkpoints import Position
from widedeep.training.loop import Goal
from widedeep.training.state import State, optimizers_of

ALL_KNOWN = "The earlier model has learned all of these rows, so no weight has changed."


def warm_start(
    parent: Trained,
    delivery: Delivery,
    rows: Rows,
    teacher: Teacher,
    continuing: bool = False,
    valid: Rows | None = None,
) -> Trained:
    """Learn these `rows` of a delivery that the parent is `remembering`. If `continuing`, it has learned the rest."""
    old, spec = parent.encoder, with_paths(delivery.spec, lambda _: ())
    label = replace(old.label, column=spec.label, weight=spec.weight)
    encoder = Encoder(spec, label)
    kept = encoder.fitting(old)
    logbook = logbook_after(parent, encoder, delivery)
    rows = rows if encoder.clock else rows.in_folds(spec.training.seed)
    sampler = Sampler.of(encoder, delivery.tables, rows or delivery.log, logbook.latest.get("item"))
    examples = sampler.examples(rows) if rows else rows

    ageing = _ageing(parent, encoder, None if continuing else rows)
    others = dict[str | None, Rows](delivery.other_new_events().items())
    encoder.grow(old, examples, others | ({} if encoder.clock else {None: rows}), ageing)
    if added := [name for name in encoder.features if name not in kept]:
        if lacking := [
            name
            for name in spec.events
            if name not in delivery.events and set(added) & {f.name for f in encoder.remembering(name)}
        ]:
            raise InputError(f"A new feature reads the events {lacking[0]!r}. Give them their `data`.")
        known = examples or delivery.log.in_folds(spec.training.seed)
        encoder.fit(known, delivery.events if encoder.clock else {None: rows or known}, added)

    check_memory(encoder)
    remapping = Remapping(old, encoder, kept)
    state, reset = _carried_state(parent, encoder, remapping)
    report = _report(old, encoder, remapping, kept, reset) | {"known_rows": int(np.sum(~delivery.unlearned))}
    if not continuing:
        teacher.progress.say(f"{describe_warm_start(report, len(rows))}\nTraining on {teacher.place}")
    summary = replace(parent.summary, rows=len(rows), epochs=0, history=[], valid=None, test=None, warm_start=report)
    gaps, fingerprints, typical = parent.gaps, parent.fingerprints, parent.typical
    if examples:
        teacher.keeper.open(lambda: job_mark(encoder, [rows, valid, *others.values()], parent.weights.values()))
        at, goal = teacher.keeper.resumed() or Position.start(state), Goal("Learning", spec.warm_start.epochs)
        run = teacher.train(Course(encoder, sampler, rows, examples, valid), at, goal)
        state, record = run.state, run.history[run.epoch - 1]
        summary = replace(
            summary, epochs=run.epoch, global_step=int(state.step), history=run.history, valid=record.get("valid")
        )
        encoder.label = calibrated(
            encoder, state.scoring_weights, delivery.log.where(delivery.unlearned) if continuing else rows
        )
        fingerprints = sketch([fingerprints, fingerprints_of(encoder, delivery.tables, rows)])
        typical = typical_row(encoder, state.scoring_weights, examples)
        if not continuing:
            gaps = Gaps(encoder, rows.sample.blocks, trained_on=True).with_events(others).blended(gaps)
    if continuing:
        before = parent.summary
        summary = replace(summary, rows=before.rows + len(rows), warm_start=before.warm_start, valid=before.valid)
    encoder.forget_rows(ageing)
    trained = replace(
        parent,
        encoder=encoder,
        weights=state.scoring_weights,
        optimizer=named_slots(state, encoder),
        summary=replace(
            summary, warnings=delivery.warnings + [ALL_KNOWN] * (bool(delivery.log) and not delivery.unlearned.any())
        ),
        gaps=gaps,
        fingerprints=fingerprints,
        typical=typical,
        tables=delivery.tables,
        logbook=logbook.expired(encoder, ageing),
    )
    return tested(trained, delivery.test)


def _ageing(parent: Trained, encoder: Encoder, rows: Rows | None) -> Ageing:
    """Only days that have rows count, so a pause in the log expires nothing."""
    limit, clock = encoder.spec.warm_start.expire_after, encoder.clock
    if not rows:
        return Ageing()
    if not clock:
        return Ageing(1, limit)
    days = np.unique(clock.days(rows.column(clock.times)))
    windows = [w for each in encoder.spec.features.values() for w in getattr(each, "windows", None) or ()]
    reach = max([limit, *windows, *(encoder.spec.log.windows or ())])
    (before,) = clock.days(np.array([parent.logbook.last_time]))
    elapsed = np.count_nonzero(clock.midnights(days) > parent.logbook.digests.seconds(LEARNED).max(initial=EARLIEST))
    return Ageing(int(elapsed), limit, int(clock.midnights(np.array([min(before, days[0]) - reach]))[0]))


def _carried_state(parent: Trained, encoder: Encoder, remapping: Remapping) -> tuple[State, list[str]]:
    """Also returns the parts of the network that start afresh."""
    old, spec = parent.encoder.spec, encoder.spec
    shape = {"enabled", "layers", "activation", "batch_norm"}
    same_layers = old.deep.model_dump(include=shape) == spec.deep.model_dump(include=shape)
    named = by_name(parent.weights, parent.encoder.layout)
    named = {
        n: each for n, each in named.items() if same_layers or not n.startswith(("layers/", "first_layer/", "gates/"))
    }
    if old.fusion.method != spec.fusion.method or not same_layers:
        named = {n: each for n, each in named.items() if not n.startswith("fusion/")}
    weights = initial_weights(Network.of(encoder).architecture, encoder)
    views = by_name(weights, encoder.layout)
    carried = remapping.carry(named, views)
    for name in views.keys() - carried if same_layers else ():
        if name.startswith("first_layer/") or (name.startswith("vectors/") and "fusion/logits/kernel" in carried):
            views[name][:] = 0  # a new input starts with no say, so the scores start as they were

    state = State.start(weights, spec)._replace(step=np.int32(parent.summary.global_step))
    reset = ["the layers"] * (spec.deep.enabled and not same_layers)
    were, are = optimizers_of(old), optimizers_of(spec)
    changed = [group for group in are if not _keeps_slots(were[group], are[group])]
    for array, slots in state.slots.items():
        for slot, values in slots.items() if optimizer_group(array) not in changed else ():
            saved = {name: parent.optimizer[key] for name in carried if (key := f"{slot}/{name}") in parent.optimizer}
            remapping.carry(saved, by_name({array: values}, encoder.layout), as_unknown=False)
    reset += [
        f"the weights of {name.partition('/')[2]}"
        for name in views.keys() - carried
        if name in named and name.partition("/")[2].rpartition("/")[0] in remapping.features
    ]
    reset += [f"the changed windows of {name}" for name in remapping.retimed]
    return state, reset + [f"the state of {group}.optimizer" for group in changed]


def _keeps_slots(old: Optimizer, new: Optimizer) -> bool:
    """FTRL rebuilds its weights from its slots, so under another rate they would jump."""
    if isinstance(old, Ftrl) and isinstance(new, Ftrl):
        return (old.rate, old.beta, old.l2) == (new.rate, new.beta, new.l2)
    return type(old) is type(new)


def _report(old: Encoder, new: Encoder, remapping: Remapping, kept: list[str], reset: list[str]) -> dict[str, Any]:
    carried = sum(int(np.sum(ids >= 0)) for ids in remapping.ids.values())
    return {
        "kept": kept,
        "added": [name for name in new.features if name not in old.features],
        "removed": [name for name in old.features if name not in new.features],
        "reset": [name for name in new.features if name in old.features and name not in kept] + sorted(set(reset)),
        "ids_kept": carried,
        "ids_added": sum(map(len, remapping.ids.values())) - carried,
        "ids_expired": sum(len(old.features[name].state["keys"]) for name in remapping.ids) - carried,
    }


def describe_warm_start(report: dict[str, Any], rows: int) -> str:
    known = f" ({report['known_rows']:,} more were taken in before)" * bool(report["known_rows"])
    changes = "".join(f"; {verb} {', '.join(report[verb])}" for verb in ("added", "removed", "reset") if report[verb])
    ids = "{ids_kept:,} kept, {ids_added:,} added, {ids_expired:,} expired".format(**report)
    return f"Warm start on {rows:,} new rows{known}\nFeatures: kept {len(report['kept'])}{changes}\nIds: {ids}"
