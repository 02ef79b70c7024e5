"""Write a synthetic click log as CSV: `click`, `day`, 13 counts with gaps (i1...) and 26 long-tailed ids (c1...).

Each id nudges the odds of a click, and so do three pairs of ids: c7 with c8, c9 with c12, and c10
with c14. Every day is drawn from the same world. The log is for timing, and for checking that the
pairs are found; it says nothing about accuracy on real clicks.
"""

import argparse

import numpy as np
import pyarrow as pa
import pyarrow.csv

# How many values each id column has.
SIZES = [10**6, 10**6, 400_000, 250_000, 30_000, 8_000, 250, 120, 50, 50, 35, 20, 16,
         12, 8, 5, 3, 120_000, 60_000, 15_000, 6_000, 4_000, 2_500, 1_000, 500, 150]  # fmt: skip
PAIRS = [(7, 8), (9, 12), (10, 14)]
ROWS_AT_ONCE = 200_000


def draw_day(rows, day):
    world, today = np.random.default_rng(0), np.random.default_rng([1, day])
    names = [np.char.mod("%08x", world.integers(2**32, size=size)) for size in SIZES]
    effects = [world.normal(0, 0.15, size) for size in SIZES]
    pair_effects = {(a, b): world.normal(0, 0.45, (SIZES[a - 1], SIZES[b - 1])) for a, b in PAIRS}
    for start in range(0, rows, ROWS_AT_ONCE):
        n = min(ROWS_AT_ONCE, rows - start)
        ids = [np.exp(today.uniform(0, np.log(size + 1), n)).astype(int) - 1 for size in SIZES]  # Zipf's law
        counts = [today.lognormal(k / 3, 1.2, n).astype(int) for k in range(13)]
        logits = -1.5 + sum(effect[column] for effect, column in zip(effects, ids, strict=True))
        logits += sum(effect[ids[a - 1], ids[b - 1]] for (a, b), effect in pair_effects.items())
        logits += sum(0.2 * np.cos(2 * np.log1p(column)) for column in counts[:6])
        columns = {"click": (today.logistic(size=n) < logits).astype(np.int8), "day": np.full(n, day)}
        columns |= {f"i{k + 1}": pa.array(c, mask=today.random(n) < 0.02 * (k % 4)) for k, c in enumerate(counts)}
        columns |= {
            f"c{k + 1}": pa.array(names[k][c], mask=today.random(n) < 0.1 * (k > 20)) for k, c in enumerate(ids)
        }
        yield pa.table(columns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", help="the CSV file to write")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--day", type=int, default=1, help="another day gives other rows")
    arguments = parser.parse_args()
    with open(arguments.out, "xb") as file:  # noqa: PTH123
        for number, table in enumerate(draw_day(arguments.rows, arguments.day)):
            pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=number == 0, quoting_style="none"))
