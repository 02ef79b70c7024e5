"""The gate: whether the new data is sound, and whether the candidate is as good as the live model.

Corrupt data can't be found by comparing the two, since the candidate that learned it will win on
held-out rows that are corrupt in the same way. So the data is first held against the live model alone.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from widedeep.data.rows import Rows
from widedeep.insight.comparing import Scored, paired
from widedeep.model.scoring import Scorer
from widedeep.model.watching import Gaps
from widedeep.spec import Gate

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


def check_inputs(verdict: Verdict, live: Scorer, parts: list[Rows]) -> None:
    usual = live.trained.gaps
    jumps = [Gaps(live.encoder, rows.blocks).jumps(usual, grave=True) for rows in parts]
    for sentence in max(jumps, key=len):
        verdict.add("inputs", "failed", sentence)
    if not any(jumps):
        verdict.add("inputs", "passed", "No column has gone empty or unknown, or changed its unit.")


def check_labels(verdict: Verdict, live: Scorer, parts: list[Scored]) -> float:
    """Labels that the live model suddenly can't predict are likelier broken than new. Returns its skill on them."""
    usual = max(live.trained.summary.skill or 0, 0)
    totals = [(each.losses @ each.weights, each.constant_losses @ each.weights) for each in parts]
    skills = [1 - loss / max(constant, 1e-12) for loss, constant in totals]
    # Of a loss near zero, a small rise would be a large share: only the skill that is lost counts.
    broken = [each.mean(each.losses - (1 - usual / 2) * each.constant_losses).low > 0 for each in parts]
    overall = float(1 - sum(loss for loss, _ in totals) / max(sum(constant for _, constant in totals), 1e-12))
    skill = skills[broken.index(True)] if any(broken) else overall
    finding = f"The live model saves {max(skill, -9.99):.1%} of a constant's loss on the new rows"
    finding += "" if live.trained.summary.skill is None else f", against {usual:.1%} before"
    if any(broken):
        verdict.add(
            "labels", "failed", f"{finding}. Check that the labels aren't flipped, shuffled or in another unit."
        )
    else:
        verdict.add("labels", "passed", f"{finding}.")
    return overall


def check_candidate(verdict: Verdict, live: Scored, candidate: Scored, gate: Gate) -> None:
    """A metric fails if it is surely worse, and by more than its margin; it passes if it is surely within that."""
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
        elif not harm <= margins[name] and (not least <= 0 or name == "loss"):
            verdict.add(name, "failed", f"{finding}, which is worse by more than the margin of {margins[name]:.2g}.")
        else:
            outcome: Outcome = "failed" if gate.strict else "inconclusive"
            verdict.add(name, outcome, f"{finding}: too few rows to show it within the margin of {margins[name]:.2g}.")


def check_calibration(verdict: Verdict, live: Scored, candidate: Scored, gate: Gate) -> None:
    """It fails only a candidate that is also worse than the live model, since a day's rate has its own swings."""
    mean = candidate.mean(candidate.labels).value
    scale = mean if candidate.task == "binary" else candidate.mean(candidate.constant_losses).value ** 0.5
    before, bias = (each.mean(each.predictions - each.labels) for each in (live, candidate))
    off = max(bias.low, -bias.high) > gate.calibration_margin * scale and abs(bias.value) > abs(before.value)
    finding = f"The candidate's mean score is {mean + bias.value:.4g}, and the mean label {mean:.4g}."
    verdict.add("calibration", "failed" if off else "passed", finding)
