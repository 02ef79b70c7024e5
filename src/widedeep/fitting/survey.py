"""A first look at the data: where each column is, what part it plays, and a profile of a sample of its cells."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from widedeep.data.cells import all_bytes
from widedeep.data.conventions import UNTRAINED, Conventions, Usual
from widedeep.data.expressions import columns_in, is_expression
from widedeep.data.frames import held
from widedeep.data.objects import expand_objects, with_fields
from widedeep.data.opening import DataLike, fill_optional, open_sources
from widedeep.data.reader import Reader
from widedeep.data.sampling import sample_all, sample_head
from widedeep.data.source import Source, name_key
from widedeep.data.tables import own_name
from widedeep.errors import InputError, listing, suggestion
from widedeep.fitting.profile import Profile
from widedeep.fitting.roles import item_columns, split_context
from widedeep.spec import Format, Queried, Spec, Table, build_spec


@dataclass(frozen=True)
class Inputs:
    """The data of a run, as files or as tables in memory."""

    train: DataLike = None
    valid: DataLike = None
    test: DataLike = None
    tables: Mapping[str, DataLike] = field(default_factory=dict)
    events: Mapping[str, DataLike] = field(default_factory=dict)

    withheld: np.ndarray | None = None
    """Rows of `train` to pass over."""

    def __post_init__(self) -> None:
        """Each is read more than once, which a stream can't be."""
        for name in "train", "valid", "test":
            object.__setattr__(self, name, held(getattr(self, name)))
        for name in "tables", "events":
            object.__setattr__(self, name, {key: held(data) for key, data in getattr(self, name).items()})

    def or_from(self, spec: Spec, may_lack: bool = False) -> Inputs:
        """What isn't given is taken from the spec. A warm start `may_lack` any of it."""
        train, valid, test = [
            given if (given := getattr(self, key)) is not None else getattr(spec.data, key) or None
            for key in ("train", "valid", "test")
        ]
        if train is None and not may_lack:
            raise InputError("No data to train on. Name the files after the command, or set data.train in the spec.")
        if test is not None and (spec.split.test_days or spec.split.latest):
            raise InputError("`split` and --test both give test rows. Keep one.")
        others = []
        for kind, given, known in ("tables", self.tables, spec.tables), ("events", self.events, spec.events):
            if unknown := [name for name in given if name not in known]:
                raise InputError(f"The spec has no [{kind}.{unknown[0]}] to say how that data is read. Add it.")
            lacking = [name for name, options in known.items() if name not in given and not options.data]
            if lacking and not may_lack:
                raise InputError(f"{kind}.{lacking[0]} has no `data`. Name its files there.")
            others.append(
                {name: given.get(name, options.data) for name, options in known.items() if name not in lacking}
            )
        return Inputs(train, valid, test, others[0], others[1], self.withheld)


@dataclass(frozen=True)
class Survey:
    spec: Spec
    """With the log's roles and the tables' columns settled."""
    files: list[Source]
    label: Profile
    columns: dict[str, Profile]
    """What features may read: the log's context, and the side tables' columns."""
    feedback: dict[str, Profile]
    events: dict[str, dict[str, Profile]]
    event_files: dict[str, list[Source]]


