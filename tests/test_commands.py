"""The commands, end to end."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tables import ROOT, scores

import widedeep

TRAIN = ["train", "--label", "bought", "--set", "training.epochs=3", "--set", "deep.layers=[16]"]


def test_train_evaluate_predict(run, rows, model):
    rows[:1000].to_csv("a.csv", index=False)
    rows[1000:].to_csv("b.csv", index=False)
    trained = run(*TRAIN, "a.csv", "b.csv", "--test", "b.csv", "--out", "model", "--json")
    assert "Training, epoch 3: loss" in trained.stderr
    assert "Warning: 100% of these rows were in the training data" in trained.stderr
    assert trained.json["valid"]["auc"] > 0.7
    assert run("evaluate", "model", "b.csv", "--json").json == trained.json["test"]
    assert "auc_precision_recall" in run("evaluate", "model", "b.csv").stdout
    assert "a.csv" not in Path("model/model.json").read_text()

    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet, "jsonl": lambda path: pd.read_json(path, lines=True)}
    for form, read in (readers | {"csv.gz": pd.read_csv}).items():
        assert (
            run("predict", "model", "?.csv", "--keep", "city,age", "--out", f"out.{form}", "--json").json["rows"]
            == 1500
        )
        result = read(f"out.{form}")
        assert list(result) == ["city", "age", "prediction", "score"]
        assert result.city.tolist() == rows.city.tolist()
        assert_allclose(result.score, scores(model, rows), atol=1e-5)


def test_training_again_starts_afresh(run, rows):
    rows.to_csv("rows.csv", index=False)
    assert (
        run(*TRAIN, "rows.csv", "--out", "model", "--json").json
        == run(*TRAIN, "rows.csv", "--out", "model", "--json").json
    )


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (None, ["nowhere.csv"], "No such file: nowhere.csv"),
        (None, ["--label", "bougth"], "Did you mean 'bought'?"),
        (None, ["--drop", "town"], "no column 'town'"),
        (None, ["--set", "training.epoch=1"], "unknown key 'training.epoch'"),
        (None, ["--spec", "nowhere.toml"], "Can't read the spec"),
        (None, ["--positive", "maybe"], "'maybe' isn't in 'bought'"),
        (None, ["--task", "regression"], "line 2, column 'bought'"),
        (None, ["--set", "features.bought.kind=category"], "is the label"),
        (lambda rows: rows.assign(bought="no"), [], "only one class, 'no'"),
        (lambda rows: rows[:0], [], "no rows"),
        (lambda rows: rows.assign(bought=rows.bought.mask(rows.index == 8)), [], "line 10, column 'bought': an empty"),
        (
            lambda rows: rows.assign(age=rows.age.astype(str).mask(rows.index == 8, "ten")),
            [],
            "line 10, column 'age': 'ten'",
        ),
        (lambda rows: rows.assign(bought=rows.bought.mask(rows.index == 8, "NA")), [], "'NA' is no label"),
        (lambda rows: rows.assign(w=-1), ["--set", "weight=w"], "'-1' is no weight"),
        (lambda rows: rows.replace("yes", "sure"), ["--test", "clean.csv"], "'yes' isn't one of the classes"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(run, rows, change, arguments, message):
    rows.to_csv("clean.csv", index=False)
    (change(rows) if change else rows).to_csv("rows.csv", index=False)
    assert message in run(*TRAIN, "rows.csv", *arguments, "--out", "new/model", status=2).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["clean.csv", "rows.csv"]


def test_a_diverging_run_exits_1(run, rows):
    rows.to_csv("rows.csv", index=False)
    result = run(*TRAIN, "rows.csv", "--set", "deep.optimizer.rate=1e6", "--out", "model", "--json", status=1)
    assert "diverged" in result.json["error"]
    assert not Path("model").exists()


def test_predict_loses_nothing(run, rows, model):
    model.save("model")
    rows.assign(score=1).to_csv("rows.csv", index=False)
    rows.assign(age=rows.age.astype(str).mask(rows.index == 1400, "old")).to_csv("bad.csv", index=False)
    Path("out.csv").write_text("earlier")
    assert "among the input" in run("predict", "model", "rows.csv", "--out", "rows.csv", status=2).stderr
    assert "part of a model" in run("predict", "model", "rows.csv", "--out", "model/values.parquet", status=2).stderr
    assert "'score'" in run("predict", "model", "rows.csv", "--keep", "score", "--out", "out.csv", status=2).stderr
    assert "line 1402" in run("predict", "model", "rows.csv", "bad.csv", "--out", "out.csv", status=2).stderr
    assert Path("out.csv").read_text() == "earlier"
    assert "may hold your edits" in run("init", "rows.csv", "--label", "bought", "--out", "out.csv", status=2).stderr


def test_users_text_stays_text(run, rows, model):
    model.save("model")
    notes = ["=1+1", "@SUM(A1)", "+cmd", "-2+3", "-2.5", "plain"]
    rows[:6].assign(**{"=note": notes}).to_csv("rows.csv", index=False)
    run("predict", "model", "rows.csv", "--keep", "=note", "--out", "out.csv")
    assert pd.read_csv("out.csv")["'=note"].tolist() == ["'=1+1", "'@SUM(A1)", "'+cmd", "'-2+3", "-2.5", "plain"]

    rows.rename(columns={"city": "[red]\x1b[2Jcity"}).to_csv("rows.csv", index=False)
    assert r"[red]\x1b[2Jcity" in run("init", "rows.csv", "--label", "bought", "--out", "spec.toml").stderr


def test_help_imports_nothing_heavy():
    code = "import sys, widedeep.cli; print(sys.modules.keys() & {'jax', 'numpy', 'pyarrow', 'sklearn', 'pydantic'})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.slow
def test_the_click_log_example(run):
    subprocess.run([sys.executable, ROOT / "examples/click_log/generate.py", "log.csv", "--rows", "30000"], check=True)
    spec = ["--spec", ROOT / "examples/click_log/spec.toml", "--set", "training.validation=0.2"]
    assert run("train", "log.csv", *spec, "--out", "model", "--json").json["valid"]["auc"] > 0.58


def test_the_version_is_the_changelogs(run):
    assert run("--version").stdout == f"widedeep {widedeep.__version__}\n"
    assert f"## {widedeep.__version__}" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.slow
def test_a_second_command_reuses_what_the_first_compiled_and_survives_its_damage(model, rows, tmp_path):
    model.save(tmp_path / "model")
    rows[:9].assign(at=pd.Timestamp("2024-03-25 14:30:00.123456789")).to_parquet(tmp_path / "rows.parquet")

    def predict():
        command = "-X importtime -m widedeep predict model rows.parquet --keep at --out scores.jsonl"
        variables = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
        variables["WIDEDEEP_CACHE"] = str(tmp_path / "cache")
        notices = subprocess.run(
            [sys.executable, *command.split()], cwd=tmp_path, env=variables, check=True, capture_output=True, text=True
        ).stderr
        assert "pandas." not in notices and all(line.startswith("import time") for line in notices.splitlines())
        return (tmp_path / "scores.jsonl").read_text()

    first = predict()
    assert '"at": "2024-03-25 14:30:00.123456789"' in first  # which Arrow would want pandas for
    (entry,), (used,) = (list(tmp_path.glob(f"cache/compiled-*/*-{kind}")) for kind in ("cache", "atime"))
    before = used.read_bytes()
    assert predict() == first and used.read_bytes() != before
    entry.write_bytes(entry.read_bytes()[:100])
    used.unlink()
    assert predict() == first and entry.stat().st_size > 100


def test_explaining_no_rows_leaves_the_old_file(model, rows, run):
    model.save("model")
    rows[:0].to_csv("none.csv", index=False)
    Path("out.csv").write_text("mine")
    assert "no rows" in run("explain", "model", "none.csv", "--out", "out.csv", status=2).stderr
    assert Path("out.csv").read_text() == "mine"


def test_mistakes_are_refused_and_leave_nothing(model, rows, run):
    model.save("model")
    rows[:50].to_csv("rows.csv", index=False)
    for command, message in {
        "predict model rows.csv --out scores.parquet.gz": "ends in .csv",
        "predict model rows.csv": "--out",
        "evaluate model rows.csv --by city --by age": "one column",
        "refresh mistyped rows.csv": "has no model yet",
        "refresh registry rows.csv --label absent": "no column 'absent'",
    }.items():
        assert message in run(*command.split(), "--json", status=2).json["error"]
    assert sorted(path.name for path in Path().iterdir()) == ["model", "rows.csv"]


def test_a_private_file_or_model_stays_private_when_it_is_replaced(model, rows, run):
    for write, path, mode in (
        (model.save, Path("model"), 0o700),
        (partial(model.predict_to, rows), Path("a.csv"), 0o600),
    ):
        write(path)
        path.chmod(mode)
        write(path)
        assert path.stat().st_mode & 0o777 == mode
