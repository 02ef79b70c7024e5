"""A registry's listing, as a person reads it."""

from typing import Any


def timeline(listing: dict[str, Any]) -> list[dict[str, Any]]:
    """Versions and refusals together, oldest first."""

    def entry(record: dict[str, Any]) -> dict[str, Any]:
        number, metrics, verdict = record.get("version"), record.get("metrics") or {}, record.get("verdict", {})
        return {key: record.get(key) for key in ("version", "created", "kind", "parent", "rows")} | {
            "name": f"{number} (live)" if number == listing["live"] else str(number or "refused"),
            "loss": metrics.get("average_loss"),
            "auc": metrics.get("auc"),
            "verdict": "forced" if record.get("forced") else verdict.get("outcome"),
            "reasons": [] if verdict.get("outcome") == "passed" else verdict.get("reasons", []),
        }

    return sorted(map(entry, listing["versions"] + listing["refusals"]), key=lambda each: each["created"])
