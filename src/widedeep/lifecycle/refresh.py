"""The daily refresh: learn the new rows, put the candidate through the gate, and only then let it go live."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widedeep.data.clock import Clock, day_name
from widedeep.data.hashing import mix
from widedeep.data.rows import Rows
from widedeep.errors import DivergedError, InputError, listing
from widedeep.fitting.delivery import Delivery, receive, remembering
from widedeep.fitting.fit import fit
from widedeep.fitting.prepare import Prepared
from widedeep.fitting.survey import Inputs
from widedeep.fitting.teaching import Teacher
from widedeep.fitting.warm import warm_start
from widedeep.insight.comparing import Scored, rejoined, share_trained_on
from widedeep.lifecycle.dry_run import dry_run
from widedeep.lifecycle.gate import (
    Verdict,
    check_calibration,
    check_candidate,
    check_inputs,
    check_labels,
    check_rows,
    check_times,
)
from widedeep.lifecycle.index import Record
from widedeep.lifecycle.registry import Registry
from widedeep.model import store
from widedeep.model.scoring import Scorer
from widedeep.model.trained import Trained
from widedeep.spec import Spec, SpecLike, build_spec, with_paths
from widedeep.spec.inheriting import inherited_spec
from widedeep.training.metrics import compute_metrics

MOST_JUDGED = 100_000
LEAST_CHECKED, MOST_CHECKED = 100, 30_000
JUDGED = "the rows that judge"


@dataclass(frozen=True)
class Refresh:
    registry: Registry
    spec: SpecLike | None
    overrides: Mapping[str, Any]
    inputs: Inputs
    from_scratch: bool
    force: bool
    prepare: Callable[[Spec, Inputs], Prepared]
    teacher: Teacher

    def run(self) -> Record:
        """What happened: its `status` is `live`, `refused` or `unchanged`."""
        if self.registry.live is None:
            return self._first()
        live = store.load(self.registry.folder(self.registry.live))
        spec = inherited_spec(live.encoder.spec, self.spec, self.overrides)
        if self.inputs.train is None and not spec.data.train:
            raise InputError("No data to refresh on. Name the files after the registry, or set data.train in the spec.")
        delivery = receive(live, spec, self.inputs)
        if not delivery.log:
            raise InputError("The data has no rows, or none that meet data.where. Check the day's export.")
        if (
            self.from_scratch
            and self.spec is None
            and (lacking := {*spec.tables, *spec.events} - {*self.inputs.tables, *self.inputs.events})
        ):
            raise InputError(
                f"--from-scratch needs the data of {listing(sorted(lacking))}. Pass the --spec that names it."
            )
        if not (delivery.unlearned.any() or self.from_scratch):
            unused = with_paths(delivery.spec, lambda _: ()) != live.encoder.spec or self.inputs.tables
            warnings = ["With no new rows, no change was made. `update` takes tables."] if unused else []
            return self._result("unchanged", {"known_rows": len(delivery.log)}, delivery.warnings + warnings)

        verdict, rows = Verdict(), len(delivery.log) if self.from_scratch else int(delivery.unlearned.sum())
        record: Record = {"kind": "from scratch" if self.from_scratch else "warm start", "rows": rows}
        try:
            is_ready = self._try(live, delivery, verdict, record)
        except DivergedError as error:
            verdict.add("training", "failed", str(error))
            is_ready = False
        return self._decide(is_ready, record, verdict, delivery.warnings)

    def _first(self) -> Record:
        if self.spec is None and not self.overrides:
            raise InputError(
                f"{self.registry.path} has no model yet. Check the path, or start one with --label or --spec."
            )
        prepared = self.prepare(build_spec(self.spec, self.overrides), self.inputs)
        trained, verdict = fit(prepared, self.teacher), Verdict()
        summary, is_ready = trained.summary, bool(self._dry_run("final", trained, prepared.rows, verdict))
        record = {"kind": "from scratch", "rows": summary.rows, "metrics": summary.test or summary.valid}
        return self._decide(is_ready, record, verdict, summary.warnings)

    def _decide(self, is_ready: bool, record: Record, verdict: Verdict, warnings: list[str]) -> Record:
        record |= {"verdict": verdict.as_dict(), "forced": is_ready and verdict.outcome == "failed"}
        if is_ready:
            self.registry.promote(self.registry.draft("final"), record)
        else:
            self.registry.refuse(record)
        return self._result("live" if is_ready else "refused", record, warnings)

    def _result(self, status: str, record: Record, warnings: list[str]) -> Record:
        return {"status": status, "version": self.registry.live, **record, "warnings": warnings}

    def _try(self, live: Trained, delivery: Delivery, verdict: Verdict, record: Record) -> bool:
        """Whether a final draft is ready to go live. `force` overrules any check but the dry runs."""
        newest = _newest(live, delivery) if delivery.valid is None else np.zeros(len(delivery.log), bool)
        earlier, judged = delivery.log.where(delivery.unlearned & ~newest), delivery.valid or delivery.log.where(newest)
        check_times(verdict, live, delivery.log)
        live, skill, before = remembering(live, delivery), None, None
        if check_rows(verdict, live, judged, delivery):
            skill, before = self._check_data(live, delivery, earlier, judged, verdict)
        if verdict.outcome == "failed" and not self.force:
            return False

        if self.from_scratch:
            candidate, delivery = self._from_scratch(delivery, newest)
            judged = delivery.valid or delivery.log.where(newest)
        else:
            candidate, delivery = warm_start(live, delivery, earlier, self.teacher), delivery.once_remembered()
            record["warm_start"] = candidate.summary.warm_start
        if skill is not None:
            candidate = replace(candidate, summary=replace(candidate.summary, skill=skill))
        scorer = self._dry_run("candidate" if newest.any() else "final", candidate, delivery.log, verdict)
        if scorer and before:
            if delivery.valid and (seen := share_trained_on(scorer, judged)):
                raise InputError(f"{seen:.0%} of the --valid rows have been trained on, so they can't judge.")
            after = Scored.of(scorer, rejoined(scorer, judged), Scorer(live))
            record["metrics"] = compute_metrics(after.task, after.logits, after.labels, after.weights)
            check_candidate(verdict, before, after, delivery.spec.gate)
            if after.task != "multiclass" and not delivery.spec.negatives.sampled:
                check_calibration(verdict, before, after, delivery.spec.gate)
        if not scorer or (verdict.outcome == "failed" and not self.force):
            return False
        if not newest.any():
            return True
        final = warm_start(candidate, delivery, judged, self.teacher, continuing=True)
        return self._dry_run("final", final, judged, verdict) is not None

    def _from_scratch(self, delivery: Delivery, newest: np.ndarray) -> tuple[Trained, Delivery]:
        """A model that hasn't learned the newest rows, and the data as that model reads it."""
        spec = delivery.spec if self.spec is None else build_spec(self.spec, self.overrides)
        unsplit = build_spec(spec, {"split.test_days": None, "split.latest": None, "data.valid": ()})
        candidate = fit(
            self.prepare(unsplit, replace(self.inputs, valid=None, withheld=newest | delivery.repeated)), self.teacher
        )
        data = build_spec(candidate.encoder.spec, {"data.train": spec.data.train, "data.valid": spec.data.valid})
        delivery = receive(candidate, data, replace(self.inputs, tables={}, events={}))
        delivery = replace(delivery, unremembered={None: newest})
        candidate = remembering(candidate, delivery)
        return replace(candidate, logbook=replace(candidate.logbook, digests=delivery.digests)), delivery

    def _check_data(
        self, live: Trained, delivery: Delivery, earlier: Rows, judged: Rows, verdict: Verdict
    ) -> tuple[float, Scored]:
        """Returns the live model's skill on the new rows, and its scores of the judged ones."""
        scorer, parts = Scorer(live), _parts(earlier, live.encoder.clock) | {JUDGED: judged}
        check_inputs(verdict, scorer, parts, delivery.other_new_events())
        weighted = {name: rows for name, rows in parts.items() if rows.column(scorer.label.weights).any()}
        scored = {name: Scored.of(scorer, rejoined(scorer, rows), scorer) for name, rows in weighted.items()}
        skill = check_labels(verdict, scorer, scored)
        if earlier and not live.encoder.clock and live.encoder.remembering(None):  # the history that the candidate has
            scorer = Scorer(replace(live, encoder=live.encoder.with_events({None: earlier})))
            return skill, Scored.of(scorer, rejoined(scorer, judged), scorer)
        return skill, scored[JUDGED]

    def _dry_run(self, name: str, trained: Trained, rows: Rows, verdict: Verdict) -> Scorer | None:
        store.save_draft(trained, self.registry.draft(name))
        scorer, problem = dry_run(self.registry.draft(name), rows.blocks[-1])
        verdict.add(
            "dry run", "failed" if problem else "passed", problem or "It loads from disk, and serves its scores."
        )
        return None if problem else scorer


