"""The task, told from a sample of the label's values."""

from collections import Counter
from difflib import get_close_matches

import numpy as np

from widedeep.features.label import NOT_A_CLASS, class_key, classes_of
from widedeep.fitting.profile import Profile
from widedeep.spec import Spec, Task

MOST_NUMBERED_CLASSES = 20
MOST_SLIPS = 4
"""Beside two large classes, a label in this few rows is taken for a mistake, and not for a third class."""


def infer_task(spec: Spec, profile: Profile) -> Task:
    if spec.positive is not None:
        return "binary"
    if spec.classes:
        return "binary" if len(spec.classes) == 2 else "multiclass"
    keys = profile.keys()
    names = keys.spell(np.arange(len(keys.distinct)))[0].to_pylist() if keys else []
    classes = classes_of(Counter(name for name in names if name.lower() not in NOT_A_CLASS))
    if keys and (len(classes) <= 2 or _are_two_classes_and_slips(names, keys.counts())):
        return "binary"  # reading will then refuse the slips, and name them
    if not profile.is_number:
        return "multiclass"
    values = np.unique(profile.numbers())
    if len(values) <= 2:  # and a slip, which reading will report
        return "binary"
    numbered = (values % 1 == 0).all() and len(values) <= min(MOST_NUMBERED_CLASSES, profile.total_rows / 10)
    return "multiclass" if numbered and np.ptp(values) < 2 * len(values) else "regression"


def _are_two_classes_and_slips(names: list[str], counts: np.ndarray) -> bool:
    sizes: Counter[str] = Counter()
    for name, count in zip(names, counts.tolist(), strict=True):
        sizes[class_key(name)] += count * (name.lower() not in NOT_A_CLASS)
    large = dict(sizes.most_common(2))
    others = {name: size for name, size in sizes.items() if name not in large}

    def is_slip(name: str, size: int) -> bool:
        is_misspelt = name.isalpha() and get_close_matches(name, list(large), n=1)
        return size <= MOST_SLIPS or bool(is_misspelt)

    slips = sum(others.values())
    are_few = 3 * slips <= min(large.values()) and slips <= max(1, sizes.total() / 100)
    return are_few and all(is_slip(name, size) for name, size in others.items())
