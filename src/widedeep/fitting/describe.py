"""What was decided for a run, in a few lines."""

from collections import defaultdict

from widedeep.data.clock import Clock, day_name
from widedeep.data.rows import Rows
from widedeep.fitting.prepare import Prepared
from widedeep.spec import Category, Cross, FeatureOptions, Image, Match, Number, Recent, Spec, Tally, Text, Vector


def describe(prepared: Prepared) -> list[str]:
    spec, label, training = prepared.spec, prepared.label, prepared.spec.training
    task = {
        "binary": lambda: f"binary, {label.classes[1]!r} is positive ({label.means[0]:.1%})",
        "multiclass": lambda: f"{len(label.classes)} classes",
        "regression": lambda: "regression",
    }[label.task]()
    lines = [f"Predicting {spec.label!r} from {len(prepared.rows):,} rows: {task}"]
    if sampled := spec.negatives.sampled:
        lines = [
            f"Learning to rank from {len(prepared.rows):,} rows, with {sampled} sampled negatives for each positive"
        ]
    if spec.log.time:
        lines += _times(prepared)

    groups: dict[str, dict[str, None]] = defaultdict(dict)
    for name, feature in spec.features.items():
        if not isinstance(feature, Tally) or (spec.log.time and feature.windows != ()):
            groups[_group(feature, spec)][_subject(name, spec)] = None
    if feedback := [column for column in spec.log.feedback or () if column not in prepared.left_out]:
        groups["Feedback, for history only (name any that is known beforehand in log.context)"] = dict.fromkeys(
            feedback
        )
    if spec.log.item_columns:
        groups["Columns that go with the item"] = dict.fromkeys(spec.log.item_columns)
    for column, reason in prepared.left_out.items():
        groups["Left out"][f"{column} ({reason})"] = None
    for title, names in groups.items():
        shown = list(names)[: None if title.startswith(("Left out", "Feedback")) or len(names) <= 16 else 12]
        lines.append(
            f"{title}: {', '.join(shown)}" + f" and {len(names) - len(shown)} more" * (len(names) > len(shown))
        )

    halves = [f"wide ({spec.wide.optimizer.name})"] * spec.wide.enabled
    halves += [f"deep {'-'.join(map(str, spec.deep.layers or ()))} ({spec.deep.optimizer.name})"] * spec.deep.enabled
    halves += [f"{spec.fusion.method} fusion"] * any(isinstance(each, Vector) for each in spec.features.values())
    epochs = f"{training.epochs} epoch{'s' * (training.epochs != 1)}"
    epochs = f"up to {epochs}, stopping early on {len(prepared.valid):,} rows" if prepared.valid else epochs
    lines.append(f"Model: {' + '.join(halves)}; batches of {training.batch_size}, {epochs}")
    return lines


def _times(prepared: Prepared) -> list[str]:
    log, clock = prepared.spec.log, Clock(prepared.spec.log)

    def span(rows: Rows) -> str:
        days = clock.days(rows.column(clock.times))
        return " to ".join(dict.fromkeys(map(day_name, (days.min(), days.max()))))

    parts = {"training": prepared.rows, "validating": prepared.valid, "testing": prepared.test}
    spans = "; ".join(f"{name} on {span(rows)}" for name, rows in parts.items() if rows)
    if prepared.spec.split.latest and prepared.test:
        spans = f"testing on each user's latest events, {len(prepared.test):,} rows"
    windows = f", over {', '.join(map(str, log.windows))} days and all time" if log.windows else ""
    return [
        f"Log: {span(prepared.log)}, {log.time_zone}; {spans}",
        f"A row sees events before its {log.period}{windows}",
    ]


def _group(feature: FeatureOptions, spec: Spec) -> str:
    if isinstance(feature, Category):
        if not feature.wide and feature.deep == "none":
            return "Only in crosses and history"
        if isinstance(spec.features.get(feature.column or ""), Number):
            return "Numbers that are ids too"
        return "Lists" if feature.separator else "Categories"
    if isinstance(feature, Tally | Recent | Match):
        return "History"
    if isinstance(feature, Text):
        return "Texts, as words"
    if isinstance(feature, Vector):
        content = "Images" if isinstance(feature, Image) else "Texts"
        return f"{content}, as vectors from {feature.encoder}" if feature.encoder else "Vectors"
    if isinstance(feature, Cross):
        return "Crosses"
    return "Dates" if getattr(feature, "date_part", None) else "Numbers"


def _subject(name: str, spec: Spec) -> str:
    feature = spec.features[name]
    return " x ".join(feature.of) if isinstance(feature, Cross) else getattr(feature, "column", None) or name
