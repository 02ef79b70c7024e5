"""Write `spec.md` and `commands.md` from the options' own declarations. Run it with `make reference`."""

import inspect
import json
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer

import widedeep
from widedeep import spec
from widedeep.cli import app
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
COMMANDS = """# Command reference

<!-- Written by `make reference` from src/widedeep/cli and src/widedeep/api.py. -->

Every command also takes `--json`, to print one JSON object on stdout, and `--help`.
[Results and exit statuses](usage.md) are described apart, and the [Python calls](#python) are at the end.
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


def spec_page():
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


def command_section(name, command):
    usage, rows = [f"widedeep {name}"], []
    for each in command.params:
        if each.param_type_name == "argument":
            shown = each.name.upper() + "..." * (each.nargs == -1)
            usage.append(shown if each.required else f"[{shown}]")
        else:
            shown = each.opts[0] + ("" if each.is_flag else f" {each.metavar or each.name.upper()}")
            usage += [shown] * each.required
        default = "" if each.default is None or each.default is False or each.required else f"`{each.default}`"
        notes = [
            each.help,
            "May be repeated." * (each.multiple and each.metavar != "COL"),
            f"Or set `{each.envvar}`." * bool(each.envvar),
        ]
        rows += [f"| `{shown}` | {default} | {' '.join(filter(None, notes))} |"] * (each.name != "as_json")
    heading = [f"## {name}", "", f"    {' '.join(usage)}", "", command.help, ""]
    return "\n".join([*heading, "| | Default | Meaning |", "|---|---|---|", *rows, ""])


def call_row(name, function):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"| `{name}{inspect.Signature(bare)}` | {' '.join(inspect.getdoc(function).split())} |"


def commands_page():
    commands = typer.main.get_command(app).commands
    calls = {f"widedeep.{name}": getattr(widedeep, name) for name in widedeep.__all__}
    calls |= {f"model.{name}": each for name, each in vars(widedeep.Model).items() if not name.startswith("_")}
    rows = [call_row(name, each) for name, each in calls.items() if inspect.isfunction(each)]
    sections = [COMMANDS, *(command_section(*each) for each in commands.items())]
    return "\n".join([*sections, "## Python", "", "| Call | Meaning |", "|---|---|", *rows])


def pages():
    return {"spec.md": spec_page() + "\n", "commands.md": commands_page() + "\n"}


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / name).write_text(text)
