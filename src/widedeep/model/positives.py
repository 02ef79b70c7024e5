"""Where a ranker puts each user's positives among the whole catalogue."""

from typing import NamedTuple

import numpy as np

from widedeep.data.hashing import KeyIndex, mix
from widedeep.data.keys import EMPTY
from widedeep.data.rows import Rows
from widedeep.model.ranking import Ranker
from widedeep.model.scoring import Scorer
from widedeep.training.metrics import Metrics
from widedeep.training.ranking import catalogue_metrics

RANKED_PAIRS, LEAST_RANKED_USERS = 100_000_000, 1000


class Ranked(NamedTuple):
    users: np.ndarray
    """For each row, its user's number."""
    ranks: np.ndarray
    """For each row. NaN unless it is a positive that could be expected; infinite if the catalogue lacks it."""
    tops: list[np.ndarray]
    candidates: np.ndarray
    k: int
    catalogue: int

    def metrics(self, rows: np.ndarray | None = None, brief: bool = False) -> Metrics:
        """As `AsLogged.metrics`. None of these is slow, so `brief` leaves none out."""
        rows = np.arange(len(self.ranks)) if rows is None else rows
        judged = rows[~np.isnan(self.ranks[rows])]
        shown = np.unique(np.concatenate([[], *(self.tops[user] for user in np.unique(self.users[judged]))]))
        metrics = catalogue_metrics(self.users[judged], self.ranks[judged], self.candidates, self.k)
        return {"rows": len(rows)} | metrics | {f"coverage_at_{self.k}": len(shown) / self.catalogue}


def rank_positives(scorer: Scorer, rows: Rows, k: int, warnings: list[str]) -> Ranked:
    """Each user's unseen items are ranked once, as at their first positive row."""
    pairing, logged = scorer.pairing, scorer.trained.logbook.latest["item"]
    ranker = Ranker(scorer, pairing.items(pairing.catalogue(logged), logged))
    user_keys, item_keys = rows.keys(pairing.user.column), rows.keys(pairing.item.column)
    relevant = _first_positives(scorer, rows, user_keys, item_keys)

    firsts = relevant[np.unique(user_keys[relevant], return_index=True)[1]]
    if len(firsts) > (most := max(LEAST_RANKED_USERS, RANKED_PAIRS // ranker.items.rows)):
        warnings.append(f"The catalogue was ranked for a sample of {most:,} of the {len(firsts):,} users.")
    firsts = np.sort(firsts[:most])  # they were in the order of their hashes, so any first few are a fair sample
    users, items = KeyIndex(user_keys[firsts]).find(user_keys), ranker.find(item_keys)
    order = np.argsort(users, kind="stable")
    rows_by_user = iter(np.split(order, users[order].searchsorted(np.arange(len(firsts))))[1:])

    ranks, tops, candidates = np.full(len(rows), np.nan), [], []
    for block in rows.where(np.isin(np.arange(len(rows)), firsts)).blocks:
        for contexts, logits in ranker.logits(pairing.contexts(block)):
            owners, seen, just_then = ranker.seen(contexts)
            for user, (scores, own) in enumerate(zip(logits, rows_by_user, strict=False)):
                mine = slice(*owners.searchsorted([user, user + 1]))
                # What was met in that very second is past, unless it is among the rows being evaluated.
                met, wanted = seen[mine], items[own]
                is_wanted = np.isin(met, wanted)
                stays = just_then[mine] & is_wanted
                left_out = met[~stays]
                scores[left_out] = -np.inf
                ranking = np.argsort(-scores, kind="stable")
                places = np.append(np.argsort(ranking), np.inf)
                places[left_out] = np.nan
                ranks[own] = places[wanted]
                candidates.append(len(scores) - len(left_out))
                tops.append(ranking[: min(k, candidates[-1])])
    ranks[~np.isin(np.arange(len(rows)), relevant)] = np.nan
    return Ranked(users, ranks, tops, np.array(candidates), k, ranker.items.rows)


def _first_positives(scorer: Scorer, rows: Rows, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The first positive row of each user and item, in time order."""
    clock = scorer.encoder.clock
    order = np.argsort(rows.column(clock.times), kind="stable") if clock else np.arange(len(rows))
    order = order[(rows.column(scorer.label.positive) & (users != EMPTY))[order]]
    return order[np.sort(np.unique(mix(users, items)[order], return_index=True)[1])]
