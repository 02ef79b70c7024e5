"""Days of a small click log whose ids turn over."""

import numpy as np
import pandas as pd

SPEC = {
    "label": "click",
    "features": {
        "price": {"kind": "number", "scale": "log", "bins": [8]},
        "ad": {"kind": "category", "min_count": 3},
        "site": {"kind": "category", "deep": "indicator"},
        "ad_x_site": {"kind": "cross", "of": ["ad", "site"]},
        "ad_tally": {"kind": "tally", "of": ["ad"]},
    },
    "deep": {"layers": [16]},
    "training": {"epochs": 3, "batch_size": 128},
}
TIMED = SPEC | {"log": {"time": "day"}}


def day(number, rows=2000):
    random = np.random.default_rng(number)
    ad, site, price = (
        random.integers(0, 100, rows) + 5 * number,
        random.integers(0, 6, rows),
        random.lognormal(3, 1, rows),
    )
    logits = 1.5 * np.sin(ad) + (site == 2) - np.log(price) + 2.3
    columns = {"day": number, "ad": ad, "site": np.array(list("abcdef"))[site], "price": price.round(2)}
    return pd.DataFrame(columns | {"click": (random.logistic(size=rows) < logits).astype(int)})


def week():
    return pd.concat(map(day, range(1, 5)), ignore_index=True)
