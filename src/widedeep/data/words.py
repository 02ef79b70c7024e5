"""The parser of free text, which becomes a list of words.

Where a script has no spaces each character is a word, so its pairs of words are its character bigrams.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.blocks import Reading
from widedeep.data.cells import cast, distinct_text, is_list, refuse
from widedeep.data.conventions import Convention
from widedeep.data.keys import MAX_LIST_LENGTH, Keys, fingerprints
from widedeep.data.ragged import offsets_of, rows_of

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
_WORD = rf"({UNSPACED}\pM*|[!?\p{{So}}\p{{Sc}}])|[^\pL\pN\pM'\s]"
"""What stands alone, and other punctuation, which goes."""


@dataclass(frozen=True)
class AsWords(Reading):
    def parse(self, cells: pa.Array, convention: Convention) -> Keys:
        if is_list(cells):
            cells = pc.binary_join(cast(cells, pa.list_(pa.string()), "text"), " ")
        text, codes = distinct_text(cast(cells, pa.string(), "text"))
        form = convention.rules.unicode_form(compatible=True)
        if form and not pc.all(pc.string_is_ascii(text)).as_py():
            text = pc.replace_substring(pc.utf8_normalize(text, form), "\u2019", "'")
        lists = pc.utf8_split_whitespace(pc.replace_substring_regex(pc.utf8_lower(text), _WORD, r" \1 "))
        encoded = lists.flatten().dictionary_encode()
        names, items = pc.utf8_trim(encoded.dictionary, "'"), encoded.indices.to_numpy()
        present = (pc.binary_length(names).to_numpy() > 0)[items]
        lengths = np.bincount(rows_of(lists.offsets.to_numpy())[present], minlength=len(text))
        refuse((lengths > MAX_LIST_LENGTH)[codes], f"has more than {MAX_LIST_LENGTH:,} words, the limit. Shorten it.")
        return Keys(items[present], fingerprints(names), names, offsets_of(lengths))[codes]

    @property
    def stored(self) -> str:
        return f"{self.column}/words"

    def cells(self, parsed: Keys) -> pa.Array:
        return pc.binary_join(pa.LargeListArray.from_arrays(parsed.offsets, parsed.spell(parsed.codes)[0]), " ")