def survey(spec: Spec, inputs: Inputs, usual: Usual = UNTRAINED) -> Survey:
    log, labels = spec.log, [spec.label, *([spec.weight] if spec.weight else [])]
    hints = [
        *labels,
        *log.roles,
        *spec.feature_columns(),
        *(key for t in spec.tables.values() for key in t.on or t.key),
        *(column for column in spec.event_columns() if "." in column),
    ]
    files = Reader(spec.data, usual=usual).files(inputs.train, hints)
    if not spec.features:
        _expand_log(spec, files)
    joined_already = {column for table in spec.tables.values() for column in table.columns or ()}
    for file in files:
        fill_optional(file, [column for column in spec.feature_columns() if column not in joined_already], usual)
    data = with_types(spec.data, files, [*labels, *log.roles, *spec.event_columns()])
    sources = Reader(data, log.time_zone, usual=usual).queried(files, [*labels, *log.roles])
    first = files[0]

    def spelt(column: str) -> str:
        return first.columns[first.find(column)] if first.has(column) else column

    def reads(name: str | None) -> list[str]:
        return [] if not name else [spelt(c) for c in ([name] if first.has(name) else columns_in(name))]

    tables, columns = _survey_tables(spec, inputs, first, usual)
    joined = {name_key(column) for table in tables.values() for column in table.columns or ()}
    keys = [spelt(key) for table in tables.values() for key in table.on if name_key(key) not in joined]
    roles = {role: spelt(column) for role in ("user", "item") if (column := getattr(log, role))}
    outcome, needed = reads(spec.label), list(dict.fromkeys([*roles.values(), *keys]))
    if spec.features:
        own = [c for c in spec.feature_columns(of_rows=True) if name_key(c) not in joined and c != log.time]
        if lacking := [column for column in own if not first.has(column) and tables]:
            raise InputError(
                f"A feature reads {lacking[0]!r}, which neither the log nor a side table has."
                f"{suggestion(lacking[0], there := [*first.columns, *columns])} They have {listing(there, 40)}."
            )
    else:
        dropped, dropped_from_tables = _dropped(spec, first, joined)
        taken = {*(spelt(column) for column in labels), *reads(log.time), *dropped}
        own = [column for column in first.offered if column not in taken]
        columns = {c: p for c, p in columns.items() if name_key(c) not in dropped_from_tables}

    remembered = [c for c in spec.feature_columns() if c not in own and first.has(c) and c != log.time]
    sampler = sample_head if spec.features and spec.task and not log.item else sample_all
    profiles = _profiles(sources, [spec.label, *own, *roles.values(), *remembered], data, "data", sampler)
    user, item = (profiles.get(roles.get(role, "")) for role in ("user", "item"))
    context, feedback = split_context(spec, first, {name: profiles[name] for name in own}, needed, outcome, user, item)
    settled: dict[str, Any] = {"data": data, "tables": tables} | {f"log.{role}": name for role, name in roles.items()}
    if roles and not spec.features:
        settled |= {
            "log.context": list(dict.fromkeys(c for c in (*context, *keys) if c not in roles.values())),
            "log.feedback": list(feedback),
        }
    if user and item and log.item_columns is None:
        keyed = _profiles(sources, keys, data, "data") if not set(keys) <= set(profiles) else {}
        settled["log.item_columns"] = item_columns(keyed | context, user, item)

    events, files_of_events = {}, {}
    for name in inputs.events:
        options = spec.events[name]
        with options_in(f"events.{name}"):
            event_files = Reader(options, usual=usual).files(inputs.events[name], [*hints, *spec.event_columns(name)])
            if not spec.features:
                expand_objects(event_files)
        files_of_events[name] = event_files
        options = with_types(options, event_files, [*log.roles, *spec.event_columns(name)])
        event_sources = Reader(options, log.time_zone, usual=usual).queried(event_files, [log.time or ""])
        wanted = [] if spec.features else [c for c in event_files[0].offered if name_key(c) != name_key(log.time or "")]
        events[name] = _profiles(event_sources, wanted, options, f"events.{name}") if wanted else {}
        settled["events"] = settled.get("events", spec.events) | {name: options}
    return Survey(
        build_spec(spec, settled),
        files,
        profiles[spec.label],
        context | columns | {c: profiles[c] for c in remembered},
        feedback,
        events,
        files_of_events,
    )


def _expand_log(spec: Spec, files: Sequence[Source]) -> None:
    """Offer objects' fields as columns, but not of an object that the spec names as a whole, or makes the label of."""
    first = files[0]
    read = [
        column
        for name in filter(None, (spec.label, spec.weight, *spec.log.roles))
        for column in ([name] if first.has(name) or not is_expression(name, first.columns) else columns_in(name))
    ]
    dropped_whole = [column for column in spec.search.drop if first.has(column)]
    expand_objects(files, {*map(name_key, (*read, *dropped_whole, *_named_columns(spec)))})


def _named_columns(spec: Spec) -> list[str]:
    """The columns that the spec says what to make of."""
    search = spec.search
    return [*spec.columns, *search.categorical, *search.text, *search.image, *spec.feature_columns()]


def _dropped(spec: Spec, log: Source, joined: set[str]) -> tuple[list[str], set[str]]:
    """The log's columns that are dropped, and those of the `joined` `name_key`s. An object's fields go with it."""
    own, others = [], set()
    for column in spec.search.drop:
        key = name_key(column)
        if log.has(column) or key in joined:
            matched = {key} & joined
        else:
            matched = {each for each in joined if each.startswith(f"{key}.")}
        if log.has(column) or not matched:  # `find` refuses a name that is nowhere
            own += with_fields(log, log.columns[log.find(column)])
        others |= matched
    return own, others


