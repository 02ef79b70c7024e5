from pathlib import Path

import pytest
from tables import shoppers

import widedeep
from widedeep.features.encoder import Encoder
from widedeep.fitting import tuning
from widedeep.training.step import train_steps

CHOICES = {"deep.layers": [16], "training.batch_size": 64, "embeddings.dimension": 4, "deep.batch_norm": False}
CHOICES |= {"deep.optimizer.name": "adamw", "wide.optimizer.name": "ftrl", "embeddings.optimizer.name": "adagrad"}
SHORT = {"training.epochs": 6}


@pytest.mark.slow
def test_the_first_trial_is_the_defaults_and_the_best_trains_again(run):
    shoppers(1500).to_csv("rows.csv", index=False)
    Path("test.csv").write_text("It would be an error to read this.")
    options = "rows.csv", "--label", "bought", "--set", "training.epochs=6"
    result = run("tune", *options, "--test", "test.csv", "--trials", 8, "--out", "tuned.toml", "--json").json
    assert result["trials"][0]["changes"] == {} and all(each["changes"] for each in result["trials"][1:])
    assert result["default_loss"] == run("train", *options, "--out", "model", "--json").json["valid"]["average_loss"]
    shoppers(100, seed=1).to_csv("test.csv", index=False)
    trained = run("train", "--spec", "tuned.toml", "--out", "model", "--json").json
    assert (
        trained["valid"]["average_loss"] == pytest.approx(result["loss"], rel=1e-4) and trained["test"]["rows"] == 100
    )
    assert result["loss"] < result["default_loss"]
    assert "may hold your edits" in run("tune", *options, "--out", "tuned.toml", status=2).stderr


def test_rows_are_encoded_once_and_dials_compile_nothing(rows, monkeypatch):
    calls, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda *arguments: calls.append(1) or encode(*arguments))
    widedeep.tune(rows, "bought", trials=1, settings=SHORT | CHOICES, verbose=False)
    compiled, once = train_steps._cache_size(), len(calls)
    result = widedeep.tune(rows, "bought", trials=12, settings=SHORT | CHOICES, verbose=False)
    assert (train_steps._cache_size(), len(calls)) == (compiled, 2 * once)
    assert {"complete", "pruned"} == {each["state"] for each in result.trials}
    assert not any(each["changes"].keys() & CHOICES.keys() for each in result.trials)


def test_it_goes_on_after_an_interrupt_but_not_on_other_data(rows, tmp_path, monkeypatch):
    options = {"label": "bought", "trials": 5, "settings": SHORT | CHOICES, "verbose": False}
    unbroken, loss, numbers = widedeep.tune(rows, **options), tuning.Tuner._loss, []

    def interrupted(self, spec, trial):
        numbers.append(trial.number)
        if len(numbers) == 3:
            raise KeyboardInterrupt
        return loss(self, spec, trial)

    monkeypatch.setattr(tuning.Tuner, "_loss", interrupted)
    with pytest.raises(KeyboardInterrupt):
        widedeep.tune(rows, out=tmp_path / "spec.toml", **options)
    assert widedeep.tune(rows, out=tmp_path / "spec.toml", **options).trials == unbroken.trials
    assert len(numbers) == 6
    (tmp_path / "spec.toml").unlink()
    assert widedeep.tune(shoppers(1500, seed=1), out=tmp_path / "spec.toml", **options).trials != unbroken.trials


def test_a_budget_of_time_still_runs_the_defaults(rows):
    assert len(widedeep.tune(rows, "bought", seconds=1e-6, settings=SHORT | CHOICES, verbose=False).trials) == 1


def test_a_damaged_file_of_trials_is_named(rows, tmp_path):
    (tmp_path / "spec.toml.trials").write_text("junk\n")
    with pytest.raises(widedeep.InputError, match=r"spec\.toml\.trials is damaged"):
        widedeep.tune(rows, "bought", trials=1, out=tmp_path / "spec.toml", verbose=False)
    assert (tmp_path / "spec.toml.trials").read_text() == "junk\n"
