"""The census examples reach their figures, on all the rows."""

from tables import ROOT

ADULT = ROOT / "examples/adult"


def test_the_classic_census_model(run):
    test = run("train", "--spec", ADULT / "classic.toml", "--out", "model", "--json").json["test"]
    assert (test["rows"], round(test["label_mean"], 6)) == (16_281, 0.236226)
    assert test["auc"] >= 0.908
    assert test["accuracy"] >= 0.855


def test_the_census_with_no_settings(run):
    result = run("train", "--spec", ADULT / "spec.toml", "--out", "model", "--json").json
    assert (result["rows"], result["warnings"], result["test"]["warnings"]) == (32_561, [], [])
    assert result["test"]["auc"] >= 0.927
    assert run("predict", "model", ADULT / "adult.test.gz", "--out", "out.csv", "--json").json["rows"] == 16_281
