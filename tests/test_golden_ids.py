"""Bucket ids, hash buckets and hashed crosses against TensorFlow's."""

import numpy as np
import pyarrow as pa
import pytest
from tables import cases, fitted, golden

from widedeep.data.keys import Keys, fingerprints, parse_keys
from widedeep.features.cross import TENSORFLOW_SEED, cross_keys
from widedeep.fitting import sizing

HASHING = golden("hashing")
INPUTS = HASHING["cross_inputs"]


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    """Only ids are computed here, for tables that are never allocated."""
    monkeypatch.setattr(sizing, "memory_bytes", lambda: 2**50)


def is_clean(value):
    """Trimming, empty cells and Unicode's two ways to write an accent follow our own rules."""
    return not isinstance(value, str) or (value and value == value.strip() and "\u0301" not in value)


def ids(features, columns, name):
    """A list for each row. The feature is used directly, since no table could hold the largest bucket counts."""
    encoder, block = fitted(features, columns)
    feature = encoder.features[name]
    found = feature.ids(block)
    return [list(each) for each in np.split(found.values, block.rows if found.offsets is None else found.offsets[1:-1])]


@pytest.mark.parametrize("case", cases("bucketize"))
def test_buckets(case):
    case = cases("bucketize")[case]
    values = np.array(case["values"]).astype(case["dtype"])
    found = ids({"x": {"kind": "buckets", "boundaries": case["boundaries"]}}, {"x": values}, "x")
    missing = len(case["boundaries"]) + 1
    assert found == [[missing if value != value else id] for value, id in zip(values, case["ids"], strict=True)]


def test_fingerprints():
    strings = HASHING["strings"]
    assert fingerprints(pa.array(strings["values"])).tolist() == list(map(int, strings["fingerprint64"]))


@pytest.mark.parametrize("kind", ["strings", "ints"])
@pytest.mark.parametrize("buckets", ["7", "1000", "1048576", "2147483647"])
def test_hash_buckets(kind, buckets):
    pairs = zip(HASHING[kind]["values"], HASHING[kind]["ids"][buckets], strict=True)
    values, expected = zip(*((value, [id]) for value, id in pairs if is_clean(value) and id is not None), strict=True)
    assert ids({"x": {"kind": "category", "hash_buckets": int(buckets)}}, {"x": values}, "x") == list(expected)


@pytest.mark.parametrize("cross", HASHING["crosses"], ids=lambda cross: "-".join(cross["keys"]))
def test_hashed_crosses(cross):
    size = cross["hash_bucket_size"]
    if cross["hash_key"] or "code" in cross["keys"]:
        # A spec can't ask for another seed, and to us an integer id is its text. The hash itself still agrees.
        codes = Keys(np.arange(10), np.array(INPUTS["code"]).astype(np.uint64))
        parts = [codes if key == "code" else parse_keys(pa.array(INPUTS[key])) for key in cross["keys"]]
        found = (cross_keys(parts, [0, 1], "cross", cross["hash_key"] or TENSORFLOW_SEED).flat % size)[:, None].tolist()
    else:
        features = {
            "age_bucket": {"kind": "buckets", "column": "age", "boundaries": HASHING["age_boundaries"]},
            "education_vocab": {"kind": "category", "column": "education", "vocabulary": HASHING["vocabulary"]["list"]},
            "cross": {"kind": "cross", "of": cross["keys"], "hash_buckets": size},
        }
        found = ids(features, INPUTS, "cross")
    clean = [row for row in range(10) if is_clean(INPUTS["education"][row]) and is_clean(INPUTS["occupation"][row])]
    assert len(clean) >= 7
    assert [found[row] for row in clean] == [cross["ids"][row] for row in clean]
