"""The report: its contents are computed here, as data, and `pages/report.html` lays them out."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from widedeep import pages
from widedeep.data.clock import Clock, day_name
from widedeep.data.hashing import mix
from widedeep.data.opening import DataLike
from widedeep.data.publishing import publishing
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.features.category import Category
from widedeep.features.counting import count_keys
from widedeep.features.numeric import Numeric
from widedeep.insight.columns import drift, treatments
from widedeep.insight.comparing import Scored
from widedeep.insight.fit_curves import fit_of
from widedeep.insight.versions import timeline
from widedeep.model.contributions import Importance, columns_of
from widedeep.model.evaluation import AsLogged, Evaluation, Slices
from widedeep.model.learned import learned, overview
from widedeep.model.scoring import FormatLike, Scorer
from widedeep.model.wording import subject, value_text
from widedeep.pages.charts import Chart, Series
from widedeep.training.metrics import Metrics

HEADLINE = {
    "binary": ("auc", "gauc", "log_loss", "auc_precision_recall", "accuracy", "calibration"),
    "multiclass": ("log_loss", "accuracy", "macro_f1"),
    "regression": ("rmse", "mae", "r2"),
    "ranking": ("ndcg_at_10", "recall_at_10", "hit_rate_at_10", "gauc"),
}
SLICED = {
    "binary": ("rows", "label_mean", "prediction_mean", "auc", "log_loss"),
    "multiclass": ("rows", "accuracy", "log_loss"),
    "regression": ("rows", "label_mean", "prediction_mean", "rmse"),
    "ranking": ("rows", "ndcg_at_10", "recall_at_10"),
}
UNBOUNDED = {"log_loss", "calibration", "rmse", "mae"}
GROUPS, STUDENTS_T = 20, 2.093
TIME_SLICES = 31
EXPLAINED_ROWS, SLICED_COLUMNS, SLICES, RULES, CURVES = 20_000, 4, 8, 15, 9

Table = list[tuple[str, Metrics]]
Measure = Callable[[np.ndarray], Metrics]
"""Gives the metrics of the rows at these positions."""


def write_report(
    scorer: Scorer, data: DataLike, format: FormatLike, by: Sequence[str], versions: dict[str, Any] | None, out: Path
) -> dict[str, Any]:
    spec, summary, warnings = scorer.encoder.spec, scorer.trained.summary, list[str]()
    slicers = [Evaluation(scorer, by=column) for column in dict.fromkeys(by) if column != spec.log.time]
    rows = Rows(Evaluation(scorer).read(data, format, warnings, [each.by_reading for each in slicers]), Scratch())
    measured, total = Evaluation(scorer).measure(rows.blocks, warnings), len(rows)
    kind, metrics = "ranking" if spec.negatives.sampled else scorer.label.task, measured.metrics()
    measure, logits = partial(measured.metrics, brief=True), measured.logits if isinstance(measured, AsLogged) else None
    groups = mix(0, rows.keys(spec.log.user) if spec.log.user else np.arange(total)) % np.uint64(GROUPS)
    result = {"headline": _with_intervals(metrics, HEADLINE[kind], measure, groups), "warnings": warnings}

    some, importance = rows.where(rows.drawn(0, "explain", EXPLAINED_ROWS / total)), Importance()
    importance.add(scorer.contributions.of(scorer.encoder.encode(some.blocks)))
    explained, model = importance.result(scorer.contributions), learned(scorer, RULES)
    slices = {each.by or "": _asked_slices(each, rows, measure) for each in slicers}
    slices |= {spec.log.time: _time_slices(scorer.encoder.clock, rows, measure)} if spec.log.time else {}
    slices |= _main_slices(
        scorer, [column for column in explained["importance"] if column not in slices], rows, measure
    )
    page = pages.render(
        "report.html",
        **overview(scorer),
        **result | {"warnings": list(dict.fromkeys(summary.warnings + warnings))},
        today=date.today(),
        metrics=metrics,
        fit=fit_of(Scored.of(scorer, rows, scorer, logits), scorer.label, summary),
        explained=explained,
        rules=model["rules"],
        curves=_curve_charts(list(model["curves"].values())[:CURVES]),
        slices={title: table for title, table in slices.items() if len(table) > 1 or title in by},
        sliced=SLICED[kind],
        drift=drift(scorer, rows.sample),
        columns=treatments(scorer, model["sparsity"]),
        versions=versions and _versions(versions),
    )
    with publishing(out) as draft:
        draft.write_text(page, "utf-8")
    return result


def _with_intervals(metrics: Metrics, names: Sequence[str], measure: Measure, groups: np.ndarray) -> dict[str, Any]:
    """By the delete-a-group jackknife (Kott 2001), which serves any metric. A user's rows are in one group."""
    without = [measure(np.flatnonzero(groups != k)) for k in met] if len(met := np.unique(groups)) > 1 else []
    found = {}
    for name in (name for name in names if metrics.get(name) is not None):
        values, value = [each.get(name) for each in without], metrics[name]
        reach = STUDENTS_T * np.std(np.array(values, float)) * (len(values) - 1) ** 0.5 if values else np.nan
        low, high = value - float(reach), value + float(reach)
        low, high = max(low, -np.inf if name == "r2" else 0.0), min(high, np.inf if name in UNBOUNDED else 1.0)
        found[name] = {"value": value} | ({"low": low, "high": high} if reach == reach else {"low": None, "high": None})
    return found


