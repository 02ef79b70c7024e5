"""Print `spec.md` from the options' own declarations. Run it with `make reference`."""

import inspect
import json
from typing import Literal, get_args, get_origin

from widedeep import spec
from widedeep.spec.base import Options
from widedeep.spec.optimizers import LAYER_RATES, TABLE_RATES

INTRODUCTION = """# The spec

<!-- Written by `make reference` from src/widedeep/spec. -->

A spec is a TOML file, a Python dictionary or a `widedeep.Spec`. Only `label` is required. An option
with no default below is worked out from the data, and `widedeep init` writes down the result.
`--set KEY=VALUE` sets any option by its dotted key; the value is TOML, or else plain text. A part of
a key that has a dot in it goes in double quotes. Unknown keys are refused.

If `[features]` lists any feature, the model has those and no others:

```toml
label = "installed"

[data]
train = "days/*.parquet"

[features]
age = { kind = "number", scale = "log" }
age_band = { kind = "buckets", column = "age", boundaries = [18, 30, 50] }
shown_app = { kind = "category", dimension = 32 }
installed_apps = { kind = "category", separator = "|", dimension = 32 }
installed_x_shown = { kind = "cross", of = ["installed_apps", "shown_app"] }

[wide]
optimizer = { name = "ftrl", rate = 0.05, l1 = 2 }

[deep]
layers = [1024, 512, 256]
optimizer = "adagrad"
```
"""


def table(title, options, skipped=()):
    lines = [f"## {title}", "", inspect.getdoc(options), "", "| Option | Default | Meaning |", "|---|---|---|"]
    for name, field in options.model_fields.items():
        if name in skipped or not field.description:
            continue
        shown = not field.is_required() and not field.default_factory and field.default not in (None, ())
        kinds = [field.annotation, *get_args(field.annotation)]
        choices = [f"`{choice}`" for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
        meaning = " ".join(field.description.split()) + (f" Choices: {', '.join(choices)}." if choices else "")
        default = f"`{json.dumps(field.default)}`" if shown else ""
        lines.append(f"| `{name}` | {default} | {meaning.replace('|', chr(92) + '|')} |")
    return "\n".join(lines) + "\n"


def reference():
    sections = [INTRODUCTION, table("Top level", spec.Spec)]
    for name, field in spec.Spec.model_fields.items():
        if inspect.isclass(field.default_factory) and issubclass(field.default_factory, Options):
            sections.append(table(f"`[{name}]`", field.default_factory))
    sections += [table("`[tables.NAME]`", spec.Table), table("`[events.NAME]`", spec.Events)]
    for kind in get_args(get_args(spec.FeatureOptions)[0]):
        sections.append(table(f'Feature: `kind = "{kind.model_fields["kind"].default}"`', kind))
    for kind in get_args(get_args(spec.Optimizer)[0]):
        names = " or ".join(f'`"{name}"`' for name in get_args(kind.model_fields["name"].annotation))
        sections.append(table(f"Optimizer: {names}", kind, skipped=["rate"]))
    rates = [f"| `{name}` | {TABLE_RATES[name]} | {LAYER_RATES[name]} |" for name in TABLE_RATES]
    heading = "## Learning rates\n\nEvery optimizer has a `rate`. Its default:\n"
    return "\n".join([*sections, heading, "| Optimizer | Wide half and embeddings | Layers |", "|---|---|---|", *rates])


if __name__ == "__main__":
    print(reference())
