"""Write a small shop's logs into a folder: log.csv, users.csv, items.csv and wishes.csv.

Each user likes two of ten categories, and has a level of interest; each item has a quality. A
click follows those and the page that the item is shown on, and `seconds` and `bought` follow the
click. The last day is also written to a file of its own, today.csv, and left out of log.csv.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

CATEGORIES = np.array(["art", "bikes", "books", "cameras", "coffee", "games", "garden", "music", "shoes", "toys"])
PAGES = np.array(["home", "search", "email"])
START, DAY = np.datetime64("2024-03-01T00:00:00"), 86_400


def shop(rows, days, seed=0):
    random, users, items = np.random.default_rng(seed), rows // 40, max(200, rows // 200)
    likes, interest = random.integers(0, 10, (users, 2)), random.normal(0, 0.7, users)
    category, quality = random.integers(0, 10, items), random.normal(0, 0.7, items)

    def events(count):
        user, item = (random.choice(n, count, p=(w := random.lognormal(size=n)) / w.sum()) for n in (users, items))
        return (
            user,
            item,
            START + np.sort(random.integers(0, days * DAY, count)).astype("timedelta64[s]"),
            (category[item] == likes[user].T).any(0),
        )

    user, item, time, liked = events(rows)
    page = random.integers(0, 3, rows)
    clicked = random.logistic(size=rows) < 2.5 * liked + interest[user] + quality[item] + 0.5 * (page == 1) - 2
    tables = {
        "log": {
            "time": time,
            "user": np.char.add("u", user.astype(str)),
            "item": item,
            "page": PAGES[page],
            "clicked": clicked.astype(int),
            "seconds": (clicked * random.exponential(20 + 40 * liked)).round(),
            "bought": (clicked & (random.random(rows) < 0.2)).astype(int),
        },
        "users": {
            "user": np.char.add("u", np.arange(users).astype(str)),
            "country": random.choice(["BR", "DE", "IN", "JP"], users),
            "registered": START.astype("datetime64[D]") - random.integers(0, 900, users).astype("timedelta64[D]"),
        },
        "items": {
            "item": np.arange(items),
            "category": CATEGORIES[category],
            "price": random.lognormal(3, 1, items).round(2),
        },
    }
    user, item, time, liked = events(rows // 2)
    tables["wishes"] = {"at": time[liked], "user": np.char.add("u", user[liked].astype(str)), "item": item[liked]}
    tables = {name: pa.table(columns) for name, columns in tables.items()}
    is_today = tables["log"]["time"].to_numpy() >= START + np.timedelta64(days - 1, "D")
    return tables | {"log": tables["log"].filter(~is_today), "today": tables["log"].filter(is_today)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent / "data")
    parser.add_argument("--rows", type=int, default=60_000)
    parser.add_argument("--days", type=int, default=21)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, table in shop(arguments.rows, arguments.days).items():
        pyarrow.csv.write_csv(table, arguments.folder / f"{name}.csv")