def _parts(rows: Rows, clock: Clock) -> dict[str, Rows]:
    """A sample of each file's each day, under a name for it. Those of few rows are taken together."""
    if not rows:
        return {}
    days = clock.days(rows.column(clock.times)) if clock else np.zeros(len(rows), int)
    files = rows.column(lambda block: np.full(block.rows, block.file))
    draws = np.concatenate(list(rows.draws(0, "check")))
    _, firsts, codes, sizes = np.unique(mix(files, days), return_index=True, return_inverse=True, return_counts=True)
    most, parts = max(2000, MOST_CHECKED // len(sizes)), {"the smaller files and days": (sizes < LEAST_CHECKED)[codes]}
    for code in np.flatnonzero(sizes >= LEAST_CHECKED):
        name = f"file {files[firsts[code]] + 1} of DATA" + f", on {day_name(days[firsts[code]])}" * bool(clock)
        parts[name] = codes == code
    return {name: rows.where(mask & (draws * mask.sum() < most)) for name, mask in parts.items() if mask.any()}


def _newest(live: Trained, delivery: Delivery) -> np.ndarray:
    """Which rows to hold out: the last of the unlearned ones, by time and then by their order."""
    log, gate, clock, label = delivery.log, delivery.spec.gate, live.encoder.clock, live.encoder.label
    held, order = np.zeros(len(log), bool), np.flatnonzero(delivery.unlearned)
    if not len(order):
        return held
    order = order[np.argsort(log.column(clock.times)[order], kind="stable")] if clock else order
    count = min(MOST_JUDGED, len(order) // 2, max(gate.least_rows, round(gate.held_out * len(order))))
    labels = log.column(label.values)[order]
    steps = np.diff(labels)
    if ((steps >= 0).all() or (steps <= 0).all()) and steps.any():  # the file is sorted by label, not by time
        order = np.random.default_rng(0).permutation(order)
    held[order[len(order) - count :]] = True
    return held
