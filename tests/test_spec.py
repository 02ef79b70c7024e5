"""Building a spec, and what its errors say."""

import pytest

from widedeep import InputError
from widedeep.spec import Category, Deep, Spec, build_spec, parse_setting


def test_toml_python_and_settings_build_the_same_spec(tmp_path):
    (path := tmp_path / "spec.toml").write_text(
        'label = "y"\nfeatures."a.b" = { kind = "category" }\n'
        '[deep]\nlayers = [8]\noptimizer = { name = "sgd", rate = 1 }'
    )
    settings = [
        "label=y",
        'features."a.b".kind=category',
        "deep.layers=[8]",
        "deep.optimizer=sgd",
        "deep.optimizer.rate=1",
    ]
    built = Spec(label="y", features={"a.b": Category()}, deep=Deep(layers=[8], optimizer={"name": "sgd", "rate": 1}))
    assert build_spec(path) == build_spec(None, dict(map(parse_setting, settings))) == built


def test_paths_are_relative_to_the_spec(tmp_path):
    (path := tmp_path / "spec.toml").write_text('label = "y"\ndata.train = "days/*.csv"\ndata.test = ["/a.csv"]')
    assert (build_spec(path).data.train, build_spec(path).data.test) == ((f"{tmp_path}/days/*.csv",), ("/a.csv",))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"training.epoch": 3}, "unknown key 'training.epoch'. Did you mean 'epochs'"),
        ({"epochs": 3}, "unknown key 'epochs'. Did you mean training.epochs"),
        ({"trainig.epochs": 3}, "unknown key 'trainig'. Did you mean 'training'"),
        ({"deep.optimizer.l1": 3}, "unknown key 'deep.optimizer.l1'.*'weight_decay'"),
        ({"features.a": {"kind": "number", "scal": 1}}, "unknown key 'features.a.scal'. Did you mean 'scale'"),
        ({"training.epochs": 0}, "training.epochs = 0: .*greater than or equal to 1"),
        ({"deep.layers": [8, "x"]}, "deep.layers = 'x'"),
        ({"wide.optimizer": "lion"}, "wide.optimizer can't be 'lion'.*'ftrl'"),
        ({"features.a": {}}, "features.a needs a `kind`"),
        ({"features.a": {"kind": "buckets", "boundaries": [2, 1]}}, "features.a: `boundaries` must be in increasing"),
        ({"features.a": {"kind": "cross", "of": ["a", "b"]}}, "'a' is made of itself"),
        ({"wide.enabled": False, "deep.enabled": False}, "needs one half"),
        ({"label.name": "y"}, "label is the value 'y', not a table"),
        ({"data.encoding": "klingon"}, "no such text encoding"),
    ],
)
def test_errors_name_the_key(settings, message):
    with pytest.raises(InputError, match=message):
        build_spec({"label": "y"}, settings)
