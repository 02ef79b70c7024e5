"""From what a user passes as data to the sources that it names."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from widedeep.data.conventions import UNTRAINED, Usual
from widedeep.data.delimited import Delimited
from widedeep.data.files import File, find_files, is_paths, reading
from widedeep.data.frames import open_frame
from widedeep.data.jsonlines import JsonLines
from widedeep.data.lakehouse import refuse_lakehouse_tables
from widedeep.data.objects import provide_fields
from widedeep.data.parquet import Parquet
from widedeep.data.source import EmptyFileError, Source
from widedeep.errors import InputError, listing
from widedeep.spec import Format

PathLike = str | os.PathLike[str]
DataLike = Any
"""Paths or URLs of files, folders or globs; a pandas or Polars frame; an Arrow table, dataset or stream; a dictionary
of columns; or a list of dictionaries."""

DELIMITED, PARQUET, JSON_LINES = {".csv", ".tsv"}, {".parquet", ".pq"}, {".jsonl", ".ndjson", ".json"}
UNREADABLE = {".xlsx", ".xls", ".ods", ".zip", ".pkl", ".feather", ".arrow", ".avro", ".orc", ".snappy", ".deflate"}
_SURELY_TABLES = DELIMITED | PARQUET | JSON_LINES - {".json"}
_NO_TABLE = re.compile(
    r"(?i)(readme|licen[cs]e|changelog|notes|manifest|schema|metadata)(\..*)?"
    r"|.*\.(jpe?g|png|webp|gif|bmp|tiff?|avif|svg|mp[34]|wav|pdf|docx?|md|rst|html?|py|ipynb|r|sql|sh|toml|ya?ml|crc|names)"
)
"""The names of what lies beside a table in its folder. Parts may be called anything, such as `part-0.c000`."""


def open_sources(
    data: DataLike, format: Format, expected: Sequence[str], optional: Sequence[str] = (), usual: Usual = UNTRAINED
) -> list[Source]:
    """The `expected` columns identify a header. A file that has none may lack the `optional` ones."""
    if is_paths(data):
        opened = _open_files(find_files(data), lambda file: _open_file(file, format, expected, optional, usual))
        refuse_lakehouse_tables([file for file, source in opened if isinstance(source, Parquet)])
        _add_partitions(opened)
        sources = [source for _, source in opened]
    else:
        sources = [open_frame(data)]
    if usual is UNTRAINED:  # a model knows which keys are optional
        _share_keys(sources)
    for source in sources:
        provide_fields(source, expected)
    return sources


def fill_optional(source: Source, columns: Iterable[str], usual: Usual) -> None:
    """Of these columns, add as empty those that no row of a source in JSON has, and that training rows lacked too."""
    for column in columns if source.is_keyed else ():
        if column in usual.optional and not source.has(column):
            source.fill(column, None)


def _share_keys(sources: Sequence[Source]) -> None:
    """A part in JSON lacks the keys that none of its own rows has. They are missing there, as in one whole file."""
    columns = dict.fromkeys(column for source in sources for column in source.offered)
    for source in sources:
        others = (other for other in sources if other is not source)
        if source.is_keyed and any(_share_columns(source, other) or _share_columns(other, source) for other in others):
            for column in columns:
                if not source.has(column):
                    source.fill(column, None)


def _open_file(file: File, format: Format, expected: Sequence[str], optional: Sequence[str], usual: Usual) -> Source:
    if file.is_parquet:
        return Parquet(file, usual.rules)
    if file.suffix in UNREADABLE:
        raise InputError(f"{file.name}: {file.suffix} files aren't read. Save the table as CSV, Parquet or JSON Lines.")
    with reading(file.name), file.stream() as content:
        start = content.read(4096).removeprefix(b"\xef\xbb\xbf")
    if not start.strip() and len(start) < 4000:
        raise EmptyFileError(f"{file.name} is empty. It needs at least one row.")
    is_unmarked = file.suffix not in DELIMITED | PARQUET | JSON_LINES  # Hive and BigQuery give their parts no suffix
    if file.suffix in PARQUET:
        return Parquet(file, usual.rules)
    if file.suffix in JSON_LINES or (is_unmarked and start.startswith(b'{"')):
        return JsonLines(file, is_array=start.lstrip().startswith(b"["))
    return Delimited(file, format, expected, optional, usual.rules)


def _open_files(files: Sequence[File], open_file: Callable[[File], Source]) -> list[tuple[File, Source]]:
    """The files that are parts of the table, opened.

    A folder may also hold notes and other exports. A file whose name leaves that open is a part if it has the other
    parts' columns. If not, it is passed over with a warning.
    """
    candidates = [file for file in files if _is_sure(file) or not _NO_TABLE.fullmatch(file.path.name)]
    if not candidates:
        raise InputError(
            f"None of {listing((file.path.name for file in files), 5)} is a CSV, Parquet or JSON Lines file."
        )
    sources: dict[str, Source] = {}
    failures: dict[str, InputError] = {}
    for file in candidates:
        try:
            sources[file.name] = open_file(file)
        except InputError as error:
            if _is_sure(file) and not isinstance(error, EmptyFileError):
                raise
            failures[file.name] = error
    if not (readable := [file for file in candidates if file.name in sources]):
        raise next(iter(failures.values()))

    sample = next(filter(_is_sure, readable), None) or max(readable, key=lambda file: file.size)
    parts, passed_over = [], []
    for file in candidates:
        source, failure = sources.get(file.name), failures.get(file.name)
        is_named_as_a_part = _is_sure(file) or _are_numbered_alike(file, sample)
        if isinstance(failure, EmptyFileError):
            continue
        if failure and is_named_as_a_part:
            raise failure
        if source and (is_named_as_a_part or _share_columns(source, sources[sample.name])):
            parts.append((file, source))
        else:
            passed_over.append(file.path.name)
    if passed_over:
        parts[0][1].notes.append(f"Passed over {listing(passed_over, 5)}, as not part of the table in {sample.name}.")
    return parts


def _is_sure(file: File) -> bool:
    return file.found_by == "name" or file.suffix in _SURELY_TABLES


def _are_numbered_alike(first: File, second: File) -> bool:
    """As `part-1.xlsx` and `part-2.csv` are. Two files of the same name are more likely one table in two formats."""
    stems = [file.path.name.partition(".")[0] for file in (first, second)]
    return stems[0] != stems[1] and len({re.sub(r"\d+", "", stem) for stem in stems}) == 1


def _share_columns(source: Source, sample: Source) -> bool:
    return 2 * sum(map(sample.has, source.columns)) > len(source.columns)


def _add_partitions(opened: Sequence[tuple[File, Source]]) -> None:
    """Folders such as `country=US` give columns, unless the file has its own of that name."""
    partitions = [file.partitions for file, _ in opened]
    # A key with one value teaches nothing, and may be no part of the table at all, as in `run=3/rows.csv`.
    constant = {key for key in partitions[0] if len({each.get(key) for each in partitions}) == 1}
    for (_, source), own in zip(opened, partitions, strict=True):
        for key, value in own.items():
            if not source.has(key):
                source.fill(key, value)
                source.partitions.add(key)
        source.hidden |= source.partitions & constant
