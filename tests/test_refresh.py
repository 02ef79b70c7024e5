"""The gate, the registry, and comparisons."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import logs
import numpy as np
import pandas as pd
import pytest
from days import SPEC, TIMED, day, week
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss, roc_auc_score
from tables import scores, slow

import widedeep
from widedeep import InputError, RefusedError
from widedeep.insight.comparing import Scored, paired


def refresh(registry, rows, **options):
    return widedeep.refresh(registry, rows, verbose=False, **options)


@pytest.fixture(scope="module", params=[SPEC, TIMED], ids=["flat", "timed"])
def first(request, tmp_path_factory):
    refresh(folder := tmp_path_factory.mktemp("first") / "registry", week(), spec=request.param)
    return folder


@pytest.fixture
def registry(first, tmp_path):
    return shutil.copytree(first, tmp_path / "registry")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_healthy_days_go_live_with_all_their_rows_learned(registry):
    for number in range(5, 9):
        result = refresh(registry, day(number))
        assert (result["status"], result["version"], result["verdict"]["rows"]) == ("live", number - 3, 400)
    model = widedeep.load(registry)
    assert sum(model.wide_weights("site")["rows"].to_pylist()) == 16_000
    assert model.history({"ad": [50], "site": ["a"], "price": [1], "day": [9]})["ad_tally/events"][0].as_py() == sum(
        (day(number).ad == 50).sum() for number in range(1, 9)
    )
    assert refresh(registry, day(7))["status"] == "unchanged"


CORRUPTIONS = {
    "flipped": ("labels", lambda rows: rows.assign(click=1 - rows.click)),
    "shuffled": ("labels", lambda rows: rows.assign(click=np.random.default_rng(0).permutation(rows.click))),
    "all negative": ("labels", lambda rows: rows.assign(click=0)),
    "newest flipped": ("labels", lambda rows: rows.assign(click=rows.click ^ (rows.index >= 1600))),
    "empty number": ("inputs", lambda rows: rows.assign(price=None)),
    "zeroed number": ("inputs", lambda rows: rows.assign(price=0)),
    "empty category": ("inputs", lambda rows: rows.assign(site="")),
    "renamed ids": ("inputs", lambda rows: rows.assign(ad=rows.ad.astype(str) + "x")),
    "thousandfold": ("inputs", lambda rows: rows.assign(price=rows.price * 1000)),
    "a thousandth": ("inputs", lambda rows: rows.assign(price=rows.price / 1000)),
    "too few": ("rows", lambda rows: rows[:300]),
}


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_a_corrupt_day_is_refused_and_leaves_no_trace(registry, name):
    (check, corrupt), before = CORRUPTIONS[name], contents(registry / "versions")
    with pytest.raises(RefusedError) as refusal:
        refresh(registry, corrupt(day(5)))
    assert check in {each["check"] for each in refusal.value.result["verdict"]["checks"] if each["outcome"] == "failed"}
    listing = widedeep.versions(registry)
    assert (listing["live"], len(listing["refusals"])) == (1, 1) and contents(registry / "versions") == before


@pytest.mark.parametrize("settings", [{"wide.optimizer.rate": 30}, {"deep.optimizer": {"name": "sgd", "rate": 1e4}}])
def test_a_badly_trained_candidate_is_refused_and_its_day_can_be_learned_again(registry, settings):
    with pytest.raises(RefusedError, match=r"worse by more than|diverged"):
        refresh(registry, day(5), settings=settings)
    assert refresh(registry, day(5))["rows"] == 2000


@pytest.mark.parametrize("name", ["shuffled", "empty number"])
def test_healthy_days_do_not_hide_a_corrupt_one(registry, tmp_path, name):
    for number in range(5, 12):
        (CORRUPTIONS[name][1](day(5)) if number == 5 else day(number)).to_csv(
            tmp_path / f"{number:02}.csv", index=False
        )
    with pytest.raises(RefusedError, match="In file 1 of DATA"):
        refresh(registry, tmp_path / "*.csv")


def test_a_leap_in_time_and_an_empty_file_are_refused_and_repeated_rows_are_pointed_out(tmp_path):
    refresh(tmp_path / "timed", week(), spec=TIMED)
    for wrong in day(5).assign(day=94), day(5).assign(day=[5] * 1999 + [150]):
        with pytest.raises(RefusedError, match="no rows between day"):
            refresh(tmp_path / "timed", wrong)
    with pytest.raises(InputError, match="no rows"):
        refresh(tmp_path / "timed", day(5)[:0])
    refresh(tmp_path / "flat", day(1), spec=SPEC)
    assert (
        "50% of the new rows equal"
        in refresh(tmp_path / "flat", pd.concat([day(1), day(2)]), force=True)["warnings"][0]
    )


def test_corrupt_feedback_is_refused(tmp_path):
    spec = TIMED | {"features": TIMED["features"] | {"watching": {"kind": "tally", "of": ["ad"], "actions": ["watch"]}}}
    refresh(tmp_path, week().assign(watch=lambda rows: rows.click * 30), spec=spec)
    with pytest.raises(RefusedError, match="'watch' has values about 1e"):
        refresh(tmp_path, day(5).assign(watch=lambda rows: rows.click * 30_000))


def test_days_with_few_positives_pass_and_stay_calibrated(tmp_path):
    def rare(number, rows):
        return day(number, rows).assign(click=lambda each: each.click * (np.arange(rows) % 60 == 0))

    refresh(tmp_path, pd.concat(rare(number, 8000) for number in range(1, 5)), spec=TIMED)
    for number in range(5, 9):
        rows = rare(number, 1000)
        refresh(tmp_path, rows.assign(click=rows.click * (rows.index < 800 + 200 * (number % 2))))
        assert widedeep.load(tmp_path).evaluate(rare(number + 1, 60_000))["calibration"] == pytest.approx(1, abs=0.25)


def test_force_is_recorded_and_can_be_rolled_back(registry, run):
    day(5).assign(price=None).to_csv("bad.csv", index=False)
    before = scores(widedeep.load(registry), day(6))
    assert "'price' is missing" in run("refresh", registry, "bad.csv", status=3).stdout
    assert run("refresh", registry, "bad.csv", "--force", "--json").json["forced"]
    assert [line.split()[-1] for line in run("versions", registry).stdout.splitlines()[1:]].count("forced") == 1
    assert run("rollback", registry, "--json").json == {"version": 1}
    assert_array_equal(scores(widedeep.load(registry), day(6)), before)
    assert refresh(registry, day(5)).items() >= {"version": 3}.items()
    assert [each["parent"] for each in widedeep.versions(registry)["versions"]] == [None, 1, 1]
    run("rollback", registry, "9", status=2)
    run("train", "bad.csv", "--label", "click", "--out", registry / "versions/1", status=2)


def test_strict_refuses_what_is_in_doubt(registry):
    settings = {"gate.auc_margin": 5e-4, "gate.loss_margin": 1}
    with pytest.raises(RefusedError, match="too few rows to show"):
        refresh(registry, day(4, 500).assign(day=5), settings=settings | {"gate.strict": True})
    assert refresh(registry, day(4, 500).assign(day=5), settings=settings)["verdict"]["outcome"] == "inconclusive"


def test_given_rows_judge_and_are_not_learned(registry):
    assert refresh(registry, day(5), valid=day(6))["verdict"]["rows"] == 2000
    with pytest.raises(InputError, match="have been trained on"):
        refresh(registry, day(7), valid=day(7))
    assert refresh(registry, day(6))["rows"] == 2000


def test_from_scratch_refits_through_the_gate(registry):
    everything = [week(), day(5)]
    for number, rows in enumerate([*everything, day(5)]):
        rows.to_csv(registry.parent / f"{number}.csv", index=False)
    result = refresh(registry, registry.parent / "*.csv", from_scratch=True)
    assert result["verdict"]["rows"] == 400 and "loss" in result["verdict"]["comparison"]
    old, new = (widedeep.load(registry / "versions" / number) for number in "12")
    assert not np.array_equal(*(each.scorer.encoder.features["price"].state["scaling"] for each in (old, new)))
    assert sum(new.wide_weights("site")["rows"].to_pylist()) == 10_000
    assert new.history(day(6)[:1].assign(ad=50))["ad_tally/events"][0] == (pd.concat(everything).ad == 50).sum()
    assert refresh(registry, day(5))["status"] == "unchanged"


@pytest.mark.parametrize(
    "settings", [{}, *slow({"negatives.sampled": 2}, {"label": "seconds"}, {"label": "clicked + bought"})]
)
def test_a_recommender_is_refreshed_and_updated(tmp_path, settings):
    tables = logs.shop(20_000)
    sides = {"items": tables["items"]}
    spec = {"label": "clicked", "log": logs.ROLES | {"context": "page"}, "tables": {"items": {"key": "item"}}}
    spec |= {"events": {"wishes": {"rename": {"at": "time"}}}, "split": {"test_days": 1}}
    refresh(
        tmp_path,
        tables["log"],
        spec=spec,
        tables=sides,
        events={"wishes": tables["wishes"]},
        settings=logs.QUICK | settings,
    )
    result = refresh(tmp_path, pd.concat([tables["log"], tables["today"]]))
    assert result["rows"] == len(tables["today"]) + (tables["log"].time >= "2024-03-09").sum()  # the test day too
    assert widedeep.update(tmp_path, tables["today"])["version"] == 2
    assert widedeep.update(tmp_path, tables=sides)["version"] == 3
    with pytest.raises(RefusedError, match="'price'"):
        tomorrow = tables["today"].assign(time=lambda rows: rows.time + pd.Timedelta(days=1))
        refresh(tmp_path, tomorrow, tables={"items": tables["items"].assign(price=lambda items: items.price * 1000)})


def test_the_first_days_command_may_be_repeated(run):
    options = ["--label", "click", "--drop", "day", "--categorical", "ad", "--set", "columns.price.scale=log"]
    for number in 1, 2:
        day(number).to_csv("today.csv", index=False)
        result = run("refresh", "registry", "today.csv", *options, "--json").json
    assert result["version"] == 2 and not (result["warm_start"]["reset"] or result["warm_start"]["removed"])


def test_old_versions_go(registry):
    for number in 5, 6, 7:
        refresh(registry, day(number), keep=2)
    assert sorted(each.name for each in (registry / "versions").iterdir()) == ["3", "4"]


def test_two_refreshes_at_once_take_turns(registry):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda number: refresh(registry, day(number)), [5, 5, 6]))
    assert sorted(result["status"] for result in results) == ["live", "live", "unchanged"]
    assert sum(widedeep.load(registry).wide_weights("site")["rows"].to_pylist()) == 12_000


def test_a_full_disk_at_any_write_leaves_a_whole_version(registry, monkeypatch):
    """Each sync and rename of an update fails in turn."""
    for failing in range(100):
        calls = iter(range(1000))

        def fail_once(real, calls=calls, failing=failing):
            def call(*arguments):
                if next(calls) == failing:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return real(*arguments)

            return call

        with monkeypatch.context() as patch:
            for owner, name in (os, "fsync"), (Path, "rename"), (Path, "replace"):
                patch.setattr(owner, name, fail_once(getattr(owner, name)))
            try:
                widedeep.update(registry, day(5 + failing, 50))
            except OSError as error:
                assert error.errno == errno.ENOSPC
        listing = widedeep.versions(registry)
        assert {each.name for each in (registry / "versions").iterdir()} == {
            str(v["version"]) for v in listing["versions"]
        }
        assert widedeep.load(registry).summary.rows
        if next(calls) <= failing:
            break
    assert 10 < failing < 99


def test_a_damaged_version_is_refused(registry):
    refresh(registry, day(5))
    weights = registry / "versions/1/weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    with pytest.raises(InputError, match="damaged"):
        widedeep.rollback(registry)
    assert widedeep.versions(registry)["live"] == 2


def test_only_an_empty_folder_becomes_a_registry(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="isn't a registry"):
        refresh(tmp_path, week(), spec=SPEC)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_compare(registry, run):
    refresh(registry, day(5))
    day(6).to_csv("rows.csv", index=False)
    result = run("compare", registry / "versions/1", registry, "rows.csv", "--json").json
    for name, path in ("first", registry / "versions/1"), ("second", registry):
        predicted = scores(widedeep.load(path), day(6))
        assert result["auc"][name] == pytest.approx(roc_auc_score(day(6).click, predicted))
        assert result["loss"][name] == pytest.approx(log_loss(day(6).click, predicted))
    assert "difference" in run("compare", registry, registry, "rows.csv").stdout


def test_intervals_match_the_spread_between_samples():
    """Each user's rows are repeated, so rows that counted as independent would give intervals half as wide."""
    random, results = np.random.default_rng(0), []
    for _ in range(300):
        truth = random.normal(size=(600, 1))
        labels, users = (random.logistic(size=600) < truth[:, 0]).astype(int).repeat(4), np.arange(2400) // 24
        models = [(truth + random.normal(0, noise, truth.shape)).repeat(4, axis=0) for noise in (0.3, 0.6)]
        results.append(paired(*(Scored("binary", logits, labels, np.ones(2400), users) for logits in models)))
    for name in "loss", "auc", "gauc":
        spread = np.std([result[name]["difference"] for result in results])
        assert np.mean([r[name]["high"] - r[name]["low"] for r in results]) == pytest.approx(
            2 * 2.576 * spread, rel=0.15
        )
