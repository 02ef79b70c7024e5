"""The ways in which programs write yes and no."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

PAIRS = [("false", "true"), ("0", "1"), ("f", "t"), ("no", "yes"), ("n", "y")]
MEANINGS = {word: meaning for pair in PAIRS for word, meaning in zip(pair, PAIRS[0], strict=True)}
"""For each word in lower case, `true` or `false`."""


def respelt(text: pa.Array, no: str = "false", yes: str = "true") -> pa.Array:
    """The texts, with every word for no and for yes replaced by these."""
    spellings = pa.array([yes if meaning == "true" else no for meaning in MEANINGS.values()])
    positions = pc.index_in(pc.utf8_lower(text), pa.array(MEANINGS.keys()))
    return pc.coalesce(spellings.take(positions), text)


def are_flags(words: Iterable[str]) -> bool:
    """Whether a column with these values holds yes and no.

    Words must come in their pairs: `N` beside `0` and `1` is more likely a third value than another way to say no.
    """
    found = {word.lower() for word in words}
    paired = {word for pair in PAIRS if found.issuperset(pair) for word in pair}
    return bool(found) and (found == paired or (len(found) == 1 and found <= MEANINGS.keys()))
