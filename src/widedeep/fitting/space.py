"""What `tune` may change, as parameters around a complete spec. Each parameter is named by the option that it sets."""

from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any

from widedeep.spec import Spec, build_spec
from widedeep.spec.optimizers import LAYER_RATES, TABLE_RATES

RATES = {"wide": TABLE_RATES, "embeddings": TABLE_RATES, "deep": LAYER_RATES}
FACTORS = {"rate": 5.0, "l1": 10.0, "l2": 10.0, "gates_l1": 10.0}
"""How many times larger or smaller each kind of number may be."""
DROPOUT = "deep.dropout"


class Space:
    """`choices` change the compiled step, and `dials` don't. A dial is a factor, except for dropout."""

    def __init__(self, spec: Spec, held: Collection[str], has_embeddings: bool) -> None:
        """The options that are `held`, and all within them, stay as they are."""
        self._spec, batch, layers = spec, spec.training.batch_size or 1, spec.deep.layers or ()
        dimension = spec.embeddings.dimension or 1
        choices: dict[str, list[Any]] = {
            "deep.layers": [_text(n * k for n in layers) for k in (1, 0.5, 2)] + [_text([*layers[:1], *layers])],
            "training.batch_size": [batch, batch * 2, max(1, batch // 2), batch * 8],
            "embeddings.dimension": [dimension, dimension * 2, max(1, dimension // 2)],
            "deep.batch_norm": [False, True],
            "deep.optimizer.name": ["adamw", "adagrad", "adam", "ftrl", "sgd"],
            "wide.optimizer.name": ["ftrl", "adagrad", "adam", "sgd"],
            "embeddings.optimizer.name": ["adagrad", "adam", "ftrl", "sgd"],
        }
        if any(getattr(feature, "dimension", None) for feature in spec.features.values()):
            del choices["embeddings.dimension"]  # tables of two widths could become one, and their ids change
        dials = [f"{group}.optimizer.rate" for group in RATES] + ["wide.optimizer.l1", "deep.l2", DROPOUT]
        dials += ["deep.gates_l1"] * spec.deep.gates + ["fusion.l2"] * bool(spec.fusion.l2)
        unused = {"wide": not spec.wide.enabled, "deep": not spec.deep.enabled, "embeddings": not has_embeddings}
        fixed = [*held, *(group for group, is_unused in unused.items() if is_unused)]
        fixed += [] if layers else [DROPOUT, "deep.batch_norm"]
        # A rate or an L1 means nothing under another optimizer.
        fixed += [f"{key.rpartition('.')[0]}.name" for key in held if ".optimizer." in key]

        def is_free(key: str) -> bool:
            return not any(f"{key}.".startswith(f"{each}.") for each in fixed)

        self.start: dict[str, Any] = {key: self._value(key) for key in choices if is_free(key)}
        self.choices = {key: list(dict.fromkeys([self.start[key], *choices[key]])) for key in self.start}
        self.dials = {key: _range(key, spec.deep.dropout) for key in dials if is_free(key)}
        self.start |= {key: spec.deep.dropout if key == DROPOUT else 1.0 for key in self.dials}

    def spec(self, parameters: Mapping[str, Any]) -> Spec:
        settings = {key: parameters[key] for key in self.choices}
        for group, rates in RATES.items():
            own = getattr(self._spec, group).optimizer
            name = settings.pop(f"{group}.optimizer.name", own.name)
            settings[f"{group}.optimizer"] = own if name == own.name else {"name": name, "rate": rates[name]}
        if "deep.layers" in settings:
            settings["deep.layers"] = [int(units) for units in settings["deep.layers"].split("-") if units]
        spec = build_spec(self._spec, settings)
        turned = {key: parameters[key] for key in self.dials if parameters[key] != self.start[key]}
        numbers = {key: by if key == DROPOUT else (_option(spec, key) or 0) * by for key, by in turned.items()}
        return build_spec(spec, {key: float(f"{number:.2g}") for key, number in numbers.items() if number})

    def changes(self, spec: Spec) -> dict[str, Any]:
        """The options in which a trial's spec differs."""
        values = {key: _option(spec, key) for key in self.start}
        return {key: value for key, value in values.items() if value not in (None, _option(self._spec, key))}

    def _value(self, key: str) -> Any:
        return _text(value) if isinstance(value := _option(self._spec, key), tuple) else value


def _option(spec: Any, key: str) -> Any:
    return reduce(lambda options, name: getattr(options, name, None), key.split("."), spec)


def _text(layers: Any) -> str:
    return "-".join(str(max(1, int(units))) for units in layers)


def _range(key: str, dropout: float) -> tuple[float, float]:
    if key == DROPOUT:
        return 0.0, max(0.5, dropout)
    return 1 / (factor := FACTORS[key.rpartition(".")[2]]), factor