def _asked_slices(slicer: Evaluation, rows: Rows, measure: Measure) -> Table:
    slices = Slices(slicer)
    for block in rows.blocks:
        slices.add(block)
    return [(name or "empty", measure(each)) for name, each in slices.rows().items()]


def _time_slices(clock: Clock, rows: Rows, measure: Measure) -> Table:
    """By day or, in a long log, by runs of as many days each."""
    days, codes = np.unique(clock.days(rows.column(clock.times)), return_inverse=True)
    runs = np.array_split(np.arange(len(days)), min(len(days), TIME_SLICES))
    names = (" to ".join(dict.fromkeys(map(day_name, days[run[[0, -1]]]))) for run in runs)
    return [(name, measure(np.flatnonzero(np.isin(codes, run)))) for name, run in zip(names, runs, strict=True)]


def _main_slices(scorer: Scorer, columns: list[str], rows: Rows, measure: Measure) -> dict[str, Table]:
    """For the first few columns that can be sliced: a number's fifths, or a category's commonest values."""
    tables: dict[str, Table] = {}
    sliceable = [
        f
        for f in scorer.encoder.features.values()
        if isinstance(f, Category | Numeric) and not (f.only_remembered or f.parts)
    ]
    for column in columns:
        if len(tables) == SLICED_COLUMNS or not (
            feature := next((f for f in sliceable if columns_of(f) == [column]), None)
        ):
            continue
        keys = [feature.keys(block, 5) for block in rows.blocks]
        starts, counted = np.cumsum([0, *map(len, keys)]), count_keys(keys)
        flat = np.concatenate([each.flat for each in keys])
        owners = np.concatenate([each.owners + start for each, start in zip(keys, starts, strict=False)])
        shown = np.argsort(counted.keys) if isinstance(feature, Numeric) else np.argsort(-counted.counts)[:SLICES]
        if counted.counts[shown].sum() * 4 >= len(rows):  # a few of many ids say nothing of the rest
            tables[subject(feature)] = [
                (
                    value_text(feature, counted.spellings[0][k].as_py()),
                    measure(np.unique(owners[flat == counted.keys[k]])),
                )
                for k in shown
            ]
    return tables


def _curve_charts(curves: list[dict[str, Any]]) -> list[Chart]:
    """All on one scale. Points are evenly spaced, so each stretch has about as many values."""
    span, charts = [limit(curve["effects"]) for curve in curves for limit in (np.min, np.max)], []
    for curve in curves:
        effects, labels = np.array(curve["effects"]).reshape(len(curve["labels"]), -1), curve["labels"]
        names, outputs = curve.get("classes", [""]), np.sort(np.argsort(-np.ptp(effects, axis=0))[:6])
        series = [Series(range(len(labels)), effects[:, k], str(names[k])) for k in outputs]
        count = min(len(labels), 7, max(2, 34 // (max(map(len, labels)) + 2)))
        marks = [(k, labels[k]) for k in np.linspace(0, len(labels) - 1, count).round().astype(int)]
        charts.append(Chart(curve["of"], "", "Effect", series, marks, y_span=span))
    return charts


def _versions(listing: dict[str, Any]) -> dict[str, Any]:
    records = timeline(listing)
    shown = [(k, each) for k, each in enumerate(records) if each["version"]]
    marks = [(k, str(each["version"])) for k, each in shown][:: len(shown) // 10 + 1]
    charts = [
        Chart(f"{title} on each version's newest rows", "Version", title, [Series(*zip(*points, strict=True))], marks)
        for key, title in (("loss", "Loss"), ("auc", "AUC"))
        if len(points := [(k, each[key]) for k, each in shown if each[key] is not None]) > 1
    ]
    return {"live": listing["live"], "records": records, "charts": charts}
