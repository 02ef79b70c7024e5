"""The one text that stands for a value, however it was stored or written.

`12`, `12.0` and `" 12"` are one value, and so is an instant in any time zone. `007` isn't `7`, and nor is the text
`1.10` the text `1.1`: both may be codes.
"""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.cells import all_bytes, cast, distinct_text, matches, refuse, rewritten
from widedeep.data.rules import CURRENT, Rules

_INSTANT = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?( ?(Z|UTC|[+-]\d\d(:?\d\d)?))?"
_SCIENTIFIC = r"-?[1-9]([.,]\d+)?[eE]\+\d\d"
_SPREADSHEET_DIGITS = 11
"""A spreadsheet shows a whole number in full up to this many digits. It rounds a longer one, as in `4.00003E+15`."""


def canonical_text(cells: pa.Array, rules: Rules = CURRENT) -> tuple[pa.Array, np.ndarray]:
    """The text of each distinct value, and each cell's position among those. An empty cell's text is `""`."""
    is_decimal = pa.types.is_decimal(cells.type)
    if pa.types.is_floating(cells.type):
        cells = _floats_as_text(cells)
    elif isinstance(cells.type, pa.TimestampType):
        cells = pc.replace_substring_regex(cells.cast(pa.string()), r"( 00:00:00)?(\.0+)?$", "")
    text, codes = distinct_text(cast(cells, pa.string(), "text"))

    content = all_bytes(text)
    if rules.edition >= 2:
        if is_decimal:
            text = without_final_zeros(rewritten(text, matches(text, ".*E.*"), _in_full))
        if b"+" in content:
            text = _without_exponents(text, codes)
        if b":" in content:
            text = rewritten(text, matches(text, _INSTANT), _in_utc)
            text = pc.replace_substring_regex(text, r"^(\d\d:\d\d:\d\d)\.0+$", r"\1")
    if b".0" in content:
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1")
    if (form := rules.unicode_form()) and not content.isascii():
        text = pc.utf8_normalize(text, form)
    return text, codes


def without_final_zeros(text: pa.Array) -> pa.Array:
    """`1.50` as `1.5`, and `2.00` as `2`."""
    return pc.replace_substring_regex(text, r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", r"\1\2")


def _floats_as_text(cells: pa.Array) -> pa.Array:
    values = cells.to_numpy(zero_copy_only=False)
    refuse(
        np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant + 1),
        "is a float too large to be an exact id: its last digits are lost. Store the column as integers or text.",
    )
    whole = pa.array(np.nan_to_num(values).astype(np.int64), mask=np.isnan(values)).cast(pa.string())
    return pc.if_else(np.abs(values - np.trunc(values)) > 0, cells.cast(pa.string()), whole)


def _without_exponents(text: pa.Array, codes: np.ndarray) -> pa.Array:
    """R writes the id 100000 as `1e+05`, which loses nothing. A spreadsheet's `4.00003E+15` has lost digits."""
    scientific = matches(text, _SCIENTIFIC)
    is_rounded = scientific.copy()
    is_rounded[scientific] = [_is_rounded(each) for each in text.filter(scientific).to_pylist()]
    refuse(
        is_rounded[codes],
        "looks like an id that a spreadsheet has rounded, so different ids have become one. Export the column "
        "again as text, or leave it out with --drop.",
    )
    return rewritten(text, scientific, _in_full)


def _is_rounded(text: str) -> bool:
    number = Decimal(text.replace(",", "."))
    digits = number.adjusted() + 1
    return digits > _SPREADSHEET_DIGITS and len(number.as_tuple().digits) < digits


def _in_full(number: str) -> str:
    return format(Decimal(number.replace(",", ".")), "f")


def _in_utc(text: str) -> str:
    with suppress(ValueError, OverflowError):  # such as 30 February, which is then just a text
        moment = datetime.fromisoformat(text.replace("UTC", "Z"))
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
        return moment.isoformat(" ").removesuffix(" 00:00:00")
    return text
