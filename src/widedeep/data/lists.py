"""Lists that are written into one cell of text.

Items stand between separators, as in `a|b`, or in brackets: JSON's and Python's `["a", "b"]`, Spark's `[a, b]`,
NumPy's `[1 2]` and PostgreSQL's `{a,"b c"}`. An item may carry a weight, as in `news:0.3`.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.canonical import canonical_text
from widedeep.data.cells import all_bytes, matches, rewritten
from widedeep.data.rules import CURRENT, Rules

BRACKETED = r"(?s:\[.*\]|\{.*\})"
WEIGHTED_ITEM = r"(?s:(?P<name>.*\S)\s*:\s*(?P<weight>[+-]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?|NaN|nan))"
_CLOSES_EARLY = r"""(?s:.[^"'\[\]{}]*[\]}].+)"""
"""As `{a}|{b}` does, which is two items and not one list in brackets."""
_END = "\0"
"""What separates all items once the brackets are off."""
_ITEM = r"""(?s)\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|(?:null|NULL|None|nan)\s*(?:,|$)|([^,]+))\s*,?|,"""
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)


def split_lists(cells: pa.Array, separator: str, rules: Rules = CURRENT) -> pa.Array:
    """Each cell's items, as a list of texts."""
    text, codes = canonical_text(cells, rules)
    content = all_bytes(text)
    if b"[" in content or b"{" in content:
        if rules.edition >= 2:
            bracketed, items = matches(text, BRACKETED) & ~matches(text, _CLOSES_EARLY), _unbracketed(text)
        else:
            bracketed, items = matches(text, r"\[.*\]"), _unbracketed_in_edition_1(text)
        text, separator = pc.if_else(bracketed, items, pc.replace_substring(text, separator, _END)), _END
    return pc.split_pattern(text, separator).take(codes)


def split_weights(items: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The names and the weights of items such as `news:0.3`. An item with no weight has 1, and NaN counts as 0."""
    has_weight = matches(items, WEIGHTED_ITEM)
    name, weight = pc.extract_regex(items, f"^{WEIGHTED_ITEM}$").flatten()
    weights = pc.if_else(has_weight, pc.replace_substring(weight, ",", "."), "1").cast(pa.float64()).to_numpy()
    return pc.if_else(has_weight, name, items), np.nan_to_num(weights).clip(-1e18, 1e18).astype(np.float32)


def _unbracketed(text: pa.Array) -> pa.Array:
    inner = pc.utf8_slice_codeunits(text, 1, -1)
    is_numpy = matches(inner, r"([\d\s.eE+-]|nan|inf|True|False)*")
    inner = pc.if_else(is_numpy, pc.replace_substring_regex(inner, r"\s+", ","), inner)
    items = pc.replace_substring_regex(inner, _ITEM, r"\1\2\3" + _END)
    return rewritten(items, matches(inner, r"""(?s:.*["'].*\\.*)"""), _unescaped)


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)

    # JSON writes a character beyond 16 bits as two escapes, which UTF-16 joins again.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unbracketed_in_edition_1(text: pa.Array) -> pa.Array:
    inner = pc.replace_substring_regex(text, r"""^\[\s*['"]?|['"]?\s*\]$""", "")
    between_quotes = pc.replace_substring_regex(inner, r"""['"]\s*,?\s*['"]""", _END)
    between_words = pc.replace_substring_regex(inner, r"[,\s]+", _END)
    return pc.if_else(matches(text, r"""\[\s*['"].*"""), between_quotes, between_words)
