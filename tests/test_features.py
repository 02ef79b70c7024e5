"""A contract that every feature kind passes, and what is particular to each."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from tables import block_of, fitted, saved, shoppers

import widedeep
from widedeep import InputError
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.features.base import Dense, Fused
from widedeep.features.binning import equal_frequency_cuts
from widedeep.features.encoder import KINDS, Encoder

TAGS = {"kind": "category", "separator": "|"}
EXAMPLES = [
    {"kind": "number", "column": "spent", "pieces": 8, "bins": [4], "binning": "quantile", "clip": 1.5},
    {"kind": "number", "column": "seen", "date_part": "weekday", "bins": [4]},
    {"kind": "buckets", "column": "spent", "deep": "embedding"},
    {"kind": "buckets", "column": "age", "boundaries": [30, 50], "deep": "indicator"},
    {"kind": "category", "column": "city"},
    {"kind": "category", "column": "city", "vocabulary": ["Oslo", "Lima"], "deep": "indicator"},
    {"kind": "category", "column": "user_id", "hash_buckets": 10},
    {**TAGS, "column": "tags", "pooling": "sqrtn"},
    {**TAGS, "column": "tags", "deep": "indicator"},
    {"kind": "cross", "of": ["tags", "city", "age"], "deep": "embedding"},
    {"kind": "cross", "of": ["tags", "tags"], "hash_buckets": 50},
    {"kind": "tally", "of": ["user_id"]},
    {"kind": "tally", "of": ["tags", "age"]},
    {**TAGS, "column": "user_id", "shares": "user_id", "length": True},
    {"kind": "match", "of": ["tags", "city"]},
    {"kind": "text", "column": "tags"},
    {"kind": "vector", "column": "city", "encoder": "length"},
    {"kind": "image", "column": "photo", "encoder": "length"},
]
TIMED = [
    {"kind": "tally", "of": ["user_id", "tags"], "actions": ["spent"], "windows": [30]},
    {"kind": "recent", "of": "city", "by": "user_id", "wide": True},
    {"kind": "recent", "of": "tags", "by": ["user_id", "city"], "deep": "indicator"},
    {"kind": "number", "column": "seen", "date_part": "age"},
]


def arrays(encoder, block, rows=None):
    batch = encoder.encode([block]).batches(np.array([range(block.rows) if rows is None else rows]))
    return [batch.values, *batch.vectors.values(), *(array for lookups in batch.lookups.values() for array in lookups)]


def encoded(options, values, new=None):
    """What one feature gives for `new`, by input."""
    encoder, block = fitted({"x": options}, {"x": values})
    feature = encoder.features["x"]
    block = block if new is None else block_of(encoder, {"x": new})
    return dict(zip((each.name for each in feature.inputs()), feature.encode(block), strict=True))


def test_every_kind_has_an_example():
    assert {options["kind"] for options in EXAMPLES + TIMED} == set(KINDS)


@pytest.mark.parametrize("options", EXAMPLES + TIMED, ids=lambda options: options["kind"])
def test_contract(options):
    columns, log = dict(shoppers(400).items()), {"time": "seen"} if options in TIMED else {}
    columns["photo"] = columns["age"].map(lambda age: saved(Image.new("L", (age, 20))))
    widedeep.add_encoder(
        "length", lambda values: [[getattr(value, "width", None) or len(value)] for value in values], "1"
    )
    encoder, block = fitted({"it": options, "tags": TAGS, "age": {"kind": "number"}}, columns, log=log)
    feature = encoder.features["it"]

    strangers = {"age": [None, 1e30], "spent": [None, -np.inf], "city": [None, "Nome"], "user_id": [None, 999]}
    strangers |= {
        "tags": [None, "z|a|a"],
        "photo": [None, columns["photo"][0]],
        "seen": ["2099-01-01" if log else None, "1900-01-01"],
    }
    for rows in block, block_of(encoder, strangers):
        for each, values in zip(feature.inputs(), feature.encode(rows), strict=True):
            if isinstance(each, Dense):
                assert values.size == rows.rows * each.stored and np.isfinite(values).all()
            elif isinstance(each, Fused):
                assert values.matrix[values.codes].shape == (rows.rows, each.width)
            else:  # JAX would clamp an id that is out of range, silently
                assert ((values.values >= -1) & (values.values < each.size)).all()
                assert (len(values.offsets) - 1 if each.listed else len(values.values)) == rows.rows

    # A row's inputs depend on that row and on the saved state, and on nothing else.
    restored = Encoder(encoder.spec, encoder.label)
    for name, each in restored.features.items():
        each.state = encoder.features[name].state
    some = block_of(restored, {name: cells[[7, 3, 300]] for name, cells in columns.items()})
    for alone, among_all in zip(arrays(restored, some), arrays(encoder, block, [7, 3, 300]), strict=True):
        assert_array_equal(alone, among_all)


@pytest.mark.parametrize(("rule", "expected"), [("median", 2), ("mean", 4), ("most_frequent", 1), (-7, -7)])
def test_missing_numbers(rule, expected):
    result = encoded({"kind": "number", "scale": "none", "missing": rule}, [1, 1, 2, 6, 10, None], [None, 5])
    assert result["value"].tolist() == [expected, 5]
    assert result["missing"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ("standard", (np.array([0, 9, 99]) - 36) / np.std([0, 9, 99])),
        ("min_max", [0, 9 / 99, 1]),
        ("log", [-(1.5**0.5), 0, 1.5**0.5]),
        ("quantile", [1 / 8, 1 / 2, 7 / 8]),
    ],
)
def test_scales(scale, expected):
    assert_allclose(encoded({"kind": "number", "scale": scale}, [0, 9, 99])["value"], expected, atol=1e-3)


def test_outliers_are_clipped_only_on_request():
    values, plain = [0, 10, 20, 30, 40], {"kind": "number", "scale": "none"}
    assert encoded(plain, values, [-500, 500])["value"].tolist() == [-500, 500]
    assert encoded(plain | {"clip": 1.5}, values, [-500, 500])["value"].tolist() == [-20, 60]


def test_equal_frequency_buckets():
    ids = encoded({"kind": "buckets", "count": 4}, np.exp(np.arange(100) / 5))["ids"].values
    assert np.bincount(ids).tolist() == [25] * 4
    assert equal_frequency_cuts(np.array([0] * 90 + list(range(1, 11))), 4).tolist() == [1]


def test_bins_are_cut_where_the_label_changes_and_not_through_noise():
    x, noise = np.arange(2000), np.random.default_rng(0).random(2000)
    features = {name: {"kind": "number", "bins": [8]} for name in ("x", "noise")}
    encoder, _ = fitted(features, {"x": x, "noise": noise, "y": (x >= 137) & (x < 900)})
    assert encoder.features["x"].state["cuts_8"].tolist() == [137, 900]
    assert encoder.features["noise"].state["cuts_8"].tolist() == []


def test_rare_and_unseen_values_share_an_embedding_and_have_no_wide_weight():
    result = encoded({"kind": "category"}, ["a", "a", "a", "b", "b", "rare"], ["a", "b", "rare", "unseen"])
    assert result["ids"].values.tolist() == [0, 1, -1, -1]
    assert result["embedding"].values.tolist() == [0, 1, 2, 2]


def test_a_vocabulary_that_misses_its_column_is_refused():
    with pytest.raises(InputError, match=r"matches 0 of the 4 training values.*'M', 'F'.*'female'"):
        encoded({"kind": "category", "vocabulary": ["M", "F"]}, ["male", "female", "female", "male"])
    with pytest.raises(InputError, match="one value 2 times"):
        encoded({"kind": "category", "vocabulary": [1, "1.0"]}, [1, 1])


def test_a_cross_of_lists_has_every_combination_by_name():
    features = {"cross": {"kind": "cross", "of": ["shown", "installed", "os"], "min_count": 1}}
    columns = {"shown": ["x", "y", "x"], "installed": [["a", "b"], [], ["a"]], "os": [["1", "2"], ["1"], ["1"]]}
    cross = fitted(features, columns)[0].features["cross"]
    names = zip(*(part.to_pylist() for part in cross.spellings), strict=True)
    assert dict(zip(map("".join, names), cross.state["counts"], strict=True)) == {
        "xa1": 2,
        "xa2": 1,
        "xb1": 1,
        "xb2": 1,
    }


def test_tallies_equal_brute_force_and_hide_a_rows_own_fold():
    random = np.random.default_rng(0)
    ids, labels, weights = random.integers(0, 30, 300), random.random(300), random.random(300)
    columns = {"id": ids, "y": labels, "w": weights}
    encoder, block = fitted({"t": {"kind": "tally", "of": ["id"], "smoothing": 3}}, columns, weight="w")
    folds = Rows([block], Scratch()).in_folds(0).blocks[0].folds
    weights, surprises = weights / weights.mean(), encoder.label.surprises(block, [0])[:, 0]
    for rows, visible in (block, True), (replace(block, folds=folds), folds[:, None] != folds):
        seen = (ids[:, None] == ids) * visible * weights
        expected = np.log1p(seen.sum(axis=1)) / 3 - 1, 2 * (seen @ surprises) / (seen.sum(axis=1) + 3)
        assert_allclose(encoder.features["t"].encode(rows)[0].T, expected, atol=1e-5)
