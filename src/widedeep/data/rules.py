"""The editions of the rules by which cells become keys and numbers.

A model knows its categories only by their keys. If a release turned a cell into another key, a saved model would
no longer know it. So a model records the rules that it was trained under, and reads by them for as long as it lives.
"""

from typing import Literal, NamedTuple


class Rules(NamedTuple):
    """The defaults are those of a new model."""

    edition: int = 2
    """Edition 1 is release 0.1.0's. `docs/files.md` lists what differs."""
    accents: Literal["composed", "decomposed", "as written"] = "composed"
    """Whether `é` is one character or two. Under PyArrow 25 and earlier, release 0.1.0 decomposed it."""

    def unicode_form(self, compatible: bool = False) -> str | None:
        """The name of the normal form. A `compatible` one also unifies ligatures and full-width letters."""
        if self.accents == "as written":
            return None
        return ("NFK" if compatible else "NF") + ("C" if self.accents == "composed" else "D")


CURRENT = Rules()
ALREADY_READ = Rules(edition=1, accents="as written")
"""For the text of keys that a model holds. It has been through the model's rules, and must stay as it is."""
