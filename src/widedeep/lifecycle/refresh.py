"""The daily refresh: learn the new rows, put the candidate through the gate, and only then let it go live."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widedeep.data.rows import Rows
from widedeep.errors import DivergedError, InputError
from widedeep.fitting.delivery import Delivery, receive, remembering
from widedeep.fitting.fit import fit
from widedeep.fitting.prepare import Prepared
from widedeep.fitting.survey import Inputs
from widedeep.fitting.warm import warm_start
from widedeep.insight.comparing import Scored, rejoined, share_trained_on
from widedeep.lifecycle.dry_run import dry_run
from widedeep.lifecycle.gate import Verdict, check_calibration, check_candidate, check_inputs, check_labels
from widedeep.lifecycle.registry import Record, Registry
from widedeep.model import store
from widedeep.model.scoring import Scorer
from widedeep.model.trained import Trained
from widedeep.spec import Spec, SpecLike, build_spec
from widedeep.spec.inheriting import inherited_spec
from widedeep.training.metrics import compute_metrics
from widedeep.training.progress import Progress

MOST_JUDGED = 100_000
MOST_CHECKED = 50_000


@dataclass(frozen=True)
class Refresh:
    registry: Registry
    spec: SpecLike | None
    overrides: Mapping[str, Any]
    inputs: Inputs
    from_scratch: bool
    force: bool
    prepare: Callable[[Spec, Inputs], Prepared]
    progress: Progress

    def run(self) -> Record:
        """What happened: its `status` is `live`, `refused` or `unchanged`."""
        if self.registry.live is None:
            return self._first()
        live = store.load(self.registry.folder(self.registry.live))
        spec = inherited_spec(live.encoder.spec, self.spec, self.overrides)
        if self.inputs.train is None and not spec.data.train:
            raise InputError("No data to refresh on. Name the files after the registry, or set data.train in the spec.")
        delivery = receive(live, spec, self.inputs)
        if not (delivery.unlearned.any() or self.from_scratch):
            return {
                "status": "unchanged",
                "version": self.registry.live,
                "known_rows": len(delivery.log),
                "warnings": delivery.warnings,
            }

        verdict, record = Verdict(), dict[str, Any]({"kind": "from scratch" if self.from_scratch else "warm start"})
        record["rows"] = len(delivery.log) if self.from_scratch else int(delivery.unlearned.sum())
        try:
            is_ready = self._try(live, delivery, verdict, record)
        except DivergedError as error:
            verdict.add("training", "failed", str(error))
            is_ready = False
        record |= {"verdict": verdict.as_dict(), "forced": is_ready and verdict.outcome == "failed"}
        if is_ready:
            version = self.registry.promote(self.registry.draft("final"), record)
        else:
            self.registry.refuse(record)
            version = self.registry.live
        return (
            {"status": "live" if is_ready else "refused", "version": version} | record | {"warnings": delivery.warnings}
        )

    def _first(self) -> Record:
        prepared = self.prepare(build_spec(self.spec, self.overrides), self.inputs)
        trained, verdict = fit(prepared, self.progress), Verdict()
        is_ready = self._dry_run("final", trained, prepared.rows, verdict)
        metrics = trained.summary.test or trained.summary.valid
        record = {
            "kind": "from scratch",
            "rows": trained.summary.rows,
            "metrics": metrics,
            "verdict": verdict.as_dict(),
            "forced": False,
        }
        if is_ready:
            self.registry.promote(self.registry.draft("final"), record)
        return (
            {"status": "live" if is_ready else "refused", "version": self.registry.live}
            | record
            | {"warnings": trained.summary.warnings}
        )

    def _try(self, live: Trained, delivery: Delivery, verdict: Verdict, record: Record) -> bool:
        """Whether a final draft is ready to go live. `force` overrules any check but the dry runs."""
        gate = delivery.spec.gate
        newest = _newest(live, delivery) if delivery.valid is None else np.zeros(len(delivery.log), bool)
        earlier, judged = delivery.log.where(delivery.unlearned & ~newest), delivery.valid or delivery.log.where(newest)
        seeing, verdict.rows = remembering(live, delivery), len(judged)
        if len(judged) < gate.least_rows:
            verdict.add(
                "rows",
                "failed",
                f"There are {len(judged):,} rows to judge on, and gate.least_rows is {gate.least_rows:,}. Pass these "
                "rows again with the next ones, or pass --valid.",
            )
        if not delivery.parent_can_read:
            verdict.add(
                "rows", "failed", "The new rows lack columns that the live model reads, so it can't be compared."
            )
        can_judge = bool(judged and delivery.parent_can_read and judged.column(live.encoder.label.weights).any())
        skill, before = self._check_data(seeing, earlier, judged, verdict) if can_judge else (None, None)
        if verdict.outcome == "failed" and not self.force:
            return False

        if self.from_scratch:
            spec = delivery.spec if self.spec is None else build_spec(self.spec, self.overrides)
            spec = build_spec(spec, {"split.test_days": None, "split.latest": None})
            inputs = replace(self.inputs, valid=None, withheld=newest)
            candidate = fit(self.prepare(build_spec(spec, {"data.valid": ()}), inputs), self.progress)
            delivery = receive(
                candidate,
                build_spec(candidate.encoder.spec, {"data": spec.data}),
                replace(self.inputs, tables={}, events={}),
            )
            delivery = delivery if candidate.encoder.clock else replace(delivery, unremembered={None: newest})
            candidate, judged = remembering(candidate, delivery), delivery.valid or delivery.log.where(newest)
            candidate = (
                candidate
                if newest.any()
                else replace(candidate, logbook=replace(candidate.logbook, digests=delivery.digests))
            )
        else:
            candidate = warm_start(seeing, delivery, earlier, self.progress)
            record["warm_start"], delivery = candidate.summary.warm_start, delivery.once_remembered()
        if skill is not None:
            candidate = replace(candidate, summary=replace(candidate.summary, skill=skill))

        if not (
            scorer := self._dry_run(
                "candidate" if newest.any() else "final", candidate, delivery.log or judged, verdict
            )
        ):
            return False
        if before:
            if delivery.valid and (seen := share_trained_on(scorer, judged)):
                raise InputError(
                    f"{seen:.0%} of the --valid rows have been trained on, so they can't judge. Pass others."
                )
            after = Scored.of(scorer, rejoined(scorer, judged), Scorer(seeing))
            record["metrics"] = compute_metrics(after.task, after.logits, after.labels, after.weights)
            check_candidate(verdict, before, after, gate)
            if after.task != "multiclass" and not delivery.spec.negatives.sampled:
                check_calibration(verdict, before, after, gate)
        if verdict.outcome == "failed" and not self.force:
            return False
        if not newest.any():
            return True
        final = warm_start(candidate, delivery, judged, self.progress, continuing=True)
        return self._dry_run("final", final, judged, verdict) is not None

    def _check_data(self, live: Trained, earlier: Rows, judged: Rows, verdict: Verdict) -> tuple[float, Scored]:
        """Returns the live model's skill on the new rows, and its scores of the judged ones."""
        scorer = Scorer(live)
        some = earlier.where(earlier.draws(0, "check") * len(earlier) < MOST_CHECKED) if earlier else earlier
        parts = [rejoined(scorer, rows) for rows in (judged, some) if rows and rows.column(scorer.label.weights).any()]
        check_inputs(verdict, scorer, [rows for rows in (judged, some) if rows])
        scored = [Scored.of(scorer, rows, scorer) for rows in parts]
        skill = check_labels(verdict, scorer, scored)
        if earlier and not live.encoder.clock and live.encoder.remembering(None):  # the history that the candidate has
            scorer = Scorer(replace(live, encoder=live.encoder.with_events({None: earlier})))
            return skill, Scored.of(scorer, parts[0], scorer)
        return skill, scored[0]

    def _dry_run(self, name: str, trained: Trained, rows: Rows, verdict: Verdict) -> Scorer | None:
        store.save(trained, self.registry.draft(name))
        scorer, problem = dry_run(self.registry.draft(name), rows.blocks[-1])
        verdict.add(
            "dry run", "failed" if problem else "passed", problem or "It loads from disk, and serves its scores."
        )
        return None if problem else scorer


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
