"""Metrics of each user's ranking. `users` are codes from 0 up, one for each row."""

import numpy as np

from widedeep.data.hashing import mix, sorted_distinct
from widedeep.training.metrics import Metrics


def logged_metrics(
    users: np.ndarray, items: np.ndarray | None, scores: np.ndarray, positive: np.ndarray, weights: np.ndarray, k: int
) -> Metrics:
    """Each user's own rows are ranked. A user whose rows are all of one class has no ranking to judge."""
    order = np.lexsort((mix(0, np.arange(len(users))), -scores, users))  # ties fall at random, not in the file's order
    users, scores, positive, weights = users[order], scores[order], positive[order], weights[order]
    ranks = places_in_runs(users)
    aucs, mass = user_aucs(users, scores, positive, weights)
    judged = (mass > 0)[users] & positive
    metrics = {"users": int(np.count_nonzero(mass)), "gauc": float(aucs @ mass / mass.sum()) if mass.any() else None}
    metrics |= top_k_metrics(users[judged], ranks[judged], k)
    if items is not None:
        metrics[f"coverage_at_{k}"] = len(sorted_distinct(items[order][ranks < k])) / (len(sorted_distinct(items)) or 1)
    return metrics


def user_aucs(
    users: np.ndarray, scores: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's AUC, and their rows' weight, or 0 if they have no AUC. Rows are by user, best score first."""
    new = np.ones(len(users), bool)
    new[1:] = (np.diff(users) != 0) | (np.diff(scores) != 0)
    ties, owners = new.cumsum() - 1, users[new]
    gained, lost = np.bincount(ties, weights * positive), np.bincount(ties, weights * ~positive)
    positives, negatives = np.bincount(owners, gained), np.bincount(owners, lost)
    above = gained.cumsum() - gained / 2 - (positives.cumsum() - positives)[owners]
    pairs = positives * negatives
    return np.bincount(owners, lost * above) / np.where(pairs > 0, pairs, 1), (positives + negatives) * (pairs > 0)


def catalogue_metrics(users: np.ndarray, ranks: np.ndarray, candidates: np.ndarray, k: int) -> Metrics:
    """From the ranks of each user's relevant items among their `candidates` [users]; infinite if not one of them."""
    order = np.lexsort((ranks, users))
    users, ranks = users[order], ranks[order]
    others = np.maximum(candidates - np.bincount(users, np.isfinite(ranks), len(candidates)), 1)[users]
    aucs = 1 - np.minimum((ranks - places_in_runs(users)) / others, 1)
    relevant = np.bincount(users)
    gauc = float(np.mean(np.bincount(users, aucs)[relevant > 0] / relevant[relevant > 0])) if len(users) else None
    return {"users": int(np.count_nonzero(relevant)), "gauc": gauc} | top_k_metrics(users, ranks, k)


def top_k_metrics(users: np.ndarray, ranks: np.ndarray, k: int) -> Metrics:
    """Means over users, from the ranks of their relevant items. These count from 0, and are sorted by user and rank."""
    names = [f"{name}_at_{k}" for name in ("ndcg", "map", "recall", "hit_rate")]
    if not len(users):
        return dict.fromkeys(names)
    users, ideal = np.unique(users, return_inverse=True)[1], places_in_runs(users)
    hits, relevant = np.bincount(users, ranks < k), np.bincount(users)
    gains, best = (np.bincount(users, (each < k) / np.log2(each + 2)) for each in (ranks, ideal))
    precisions = np.bincount(users, (ranks < k) * (ideal + 1) / (ranks + 1))
    values: tuple[np.ndarray, ...] = gains / best, precisions / np.minimum(relevant, k), hits / relevant, hits > 0
    return {name: float(np.mean(value)) for name, value in zip(names, values, strict=True)}


def places_in_runs(ordered: np.ndarray) -> np.ndarray:
    """How many equal values come before each."""
    return np.arange(len(ordered)) - ordered.searchsorted(ordered)
