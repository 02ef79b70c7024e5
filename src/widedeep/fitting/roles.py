"""Which of a log's columns are known before the outcome, and which of those go with the item.

A column that is filled in afterwards, such as play time, gives the label away, and nothing in its
values need show it. So in a log of users and items a column is feedback until it is named as context,
unless the log itself shows that it describes the user or the item.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from widedeep.data.source import Source, name_key
from widedeep.errors import InputError
from widedeep.fitting.profile import Profile
from widedeep.spec import Spec

Profiles = dict[str, Profile]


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
    feedback |= set(map(name_key, outcome))
    for column in columns if spec.features else [name for name in log.context or () if "*" not in name]:
        if name_key(column) in feedback:
            part = "the label" if name_key(column) == name_key(spec.label) else "feedback, or part of the label"
            raise InputError(
                f"A feature reads {column!r}, which is {part}. Remove it; a tally's `actions` may read it."
            )

    def is_context(name: str) -> bool:
        if name_key(name) in feedback:
            return False
        if spec.features or name in keys or name_key(name) in named:
            return True
        if log.context is None and (log.feedback is not None or not (user or item)):
            return True
        return log.context is None and (describes(columns[name], user, item) or describes(columns[name], item, user))

    context = {name: profile for name, profile in columns.items() if is_context(name)}
    others = {name: profile for name, profile in columns.items() if name not in context}
    return context, {name: each for name, each in others.items() if log.feedback is None or name_key(name) in feedback}


def item_columns(context: Profiles, user: Profile, item: Profile) -> list[str]:
    return [
        name for name, each in context.items() if name not in (user.name, item.name) and describes(each, item, user)
    ]


def describes(column: Profile, subject: Profile | None, other: Profile | None) -> bool:
    """Whether a subject keeps its value of the column from one row to the next, where chance would change it.

    Only rows that differ in the `other` party count: a repeated row proves nothing.
    """
    if subject is None:
        return False
    order = np.argsort(subject.codes, kind="stable")
    compared = np.diff(subject.codes[order]) == 0
    if other is not None:
        compared &= np.diff(other.codes[order]) != 0
    changes = np.count_nonzero(np.diff(column.codes[order])[compared])
    by_chance = compared.sum() * (1 - ((np.bincount(column.codes) / len(order)) ** 2).sum())
    return bool(by_chance >= 20 and changes <= 0.05 * by_chance)


def _matching(patterns: Sequence[str], source: Source) -> set[str]:
    matched = set()
    for pattern in patterns:
        found = {key for key in map(name_key, source.columns) if "*" in pattern and fnmatchcase(key, name_key(pattern))}
        matched |= found or {name_key(source.columns[source.find(pattern)])}
    return matched
