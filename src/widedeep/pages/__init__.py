"""HTML, from the templates in this folder. All that is put into one is escaped."""

from functools import cache
from typing import Any

from widedeep.errors import printable

METRICS = {
    "auc": "AUC", "gauc": "AUC within users", "log_loss": "Log loss", "accuracy": "Accuracy", "macro_f1": "Macro F1",
    "calibration": "Mean score over rate", "rmse": "RMSE", "mae": "Mean absolute error", "r2": "R²",
    "auc_precision_recall": "Precision-recall AUC", "label_mean": "Mean label", "prediction_mean": "Mean score",
    "ndcg_at_10": "NDCG@10", "recall_at_10": "Recall@10", "hit_rate_at_10": "Hit rate@10", "rows": "Rows",
}  # fmt: skip


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def number(value: float | None, digits: int = 4, sign: str = "") -> str:
    if value is None or value != value:
        return "\N{EN DASH}"
    is_whole = isinstance(value, int) or 10 ** (digits - 1) <= abs(value) < 1e15
    return f"{value:{sign},.0f}" if is_whole else f"{value:{sign}#.{digits}g}"


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": number,
        "percent": "{:.1%}".format,
        "metric": lambda name: METRICS.get(name, name),
    }
    return environment
