"""Texts, images and vectors, with encoders that are plain functions."""

import base64
import io
import shutil
from pathlib import Path

import logs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from servers import records, serving
from tables import QUICK, fitted, saved, scores, slow

import widedeep
from widedeep import InputError
from widedeep.data import images
from widedeep.pretrained import encoders
from widedeep.pretrained.networks import pooled

COLOURS = {"red": (220, 30, 30), "blue": (30, 30, 220)}
FILLER = ["the", "this", "one", "came", "today", "and", "was", "quite", "a", "thing", "for", "us"]
ENCODED = {"text_encoder": "words", "image_encoder": "pixels", "text": ["caption"], "image": ["photo"]}


@pytest.fixture(autouse=True)
def seen(tmp_path, monkeypatch):
    """All the values that the encoders are given."""
    monkeypatch.setenv("WIDEDEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(encoders, "_ADDED", {})
    seen = []

    def words(texts):
        seen.extend(texts)
        return [[text.count(word) for word in [*COLOURS, *FILLER[:4]]] for text in texts]

    def pixels(pictures):
        seen.extend(pictures)
        return [np.asarray(picture).mean(axis=(0, 1)) for picture in pictures]

    widedeep.add_encoder("words", words, "1")
    widedeep.add_encoder("pixels", pixels, "1")
    return seen


def listings(rows, seed=0):
    """A listing is `honest` if its caption names its photo's colour, and `sold` if either is red."""
    random = np.random.default_rng(seed)
    named, shown = random.choice(list(COLOURS), (2, rows))
    tints = [tuple(COLOURS[colour] + random.integers(-30, 30, 3)) for colour in shown]
    return pd.DataFrame(
        {
            "caption": [" ".join(random.permutation([colour, *random.choice(FILLER, 5)])) for colour in named],
            "photo": [saved(Image.new("RGB", (8, 8), tint)) for tint in tints],
            "price": random.random(rows).round(2),
            "honest": named == shown,
            "sold": (named == "red") | (shown == "red"),
        }
    )


def train(rows, label="sold", settings=QUICK, **options):
    drop = [{"sold": "honest", "honest": "sold"}[label]]
    return widedeep.train(rows, label, drop=drop, settings=settings, verbose=False, **(ENCODED | options))


def on_disk(rows, folder):
    (folder / "photos").mkdir(parents=True)
    for number, photo in enumerate(rows.photo):
        (folder / f"photos/{number}.png").write_bytes(photo)
    rows.assign(photo=[f"photos/{number}.png" for number in range(len(rows))]).to_csv(folder / "rows.csv", index=False)
    return folder / "rows.csv"


def as_sent(rows):
    return records(rows.assign(photo=[photo and base64.b64encode(photo).decode() for photo in rows.photo]))


@pytest.mark.slow
@pytest.mark.parametrize(("method", "learns"), [("linear", False), ("attention", True), ("layers", True)])
def test_only_two_fusions_learn_what_text_and_image_say_together(method, learns):
    model = train(listings(1000), "honest", {"fusion.method": method})
    auc = model.evaluate(listings(600, seed=1))["auc"]
    assert auc > 0.98 if learns else auc < 0.57


@pytest.mark.slow
@pytest.mark.parametrize(
    ("yes", "no", "space"), [("not bad", "bad not", " "), ("很好", "好很", ""), ("ดีมาก", "มากดี", "")]
)
def test_free_text_is_recognised_and_its_pairs_are_learned(yes, no, space):
    def reviews(seed):
        random = np.random.default_rng(seed)
        filler, liked = FILLER if space else list("我今天买了这个东西的"), random.random(600) < 0.5
        parts = ([*random.choice(filler, 4), yes if each else no, *random.choice(filler, 4)] for each in liked)
        return {"review": list(map(space.join, parts)), "liked": liked}

    model = widedeep.train(reviews(0), "liked", verbose=False)
    assert model.spec.features["review"].kind == "text"
    assert model.evaluate(reviews(1))["auc"] > 0.99


def test_terms():
    text = ["Don\u2019t BUY it, buy \uff2d!", None]
    feature = fitted({"x": {"kind": "text", "min_count": 1}}, {"x": text})[0].features["x"]
    words, pairs = {"don't", "buy", "it", "m", "!"}, {"don't buy", "buy it", "it buy", "buy m", "m !"}
    assert set(feature.spellings[0].to_pylist()) == words | pairs
    assert set(feature.state["counts"]) == {1}


def test_each_value_is_encoded_once_whatever_its_form(seen, tmp_path):
    rows = pd.concat([listings(100)] * 2)
    expected = scores(train(rows), rows)
    assert len(seen) == rows.caption.nunique() + rows.photo.nunique()
    seen.clear()
    file = on_disk(rows, tmp_path / "elsewhere")
    assert_allclose(scores(train(file), file), expected)
    assert not seen


def test_a_model_asks_for_its_encoders_revision():
    model = train(rows := listings(100))
    before = scores(model, rows)
    widedeep.add_encoder("pixels", lambda pictures: np.ones((len(pictures), 3)), "2")
    with pytest.raises(InputError, match=r"'pixels' is a Python function, and its revision '1' hasn't been added"):
        model.predict(listings(5, seed=1))
    assert not np.allclose(scores(train(rows), rows), before)


@pytest.mark.parametrize("method", ["layers", *slow("linear", "attention")])
def test_missing_content_is_masked_and_served_scores_are_predicts(method, tmp_path):
    rows = listings(400)
    rows.loc[::3, "caption"] = None
    rows.loc[::4, "photo"] = None
    model = train(rows, settings=QUICK | {"fusion.method": method})
    expected, client = scores(model, rows), serving(model, tmp_path)
    assert_allclose(scores(model, rows[:1]), expected[:1], rtol=1e-5)  # a block with nothing to encode
    assert_allclose(client.post("/v1/predict", json={"rows": as_sent(rows[:40])}).json()["scores"], expected[:40], 1e-4)
    model.export(tmp_path / "export")
    assert_allclose(scores(widedeep.load(tmp_path / "export"), rows), expected, rtol=1e-4)
    assert client.get("/v1/model").json()["columns"]["photo"]["kind"] == "image"


def test_a_request_never_opens_a_path_and_has_limits(tmp_path, seen):
    file = on_disk(rows := listings(120), tmp_path)
    client, row = serving(train(file), tmp_path), as_sent(rows[:1])[0]
    seen.clear()
    for photo in str(tmp_path / "photos/0.png"), "photos/0.png", f"file://{tmp_path}/photos/0.png", "AAAA":
        answer = client.post("/v1/predict", json={"rows": [row | {"caption": None, "photo": photo}]})
        assert (answer.status_code, answer.json()["field"]) == (422, "photo")
    assert not seen
    assert client.post("/v1/predict", json={"rows": as_sent(rows)}).status_code == 413
    assert client.post("/v1/predict", json={"rows": [row | {"caption": "a " * 10_001}]}).status_code == 413


@pytest.mark.parametrize(
    ("content", "problem"), [(None, "is no file in"), (b"<html>", "isn't an image"), (60, "is a damaged image")]
)
def test_an_unreadable_image_is_named_with_its_row(tmp_path, content, problem):
    file, photo = on_disk(listings(50), tmp_path), tmp_path / "photos/7.png"
    noise = saved(Image.effect_noise((32, 32), 50))
    photo.write_bytes(noise[:content] if content == 60 else content) if content else photo.unlink()
    with pytest.raises(InputError, match=rf"line 9.*'photo': 'photos/7.png' {problem}"):
        train(file)


@pytest.mark.parametrize(
    ("mode", "colour", "format", "expected"),
    [
        ("L", 90, "PNG", (90, 90, 90)),
        ("I;16", 90 * 257, "PNG", (90, 90, 90)),
        ("F", 0.4, "TIFF", (102, 102, 102)),
        ("CMYK", (0, 255, 255, 0), "JPEG", (255, 0, 0)),
        ("RGBA", (0, 0, 0, 0), "PNG", (255, 255, 255)),
        ("LA", (0, 128), "PNG", (127, 127, 127)),
    ],
)
def test_image_modes(mode, colour, format, expected):
    assert_allclose(images.decode(saved(Image.new(mode, (8, 8), colour), format)).getpixel((4, 4)), expected, atol=2)


def test_images_are_turned_upright_and_huge_ones_refused():
    (exif := Image.Exif())[0x0112] = 6
    assert images.decode(saved(Image.new("RGB", (20, 10)), "JPEG", exif=exif)).size == (10, 20)
    with pytest.raises(images.ImageError, match="64,000,000 pixels"):
        images.decode(saved(Image.new("1", (8001, 8000))))


def test_ready_made_vectors(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(600, 5)).astype(np.float32)
    rows = pd.DataFrame({"taste": [*vectors[:-1].tolist(), None], "y": vectors[:, 2] > 0})
    model = widedeep.train(rows, "y", verbose=False)
    assert model.summary.valid["auc"] > 0.97
    rows.to_csv(tmp_path / "rows.csv", index=False)
    assert_allclose(scores(model, tmp_path / "rows.csv"), scores(model, rows), rtol=1e-5)
    client = serving(model, tmp_path)
    answer = client.post("/v1/predict", json={"rows": records(rows[-3:])}).json()
    assert_allclose(answer["scores"], scores(model, rows[-3:]), rtol=1e-4)
    for taste in [1, 2], ["a"] * 5, [[1]] * 5, 3:
        assert client.post("/v1/predict", json={"rows": [{"taste": taste}]}).status_code == 422
    with pytest.raises(InputError, match="Slice by a category"):
        model.evaluate(rows, by="taste")


def test_known_items_are_ranked_without_an_encoder(tmp_path):
    items, random = listings(200).assign(item=range(200)), np.random.default_rng(0)
    log = pd.DataFrame({"user": random.integers(0, 50, 3000), "item": random.integers(0, 150, 3000)})
    log["click"] = random.random(3000) < 0.1 + 0.6 * items.sold[log.item].to_numpy()
    spec = {"label": "click", "log": {"user": "user", "item": "item"}, "tables": {"items": {"key": "item"}}}
    table = items[["item", "caption", "photo"]]
    model = logs.train(log, spec, tables={"items": table[:180]}, settings={"training.epochs": 8}, **ENCODED)
    model.update(tables={"items": table})
    model.save(tmp_path / "model")
    encoders._ADDED.clear()
    shutil.rmtree(tmp_path / "cache")

    model, unmet = widedeep.load(tmp_path / "model"), list(range(150, 200))
    best = model.recommend(3, k=15, items=unmet).to_pandas()
    assert items.sold[best.item.astype(int)].all()
    answer = serving(model, tmp_path).post("/v1/rank", json={"context": {"user": 3}, "candidates": unmet, "k": 15})
    assert_allclose([each["score"] for each in answer.json()["ranking"]], best.score, rtol=1e-4)


@pytest.mark.slow
def test_refresh_from_the_shell(run):
    Path("encoders.py").write_text(
        "import numpy, widedeep\n"
        "widedeep.add_encoder('means', lambda images: [numpy.mean(each, axis=(0, 1)) for each in images], '1')\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WIDEDEEP_ENCODERS", str(Path("encoders.py").resolve()))
        first, second = (on_disk(listings(500, seed), Path(f"day{seed}")) for seed in (0, 1))
        options = "--label", "sold", "--drop", "honest", "--image", "photo", "--image-encoder", "means"
        run("refresh", "registry", first, *options, "--text-encoder", "words")
        run("refresh", "registry", second)
        assert run("versions", "registry", "--json").json["live"] == 2
        assert run("evaluate", "registry", on_disk(listings(200, 2), Path("new")), "--json").json["auc"] > 0.99


def test_every_form_of_an_image_gives_its_score(tmp_path):
    model, mixed = train(rows := listings(60)), [{"bytes": photo, "path": None} for photo in listings(60).photo]
    (tmp_path / "one.png").write_bytes(rows.photo[1])
    mixed[1] = {"bytes": None, "path": str(tmp_path / "one.png")}
    bare = [each["bytes"] or each["path"] for each in mixed]
    for photos in mixed, bare, pd.Series([Image.open(io.BytesIO(photo)) for photo in rows.photo]):
        assert_allclose(scores(model, rows.assign(photo=photos)), scores(model, rows))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [-1, 6]),
        ({"pooling_mode_cls_token": True}, [1, 2]),
        ({"pooling_mode": "cls"}, [1, 2]),
        ({"pooling_mode_cls_token": False, "pooling_mode_lasttoken": True}, [-2, 4]),
        ({"pooling_mode_max_tokens": True}, [1, 4]),
    ],
)
def test_tokens_are_pooled_as_the_encoder_says_and_padding_never_counts(settings, expected):
    assert pooled(np.array([[[1, 2], [-2, 4], [9, 9]]]), np.array([[1, 1, 0]]), settings).tolist() == [expected]


def test_a_pillow_cell_gives_the_pixels_of_its_file():
    palette = Image.new("P", (6, 4))
    palette.putpalette([255, 0, 0, 0, 0, 255])
    palette.putpixel((0, 0), 1)
    exif = Image.Exif()
    exif[0x0112] = 6  # turned by a quarter
    files = [saved(palette, transparency=0), saved(palette.convert("RGB"), "TIFF", exif=exif)]
    pixels = []
    widedeep.add_encoder("kept", lambda images: pixels.extend(map(np.array, images)) or np.ones((len(images), 1)), "1")
    for cells in files, [Image.open(io.BytesIO(file)) for file in files]:
        widedeep.init({"photo": cells, "y": [0, 1]}, "y", image=["photo"], image_encoder="kept", verbose=False)
    assert [each.shape for each in pixels] == [(4, 6, 3), (6, 4, 3)] * 2 and pixels[0][3, 3].tolist() == [255] * 3
    assert all(map(np.array_equal, pixels[:2], pixels[2:], strict=True))
