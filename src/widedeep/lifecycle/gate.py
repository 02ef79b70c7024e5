"""The gate: whether the new data is sound, and whether the candidate is as good as the live model.

Corrupt data can't be found by comparing the two, since the candidate that learned it will win on
held-out rows that are corrupt in the same way. So the data is first held against the live model alone.
"""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from widedeep.data.clock import day_name
from widedeep.data.rows import Rows
from widedeep.data.times import DAY
from widedeep.fitting.delivery import Delivery
from widedeep.insight.comparing import Scored, paired
from widedeep.model.digests import record_of
from widedeep.model.scoring import Scorer
from widedeep.model.trained import Trained
from widedeep.model.watching import Gaps
from widedeep.spec import Gate

LONGEST_LEAP = 14
LUCK = 8
"""Rows that expect up to this many positives may have none by chance, which their own spread can't show."""

Outcome = Literal["passed", "inconclusive", "failed"]


@dataclass
class Verdict:
    checks: list[dict[str, str]] = field(default_factory=list)
    rows: int = 0
    """How many the models were compared on."""
    comparison: dict[str, dict[str, float]] = field(default_factory=dict)
    """The live model is `first`, and the candidate `second`."""

    def add(self, check: str, outcome: Outcome, reason: str) -> None:
        self.checks.append({"check": check, "outcome": outcome, "reason": reason})

    @property
    def outcome(self) -> str:
        outcomes = {check["outcome"] for check in self.checks}
        return next((each for each in ("failed", "inconclusive") if each in outcomes), "passed")

    def as_dict(self) -> dict[str, Any]:
        reasons = [check["reason"] for check in self.checks if check["outcome"] == self.outcome]
        return {"outcome": self.outcome, "reasons": reasons} | vars(self)


def check_rows(verdict: Verdict, live: Trained, judged: Rows, delivery: Delivery) -> bool:
    """Returns whether the live model can be measured on them at all."""
    verdict.rows, least = len(judged), delivery.spec.gate.least_rows
    if len(judged) < least:
        problem = f"There are {len(judged):,} rows to judge on, and gate.least_rows is {least:,}."
        fix = "Pass these rows again with the next ones" if judged else "Add rows that the live model hasn't learned"
        verdict.add("rows", "failed", f"{problem} {fix}, or pass --valid.")
    if not delivery.parent_can_read:
        verdict.add("rows", "failed", "The new rows lack columns that the live model reads, so it can't be compared.")
    return bool(judged and delivery.parent_can_read and judged.column(live.encoder.label.weights).any())


def check_times(verdict: Verdict, live: Trained, rows: Rows) -> None:
    """A wrong date would become the model's present, and empty the windows of every request that has no time."""
    clock, known = live.encoder.clock, live.logbook.digests.seconds(record_of(None))
    if not (clock and rows and len(known)):
        return
    end, days = clock.days(known[-1:]), np.unique(clock.days(rows.column(clock.times)))
    days, usual = np.append(end, days[days > end]), np.diff(known).max(initial=0) / DAY
    if (leaps := np.flatnonzero(np.diff(days) > max(LONGEST_LEAP, 2 * usual))).size:
        span = " and ".join(map(day_name, days[leaps[0] : leaps[0] + 2]))
        verdict.add(
            "times", "failed", f"There are no rows between {span}. Check the dates; after a real pause, --force."
        )


def check_inputs(verdict: Verdict, live: Scorer, parts: dict[str, Rows], events: dict[str, Rows]) -> None:
    """Each part is checked alone, so that healthy days can't dilute a corrupt one."""
    gaps = {name: Gaps(live.encoder, rows.blocks) for name, rows in parts.items()}
    gaps |= {f"the events {name!r}": Gaps(live.encoder).with_events({name: rows}) for name, rows in events.items()}
    jumps = {name: each.jumps(live.trained.gaps, grave=True) for name, each in gaps.items()}
    worst = max(jumps, key=lambda name: len(jumps[name]))
    for sentence in jumps[worst]:
        verdict.add("inputs", "failed", f"In {worst}: {sentence}")
    if not jumps[worst]:
        verdict.add("inputs", "passed", "No column has gone empty or unknown, or changed its unit.")


def check_labels(verdict: Verdict, live: Scorer, parts: dict[str, Scored]) -> float:
    """Labels that the live model suddenly can't predict are likelier broken than new. Returns its skill on them."""
    usual = max(live.trained.summary.skill or 0, 0)
    before = "" if live.trained.summary.skill is None else f", against {usual:.1%} before"

    def skill(*some: Scored) -> float:
        constant = sum(each.constant_losses @ each.weights for each in some)
        return max(float(1 - sum(each.losses @ each.weights for each in some) / max(constant, 1e-12)), -9.99)

    for name, each in parts.items():
        excess = each.mean(each.losses - (1 - usual / 2) * each.constant_losses).low * len(each.labels)
        if excess > (0 if each.task == "regression" else LUCK):
            finding = f"In {name}, the live model saves {skill(each):.1%} of a constant's loss{before}."
            verdict.add("labels", "failed", f"{finding} Are labels flipped, shuffled or constant, or columns swapped?")
            break
    else:
        finding = f"The live model saves {skill(*parts.values()):.1%} of a constant's loss on the new rows{before}."
        verdict.add("labels", "passed", finding)
    return skill(*parts.values())


def check_candidate(verdict: Verdict, live: Scored, candidate: Scored, gate: Gate) -> None:
    """A metric passes if it is surely within its margin. It fails beyond that if surely worse, or ten times beyond."""
    verdict.comparison = paired(live, candidate)
    margins = {"loss": gate.loss_margin * verdict.comparison["loss"]["first"], "auc": gate.auc_margin}
    margins["gauc"] = 2 * gate.auc_margin
    for name, each in verdict.comparison.items():
        sign = 1 if name == "loss" else -1
        least, harm, most = sorted(sign * each[key] for key in ("low", "difference", "high"))
        finding = (
            f"The candidate's {name if name == 'loss' else name.upper()} is {each['second']:.5g} against "
            f"{each['first']:.5g} ({each['difference']:+.2g}, from {each['low']:+.2g} to {each['high']:+.2g})"
        )
        if most <= margins[name]:
            verdict.add(name, "passed", f"{finding}.")
        elif math.isnan(harm) or harm > margins[name] * (1 if least > 0 else 10):
            verdict.add(name, "failed", f"{finding}, which is worse by more than the margin of {margins[name]:.2g}.")
        else:
            outcome: Outcome = "failed" if gate.strict else "inconclusive"
            verdict.add(name, outcome, f"{finding}: too few rows to show it within the margin of {margins[name]:.2g}.")


def check_calibration(verdict: Verdict, live: Scored, candidate: Scored, gate: Gate) -> None:
    """It fails only a candidate that is also worse than the live model, since a day's rate has its own swings."""
    mean = candidate.mean(candidate.labels).value
    scale = mean if candidate.task == "binary" else candidate.mean(candidate.constant_losses).value ** 0.5
    before, bias = (each.mean(each.predictions - each.labels) for each in (live, candidate))
    luck = LUCK / len(candidate.labels) * (candidate.task == "binary")
    off = max(bias.low, -bias.high) > gate.calibration_margin * scale + luck and abs(bias.value) > abs(before.value)
    finding = f"The candidate's mean score is {mean + bias.value:.4g}, and the mean label {mean:.4g}."
    verdict.add("calibration", "failed" if off else "passed", finding)
