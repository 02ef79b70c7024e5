"""The dry run (Cheng et al. 2016, section 4.2): a saved model is loaded and asked as the server will ask it."""

from pathlib import Path
from typing import Any

import numpy as np

from widedeep.data.blocks import AsKeys, Block, Reading
from widedeep.data.vectors import AsVectors
from widedeep.errors import InputError
from widedeep.model import store
from widedeep.model.answering import Answerer, RequestError
from widedeep.model.scoring import Scorer

ROWS = 300


def dry_run(folder: Path, block: Block) -> tuple[Scorer | None, str | None]:
    """The model as it loads, and what is wrong with it, if anything. `block` has rows that it can read."""
    try:
        scorer = Scorer(store.load(folder, for_scoring=True))
        readings = scorer.trained.tables.own(scorer.encoder.readings)
        block = block.take(np.linspace(0, block.rows - 1, min(ROWS, block.rows)).astype(int))
        block = scorer.trained.tables.joined(Block(block.rows, block.columns), scorer.encoder.readings)
        rows: list[dict[str, Any]] = [{} for _ in range(block.rows)]
        for reading in sorted(readings, key=_share_kept):  # of a column's readings, the last decides
            parsed = block[reading]
            is_text = isinstance(reading, AsVectors) and reading.column in rows[0] and parsed.names is not None
            cells = parsed.spell(parsed.codes)[0] if is_text else reading.cells(parsed)
            for row, cell in zip(rows, cells.to_pylist(), strict=True):
                row[reading.column] = cell.isoformat() if hasattr(cell, "isoformat") else cell
        served = Answerer(scorer, limited=False).logits(rows)
    except (InputError, RequestError) as error:
        return None, f"The saved candidate can't be served: {error}"
    if not np.isfinite(served).all():
        return scorer, "The saved candidate gives scores that aren't finite."
    if not np.allclose(served, scorer.logits(block), rtol=1e-3, atol=1e-3):
        return scorer, "The saved candidate scores requests otherwise than it scores files."
    return scorer, None


def _share_kept(reading: Reading) -> int:
    """A rank by how much of a cell can be written back from this reading of it."""
    if isinstance(reading, AsVectors):
        return 2
    return int(isinstance(reading, AsKeys) and not reading.weighted)
