"""Which of a log's columns are known before the outcome, and which of those go with the item.

A column that is filled in afterwards, such as play time, gives the label away, and nothing in its
values need show it. So in a log of users and items a column is feedback until it is named as context,
unless the log itself shows that it describes the user or the item.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from widedeep.data.objects import with_fields
from widedeep.data.source import Source, name_key
from widedeep.errors import InputError
from widedeep.fitting.profile import Profile
from widedeep.spec import Spec

Profiles = dict[str, Profile]
FIXED, FOLLOWS = 0.05, 0.5
"""The most `churn` of a column that is fixed for a user or an item, and of one that goes with the item."""


def split_context(
    spec: Spec,
    source: Source,
    columns: Profiles,
    keys: Sequence[str],
    outcome: Sequence[str],
    user: Profile | None,
    item: Profile | None,
) -> tuple[Profiles, Profiles]:
    """The context and the feedback. `keys` are needed to score a row, and `outcome` is what the label is made from."""
    log = spec.log
    named, feedback = _matching(log.context or (), source), _matching(log.feedback or (), source)
    for column in keys:
        if name_key(column) in feedback or column in outcome:
            raise InputError(
                f"Column {column!r} is a key, so it can't be feedback or part of the label. Check the spec."
            )
    if log.context is not None:
        read = [*keys, *(columns if spec.features else ())]
        if unnamed := [
            c for c in read if name_key(c) not in named | set(map(name_key, log.roles)) and c not in outcome
        ]:
            raise InputError(
                f"A feature or a side table reads {unnamed[0]!r}, which isn't in log.context, and so is feedback. "
                "If it is known before the outcome, add it there."
            )

    def is_feedback(column: str) -> bool:
        """A table may have both `x` and `X`, of which only one is the label."""
        spelt = source.columns[source.find(column)] if source.has(column) else column
        return name_key(column) in feedback or spelt in outcome

    for column in columns if spec.features else [name for name in log.context or () if "*" not in name]:
        if is_feedback(column):
            part = "the label" if name_key(column) == name_key(spec.label) else "feedback, or part of the label"
            raise InputError(
                f"A feature reads {column!r}, which is {part}. Remove it; a tally's `actions` may read it."
            )

    def is_context(name: str) -> bool:
        if is_feedback(name):
            return False
        if spec.features or name in keys or name_key(name) in named:
            return True
        if log.context is None and (log.feedback is not None or not (user or item)):
            return True
        return log.context is None and min(churn(columns[name], user, item), churn(columns[name], item, user)) <= FIXED

    context = {name: profile for name, profile in columns.items() if is_context(name)}
    others = {name: profile for name, profile in columns.items() if name not in context}
    return context, {name: each for name, each in others.items() if log.feedback is None or is_feedback(name)}


def item_columns(context: Profiles, user: Profile, item: Profile) -> list[str]:
    """A price counts though it moves: left with the context, it would tell which item the row is about."""
    others = {name: each for name, each in context.items() if name not in (user.name, item.name)}
    return [name for name, each in others.items() if churn(each, item, user) <= min(FOLLOWS, churn(each, user, item))]


def churn(column: Profile, subject: Profile | None, other: Profile | None) -> float:
    """How much a subject's value of the column changes from one row to the next, over how much chance would change it.

    Only rows that differ in the `other` party count: a repeated row proves nothing. With too few, it is 1.
    """
    if subject is None:
        return 1
    order = np.argsort(subject.codes, kind="stable")
    compared = np.diff(subject.codes[order]) == 0
    if other is not None:
        compared &= np.diff(other.codes[order]) != 0
    counts = np.bincount(column.codes)
    if compared.sum() * (1 - ((counts / len(order)) ** 2).sum()) < 20:
        return 1
    ranks, shuffled = column.ranks, np.random.default_rng(0).permutation(len(order))

    def steps(rows: np.ndarray) -> np.ndarray:
        values = column.codes if ranks is None else ranks
        changes = np.diff(values.take(rows))
        return changes != 0 if ranks is None else np.abs(changes)

    return float(steps(order)[compared].mean() / steps(shuffled).mean())


def _matching(patterns: Sequence[str], source: Source) -> set[str]:
    matched = set()
    for pattern in patterns:
        found = {key for key in map(name_key, source.columns) if "*" in pattern and fnmatchcase(key, name_key(pattern))}
        matched |= found or set(map(name_key, with_fields(source, source.columns[source.find(pattern)])))
    return matched