def with_types[Q: Queried](options: Q, files: Sequence[Source], names: Iterable[str]) -> Q:
    """With a type for each column that the filter reads, or that those of these names do which are SQL."""
    first = files[0]
    expressions = [name for name in names if not first.has(name) and is_expression(name, first.columns)]
    typed = set(map(name_key, options.types))
    read = [column for sql in (*expressions, *filter(None, [options.where])) for column in columns_in(sql)]
    if not (untyped := [column for column in read if name_key(column) not in typed]):
        return options
    types = {name: profile.sql_type for name, profile in _profiles(files, untyped, options, "data").items()}
    return options.model_copy(update={"types": options.types | types})


def _survey_tables(
    spec: Spec, inputs: Inputs, log: Source, usual: Usual
) -> tuple[dict[str, Table], dict[str, Profile]]:
    """Each table with its `on` and its columns' joined names, and those columns' profiles."""
    # A listed feature that read a table's column before folders gave columns must go on reading that one.
    shadowed = log.partitions if usual.rules.edition < 2 else set()
    taken, tables, profiles = set(map(name_key, set(log.columns) - shadowed)), dict[str, Table](), dict[str, Profile]()
    read = {
        name_key(c): c for c in [*spec.feature_columns(), *(k for t in spec.tables.values() for k in t.on or t.key)]
    }
    for name, options in spec.tables.items():
        if name not in inputs.tables:  # a warm start keeps its parent's
            tables[name], taken = options, taken | set(map(name_key, options.columns or ()))
            continue
        with options_in(f"tables.{name}"):
            listed = [column.removeprefix(f"{name}.") for column in options.columns or ()]
            sources = open_sources(inputs.tables[name], options, [*options.key, *listed])
            if options.columns is None:
                expand_objects(sources, {name_key(each.removeprefix(f"{name}.")) for each in _named_columns(spec)})
        first, on = sources[0], options.on or options.key
        keys = {first.columns[first.find(column)] for column in options.key}
        if lacking := [column for column in on if name_key(column) not in taken]:
            raise InputError(
                f"The table {name!r} is joined on {lacking[0]!r}, which isn't in {log.name} or in a table before it."
                f"{suggestion(lacking[0], log.columns)} Name the column that holds its key in tables.{name}.on."
            )
        if options.columns is None:
            offered = [column for column in first.offered if column not in keys]
        else:
            offered = [first.columns[first.find(own_name(first, name, column))] for column in options.columns]
        joined = {}
        for column in offered:
            is_prefixed = name_key(column) in taken or name_key(f"{name}.{column}") in read
            called = f"{name}.{column}" if is_prefixed else column
            joined[column] = read.get(name_key(called), called)
        taken |= set(map(name_key, joined.values()))
        tables[name] = options.model_copy(update={"on": on, "columns": tuple(joined.values())})
        found = _profiles(sources, offered, options, f"tables.{name}") if offered else {}
        profiles |= {joined[column]: profile.named(joined[column]) for column, profile in found.items()}
    return tables, profiles


def _profiles(
    sources: Sequence[Source], columns: Iterable[str], format: Format, home: str, sampler: Any = sample_all
) -> dict[str, Profile]:
    with options_in(home):
        sample = sampler(sources, list(dict.fromkeys(columns)))
    if not sample.rows:
        raise no_rows(sources, format)
    is_csv = sources[0].separator in (",", None)
    profiles = {
        name: Profile(name, cells, sample.rows, home, format.decimal, missing=format.missing, is_csv=is_csv)
        for name, cells in sample.columns.items()
    }
    dotted = [each for each in profiles.values() if each.is_text and b"." in all_bytes(each.cells) and each.is_number]
    undecided = [each for each in dotted if not each.decimal]
    if undecided and sources[0].separator:
        conventions = Conventions(format, UNTRAINED, sources[0].separator)
        conventions.observe([each.cells for each in profiles.values() if each.is_text and each.is_number], {})
        profiles |= {each.name: replace(each, file_decimal=conventions.decimal) for each in undecided}
    return profiles


@contextmanager
def options_in(home: str) -> Iterator[None]:
    """The readers' advice names options of `data`. A side table or an event table has its own."""
    try:
        yield
    except InputError as error:
        raise InputError(
            re.sub(
                r"\bdata\.(?=encoding|decimal|day_first|names|types|missing|quotes)", lambda _: f"{home}.", str(error)
            )
        ) from None


def no_rows(sources: Sequence[Source], format: Format) -> InputError:
    if where := getattr(format, "where", None):
        return InputError(f"No row of {sources[0].name} meets the condition {where!r}. Check it.")
    return InputError(f"{sources[0].name} has a header but no rows. Check that it is the right data.")
