"""What a warm start carries over, adds, expires and resets; and the export, which is the same remapping."""

import logs
import numpy as np
import pandas as pd
import pytest
from days import SPEC, TIMED, day, week
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from tables import TINY, scores

import widedeep
from widedeep import InputError
from widedeep.fitting import warm
from widedeep.training.loop import Run


@pytest.fixture(scope="module", params=[SPEC, TIMED], ids=["flat", "timed"])
def parent(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent") / "model"
    widedeep.train(week(), spec=request.param, out=folder, verbose=False)
    return widedeep.load(folder)


def child(parent, rows, **options):
    return widedeep.train(rows, warm_start=parent, verbose=False, **options)


def ads(model):
    return set(map(int, model.wide_weights("ad")["ad"].to_pylist()))


@pytest.mark.parametrize("rows", [None, week()[:0], week()[::-1]], ids=["none", "empty", "known"])
def test_with_no_new_rows_it_is_its_parent(parent, rows):
    same = child(parent, rows)
    assert_array_equal(scores(same, day(5)), scores(parent, day(5)))
    before, after = parent.scorer.trained.optimizer, same.scorer.trained.optimizer
    assert before.keys() == after.keys() and all(np.array_equal(before[name], after[name]) for name in before)


def test_it_learns_new_ids_and_keeps_absent_ones(parent):
    before = scores(parent, day(5))
    model = child(parent, day(14), settings={"training.epochs": 2})
    assert ads(model) == ads(parent) | set(day(14).ad)
    assert model.summary.warm_start["ids_added"] > 50 and model.summary.global_step == parent.summary.global_step + 32
    assert model.evaluate(day(15))["auc"] > parent.evaluate(day(15))["auc"] + 0.02
    old, new = (each.wide_weights("ad").to_pandas().set_index("ad") for each in (parent, model))
    assert_frame_equal(old.loc[["10", "30"]], new.loc[["10", "30"]])
    assert_array_equal(*(each.scorer.encoder.features["price"].state["cuts_8"] for each in (parent, model)))
    assert_array_equal(scores(parent, day(5)), before)


def test_a_slow_id_earns_its_row_and_an_idle_one_loses_it(parent, tmp_path):
    model = parent
    for number in 5, 6, 7:
        assert 999 not in ads(model) and 10 in ads(model)
        rows = pd.concat([day(number), day(number)[:1].assign(ad=999)])
        child(model, rows, settings={"warm_start.expire_after": 2}, out=tmp_path / "model")
        model = widedeep.load(tmp_path / "model")
    assert 999 in ads(model) and 10 not in ads(model) and model.summary.warm_start["ids_expired"] > 0


def test_several_warm_starts_in_a_day_age_ids_by_one_day():
    model = widedeep.train(week(), spec=TIMED | {"warm_start": {"expire_after": 1}}, verbose=False)
    for start in 0, 500, 1000:
        model = child(model, day(5)[start : start + 500])
    assert 10 in ads(model) and 10 not in ads(child(model, day(6)))


def test_the_model_stops_growing(parent, tmp_path):
    model, sizes = child(parent, None, settings={"warm_start.expire_after": 3}), []
    for number in range(5, 17):
        model = child(model, day(number), out=tmp_path / "model")
        sizes.append(
            sum(file.stat().st_size for file in (tmp_path / "model").iterdir())
            - model.scorer.trained.fingerprints.nbytes
        )
    assert sizes[-1] < 1.03 * sizes[-5]


def test_expiry_changes_no_live_keys_history():
    tables = logs.shop(days=14)
    log = tables["log"]
    first = log[log.time < "2024-03-12"]
    spec = {"label": "clicked", "log": logs.ROLES | {"windows": [2]}, "warm_start": {"expire_after": 3}}
    parent = logs.train(first, spec)
    model = child(parent, log[len(first) :])
    parent.update(log[len(first) :])
    rows = tables["today"][tables["today"].user.isin(log[len(first) :].user)]
    names = [name for name in parent.history(rows) if name.startswith(("user_history", "last_seen_item"))]
    assert_frame_equal(model.history(rows)[names], parent.history(rows)[names])
    assert len(model.scorer.encoder.features["user_history"].state["stamps"]) < 0.7 * len(
        parent.scorer.encoder.features["user_history"].state["stamps"]
    )


def test_a_changed_spec_starts_from_the_same_scores(parent, monkeypatch):
    """Training is left out, to see what it would start from."""
    monkeypatch.setattr(warm.Teacher, "train", lambda self, course, at, goal: Run(at.state, 1, [{}]))
    features = SPEC["features"] | {
        "extra": {"kind": "category", "column": "site"},
        "n": {"kind": "number", "column": "day"},
    }
    features["ad"] = {"kind": "category", "min_count": 1}
    new = day(4, 300).assign(ad=np.arange(300) + 1000, day=9)
    model = child(parent, new, spec={"label": "click", "features": features}, settings={"training.calibrate": False})
    assert model.summary.warm_start["added"] == ["extra", "n"] and not model.summary.warm_start["reset"]
    rows = day(5).assign(ad=lambda rows: rows.ad.where(rows.index % 2 == 0, 5000))
    assert_allclose(scores(model, rows), scores(parent, rows), rtol=1e-5)


def test_what_no_longer_fits_is_reset(parent):
    settings = {"features.price.scale": "standard", "deep.layers": [8], "wide.optimizer.rate": 0.1}
    model = child(parent, day(5).drop(columns="site"), drop=["site"], settings=settings)
    report = model.summary.warm_start
    assert (report["kept"], report["removed"]) == (["ad", "ad_tally"], ["site", "ad_x_site"])
    assert report["reset"] == ["price", "the layers", "the state of wide.optimizer"]
    old, new = (each.wide_weights("ad").to_pandas().set_index("ad") for each in (parent, model))
    assert_frame_equal(old.loc[["10"]], new.loc[["10"]])
    with pytest.raises(InputError, match="can't change that"):
        child(parent, day(5), positive=0)


def test_equal_rows_count_and_a_repeated_file_does_not(parent, tmp_path):
    rows = pd.concat([day(5)[:1].assign(ad=777)] * 4)
    for name in "ab":
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    model = child(child(parent, tmp_path), rows)
    assert model.summary.rows == 0 and model.summary.warm_start["known_rows"] == 4
    assert model.history(rows.assign(day=6))["ad_tally/events"].tolist() == [4] * 4


def test_updated_events_are_learned_but_not_remembered_twice():
    model = widedeep.train(week(), spec=TIMED, verbose=False)
    model.update(day(5))
    learned = child(model, day(5))
    assert learned.summary.rows == 2000
    assert_frame_equal(learned.history(day(6)), model.history(day(6)))


def test_an_export_is_smaller_and_scores_the_same(tmp_path):
    rows = week().assign(noise=np.arange(8000) % 4000, flag=np.arange(8000) % 2)
    features = SPEC["features"] | {
        "junk": {"kind": "cross", "of": ["noise", "flag"]},
        "noise": {"kind": "category", "deep": "none"},
    }
    model = widedeep.train(
        rows,
        spec=SPEC | {"features": features, "wide": {"optimizer": {"l1": 7}}},
        out=tmp_path / "model",
        verbose=False,
    )
    report = widedeep.export(tmp_path / "model", tmp_path / "small")
    assert (report["features_dropped"], report["columns_not_needed"]) == (["noise", "junk"], ["noise", "flag"])
    small, weights = widedeep.load(tmp_path / "small"), model.wide_weights("ad_x_site").to_pandas()
    assert_frame_equal(small.wide_weights("ad_x_site").to_pandas(), weights[weights.weight != 0].reset_index(drop=True))
    assert 0 < (weights.weight != 0).mean() < 0.5
    assert_allclose(scores(small, day(5)), scores(model, day(5).assign(noise=1, flag=1)), rtol=1e-5)
    assert report["bytes"] < sum(file.stat().st_size for file in (tmp_path / "model").iterdir()) / 3
    with pytest.raises(InputError, match="is an export"):
        child(small, day(5))
    with pytest.raises(InputError, match="mustn't replace"):
        widedeep.export(tmp_path / "model", tmp_path / "model")


def test_a_models_own_spec_changes_nothing():
    chosen = {"wide.optimizer": "adagrad", "deep.optimizer": "adam", "embeddings.optimizer": "ftrl"}
    parent = widedeep.train(week(), spec=SPEC, settings=chosen, verbose=False)
    child = widedeep.train(day(5), spec=parent.spec, warm_start=parent, verbose=False)
    assert child.spec == parent.spec and child.summary.warm_start["reset"] == []


@pytest.mark.parametrize("key", ["log.windows", "features.ad_tally.windows"])
def test_a_tallys_changed_window_starts_afresh_and_its_others_are_kept(key):
    parent = widedeep.train(week(), spec=TIMED, settings={key: [1, 2]}, verbose=False)
    longer, longest = (
        widedeep.train(week(), warm_start=parent, settings={key: windows}, verbose=False)
        for windows in ([1, 2, 30], [30, 90])
    )
    assert longest.summary.warm_start["reset"] == ["the changed windows of ad_tally"]
    assert scores(longer, day(5)) == pytest.approx(scores(parent, day(5)), rel=1e-5)
    # Both of these hold all history, so the scores agree only if no weight was carried over to them.
    other = widedeep.train(week(), warm_start=parent, settings={key: [60]}, verbose=False)
    assert scores(longest, day(5)) == pytest.approx(scores(other, day(5)), rel=1e-5)


def test_the_recent_values_of_a_feature_that_shares_ids_are_its_own_columns():
    features = {"item": {"kind": "category"}, "next": {"kind": "category", "shares": "item"}}
    features["latest"] = {"kind": "recent", "of": "next", "count": 1}
    rows = {"user": ["u"] * 8, "item": list("abab") * 2, "next": list("baba") * 2, "time": range(8), "y": [0, 1] * 4}
    spec = {"label": "y", "features": features, "log": {"user": "user", "time": "time", "context": ["item", "next"]}}
    model = widedeep.train(rows, spec=spec, settings=TINY, verbose=False)
    assert model.history(rows)["latest/values"].to_pylist() == [[], *([each] for each in rows["next"][:-1])]
