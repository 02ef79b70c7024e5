"""From what a user passes as data to blocks: opened, renamed, filtered, parsed, and joined to the side tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from widedeep.data.blocks import Block, Reading, read_blocks
from widedeep.data.conventions import UNTRAINED, Conventions, Usual
from widedeep.data.expressions import columns_in, is_expression
from widedeep.data.opening import DataLike, fill_optional, open_sources
from widedeep.data.source import Source
from widedeep.data.sql import Query
from widedeep.data.tables import SideTables
from widedeep.spec import Events, Queried


@dataclass(frozen=True)
class Reader:
    options: Queried
    zone: str = "UTC"
    tables: SideTables = field(default_factory=SideTables)
    usual: Usual = UNTRAINED

    def files(self, data: DataLike, hints: Iterable[str], optional: Sequence[str] = ()) -> list[Source]:
        """The sources with no SQL applied. `hints` are names that their headers may have."""
        renames = self.options.rename if isinstance(self.options, Events) else {}
        expected = [*hints, *self.options.types, *renames, *filter(None, [self.options.where])]
        sources = open_sources(data, self.options, expected, optional, self.usual)
        for source in sources:
            source.rename({old: new for old, new in renames.items() if source.has(old) or not source.has(new)})
        return sources

    def gives(self, source: Source, column: str) -> bool:
        """Whether the source has the column, or all that it is computed from."""
        if source.has(column):  # under edition 1 folders gave no columns, and a model then scores as it did
            return self.usual.rules.edition >= 2 or column not in source.partitions
        readable = [name for name in self.options.types if source.has(name)]
        return bool(readable) and is_expression(column, readable)

    def queried(self, sources: Sequence[Source], columns: Sequence[str]) -> list[Source]:
        """The sources, filtered, and each checked to have these columns or able to compute them."""
        options, queried = self.options, []
        for source in sources:
            fill_optional(source, [*columns, *options.types], self.usual)
            lacking = [column for column in dict.fromkeys(columns) if not source.has(column)]
            computed = [name for name in lacking if is_expression(name, list(options.types))]
            if computed or options.where:
                for column in (c for sql in (*computed, *filter(None, [options.where])) for c in columns_in(sql)):
                    source.find(column)
                conventions = Conventions(options, self.usual, source.separator)
                source = Query(source, computed, options.where, options.types, self.zone, conventions)
            for column in columns:
                source.find(column)
            queried.append(source)
        return queried

    def open(self, data: DataLike, readings: Iterable[Reading]) -> list[Source]:
        """Sources that can give these readings."""
        columns = [reading.column for reading in self.tables.own(readings)]
        return self.queried(self.files(data, columns), columns)

    def blocks(self, sources: Sequence[Source], readings: Sequence[Reading]) -> Iterator[Block]:
        for block in read_blocks(sources, self.tables.own(readings), self.options, self.usual):
            yield self.tables.joined(block, readings)
