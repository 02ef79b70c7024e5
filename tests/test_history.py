"""History equals a brute-force computation, never shows a row the future, and is the same however it was taken in."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from logs import ROLES, train
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from tables import scores

import widedeep
from widedeep import InputError

WINDOWS, SMOOTHING, COUNT = (1, 3, 7), 2, 4
TALLY = {"kind": "tally", "smoothing": SMOOTHING}
FEATURES = {
    "tags": {"kind": "category", "separator": "|"},
    "of_user": TALLY | {"of": ["user"], "actions": ["seconds", "kind = 'buy'"]},
    "of_pair": TALLY | {"of": ["user", "item"]},
    "of_tags": TALLY | {"of": ["user", "tags"]},
    "conversions": TALLY | {"of": ["item"], "positives": True, "actions": ["kind = 'buy'"]},
    "long": TALLY | {"of": ["user"], "where": "seconds > 20"},
    "searches": TALLY | {"of": ["user"], "events": "searches", "actions": ["results"]},
    "latest": {"kind": "recent", "of": "item", "count": COUNT, "positives": True},
    "taste": {"kind": "recent", "of": "tags", "count": COUNT},
    "fit": {"kind": "match", "of": ["taste", "tags"]},
    "latest_x_item": {"kind": "cross", "of": ["latest", "item"]},
}
TAGS = {"a": "x|y", "b": "y", "c": "", "d": "z|x"}  # the item "e" isn't in the table
START = datetime(2023, 10, 20, tzinfo=ZoneInfo("UTC")).timestamp()  # the clocks go back in Berlin on the 29th


def random_log(seed, rows=160):
    """Unsorted, with tied times, days of nothing, and null keys."""
    random = np.random.default_rng(seed)
    days = random.choice([0, 1, 2, 5, 8, 9, 10, 16, 17], rows)
    return pd.DataFrame(
        {
            "time": (START + days * 86_400 + random.choice([0, 1, 1800, 3600, 5400, 79_200, 82_800], rows)).astype(int),
            "user": random.choice(["ann", "Ann", "bo", "007", "7", None], rows),
            "item": random.choice([*"abcde", None], rows),
            "y": random.integers(0, 2, rows),
            "seconds": random.choice([0, 3, 25, 1000, np.nan], rows),
            "kind": random.choice(["view", "buy", None], rows),
        }
    )


def searches(seed):
    log = random_log(seed + 100, 60)
    return pd.DataFrame({"who": log.user, "when": log.time * 1000, "results": log.seconds})


def trained(log, other, zone="UTC", period="day", **settings):
    spec = {"label": "y", "features": FEATURES, "tables": {"items": {"key": "item"}}}
    spec["log"] = ROLES | {"time_zone": zone, "period": period, "windows": WINDOWS}
    spec["events"] = {"searches": {"rename": {"who": "user", "when": "time"}}}
    items = {"item": list(TAGS), "tags": list(TAGS.values())}
    settings = {"training.epochs": 1} | settings
    return train(log, spec, tables={"items": items}, events={"searches": other}, settings=settings)


def tags_of(item):
    return [tag for tag in TAGS.get(item, "").split("|") if tag]


def brute_force(log, other, row, zone, period):
    """What one row should see, by looking at every event in turn."""

    def day(seconds):
        return datetime.fromtimestamp(seconds, ZoneInfo(zone)).date()

    def start(seconds):
        midnight = datetime.combine(day(seconds), time(), ZoneInfo(zone)).timestamp()
        return seconds - (seconds - midnight) % {"day": 1e9, "hour": 3600, "second": 1}[period]

    def tally(events, everything, amounts):
        events, seen = [event for event in events if event.time < start(row.time)], {}
        for suffix, days in [*((f"_{days}d", days) for days in WINDOWS), ("", 999)]:
            inside = [event for event in events if day(event.time) >= day(row.time) - timedelta(days)]
            seen |= {f"events{suffix}": len(inside), f"active_days{suffix}": len({day(e.time) for e in inside})}
            for name, amount in amounts.items():
                total, mean = sum(map(amount, inside)), np.mean(list(map(amount, everything)))
                seen[f"{name}rate{suffix}"] = (total + SMOOTHING * mean) / (len(inside) + SMOOTHING)
                seen |= {f"{name}sum{suffix}": total} if name else {}
        last = max((start(event.time) for event in events), default=np.nan)
        return seen | {"days_since": (start(row.time) - last) / 86_400}

    def same(events, *keys):
        return [e for e in events if all(pd.notna(getattr(e, k)) and getattr(e, k) == getattr(row, k) for k in keys)]

    events = list(log.sort_values("time", kind="stable").itertuples())
    others = list(other.assign(user=other.who, time=other.when / 1000).itertuples())
    label, bought = {"": lambda e: e.y}, {"kind = 'buy'/": lambda e: e.kind == "buy"}
    clicks, mine = [event for event in events if event.y], same(events, "user")
    by_tag = [tally([e for e in mine if tag in tags_of(e.item)], events, label) for tag in tags_of(row.item)]
    features = {
        "of_user": tally(mine, events, label | bought | {"seconds/": lambda e: np.nan_to_num(e.seconds)}),
        "of_pair": tally(same(events, "user", "item"), events, label),
        "of_tags": {name: np.mean([each[name] for each in by_tag] or np.nan) for name in tally([], events, label)},
        "conversions": tally(same(clicks, "item"), clicks, bought),
        "long": tally([event for event in mine if event.seconds > 20], events, label),
        "searches": tally(
            same(others, "user"),
            [each for each in others if each.time <= log.time.max()],
            {"results/": lambda e: np.nan_to_num(e.results)},
        ),
    }
    past = [event for event in mine if event.time < start(row.time)]
    taste = [tag for event in past for tag in tags_of(event.item)][-COUNT:]
    return {f"{feature}/{name}": value for feature, values in features.items() for name, value in values.items()} | {
        "latest/values": [event.item for event in past if event.y and pd.notna(event.item)][-COUNT:],
        "taste/values": taste,
        "fit/share": np.mean([tag in tags_of(row.item) for tag in taste] or 0),
    }


@pytest.mark.parametrize(
    ("seed", "zone", "period"),
    [(0, "UTC", "day"), (1, "Europe/Berlin", "day"), (2, "Asia/Kolkata", "hour"), (3, "Europe/Berlin", "second")],
)
def test_history_equals_brute_force(seed, zone, period, tmp_path):
    log, other = random_log(seed), searches(seed)
    trained(log, other, zone, period).save(tmp_path / "model")
    rows = pd.concat([log[:50], random_log(seed + 50, 20).assign(time=lambda new: new.time + 3 * 86_400)])
    actual = widedeep.load(tmp_path / "model").history(rows[["user", "item", "time"]])
    expected = pd.DataFrame([brute_force(log, other, row, zone, period) for row in rows.itertuples()])
    assert set(actual) == set(expected)
    for name in expected:
        if name.endswith("/values"):
            assert list(map(list, actual[name])) == list(expected[name]), name
        else:
            assert_allclose(actual[name], expected[name], atol=1e-5, err_msg=name)


@pytest.mark.parametrize("period", ["day", "second"])
def test_no_later_event_changes_an_earlier_row(period):
    """Nor does it change the model: the last two days are only tested on."""
    log, other, cut = random_log(0), searches(0), START + 16 * 86_400
    late = log.time >= cut
    changed = pd.concat([log[~late], random_log(9, 300).query("time >= @cut")])
    other_changed = other[other.when < cut * 1000]
    first, second = (
        trained(*each, period=period, **{"split.test_days": 2}) for each in [(log, other), (changed, other_changed)]
    )
    earlier = log[log.time <= cut]
    assert (earlier.time == cut).any()
    assert_frame_equal(first.history(earlier), second.history(earlier), check_exact=True)
    assert_array_equal(scores(first, earlier), scores(second, earlier))
    assert not np.array_equal(scores(first, log[late]), scores(second, log[late]))


def test_updates_add_up_to_the_whole_log(tmp_path):
    log, other, cut = random_log(0), searches(0), START + 9 * 86_400
    early, late = log[log.time < cut], log[log.time >= cut]
    model = trained(early, other[:30])
    before = scores(model, early)
    for part in late[late.time >= cut + 86_400], late[late.time < cut + 86_400]:  # out of order
        assert model.update(part)["events"] == len(part)
    assert_array_equal(scores(model, early), before)
    model.update(other_events={"searches": other[30:]})
    model.save(tmp_path / "model")

    updated, whole = widedeep.load(tmp_path / "model").history(log), trained(log, other).history(log)
    counts = [name for name in whole if "rate" not in name]  # a rate's prior is the training rows' mean
    assert_frame_equal(updated[counts], whole[counts], check_exact=True)


def test_a_file_is_taken_in_once_and_its_equal_rows_all_count(tmp_path):
    log = random_log(0)
    model = trained(log, searches(0))
    new = pd.concat([log[:1].assign(time=START + 30 * 86_400, user="cy")] * 3)
    pd.concat([new, log]).sample(frac=1, random_state=0).to_csv(tmp_path / "grown.csv", index=False)
    assert model.update(tmp_path / "grown.csv").items() >= {"events": 3, "known_events": len(log)}.items()
    assert model.update(new).items() >= {"events": 0, "known_events": 3}.items()
    assert model.history([{"user": "cy", "item": "a"}])["of_user/events"].to_pylist() == [3]


def test_rows_that_a_split_or_a_cut_left_out_are_taken_in_later(tmp_path):
    log = random_log(0).assign(time=lambda log: log.time // 86_400)
    whole = trained(log, searches(0)).history(log[["user", "item"]])["of_user/events"]
    for number, shard in enumerate([log[:70], log[70:130]]):
        shard.to_csv(tmp_path / f"{number}.csv", index=False)
    for model in trained(log, searches(0), **{"split.latest": 0.3}), trained(tmp_path, searches(0)):
        assert model.update(log)["events"] > 0 and model.update(log)["events"] == 0
        assert_array_equal(model.history(log[["user", "item"]])["of_user/events"], whole)


def test_a_failed_update_changes_nothing():
    log = random_log(0)
    model = trained(log, searches(0))
    before = scores(model, log)
    with pytest.raises(InputError, match="row 2, column 'time': an empty cell is no time"):
        model.update(log[:2].assign(time=[START, None]), tables={"items": {"item": ["a"], "tags": ["q"]}})
    assert_array_equal(scores(model, log), before)


def test_past_days_are_evaluated_without_their_labels():
    """Each user and item meet once, with a label of pure chance: only a leak could predict it."""
    random = np.random.default_rng(0)
    log = pd.DataFrame({"user": np.arange(3000), "item": np.arange(3000) % 7, "y": random.integers(0, 2, 3000)})
    log = log.assign(time=20240101 + np.arange(3000) % 10, played=log.y * 30)
    model = train(log, {"label": "y", "log": ROLES, "split": {"test_days": 5}})
    assert model.spec.log.feedback == ("played",)
    assert model.summary.test["auc"] == model.evaluate(log[log.time > 20240105])["auc"] < 0.55
    with pytest.raises(InputError, match="no column 'time'"):
        model.evaluate(log.drop(columns="time"))


def test_scoring_says_when_history_is_behind_or_rows_have_no_time(tmp_path):
    log = random_log(0)
    model, row = trained(log, searches(0)), {"user": "bo", "item": "a"}
    tomorrow = [row | {"time": "2023-11-07"}]
    assert not model.predict_to(tomorrow, tmp_path / "a.csv")["warnings"]
    assert "ends on 2023-11-06" in model.predict_to([row | {"time": "2023-11-09"}], tmp_path / "a.csv")["warnings"][0]
    assert "scored as new" in model.predict_to([row], tmp_path / "a.csv")["warnings"][0]
    assert scores(model, [row]) == scores(model, tomorrow)
