"""From a trained model to its files, and back. They hold data only, with no pickle and no path.

model.json             format version, spec, label, training summary, and the other files' checksums
weights.safetensors    the network, and its mean inputs, by feature name
features.safetensors   what each feature learned, and the fingerprints of a sample of the training rows
values.parquet         the text of each vocabulary's values, in the order of their ids
optimizer.safetensors  the optimizers' state, and the counts and ages that a warm start needs
logbook.safetensors    which items each user has met, and digests of the files that history holds
table-N.parquet        the side tables, in the spec's order
latest-ROLE.parquet    each user's and each item's latest row of the log
"""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from widedeep.data.conventions import Usual
from widedeep.data.rules import Rules
from widedeep.data.tables import SideTables, Table
from widedeep.data.threads import in_parallel
from widedeep.errors import InputError
from widedeep.features.encoder import Encoder
from widedeep.features.label import Label
from widedeep.model import folder
from widedeep.model.digests import Digests
from widedeep.model.logbook import Logbook
from widedeep.model.migrations import FORMAT_VERSION, migrated
from widedeep.model.trained import Summary, Trained
from widedeep.network.architecture import Network
from widedeep.network.naming import by_name, packed
from widedeep.spec import Spec, revise
from widedeep.version import __version__

TRACKED, DIGESTS, TYPICAL = "tracked/", "digests/", "typical/"
WEIGHTS, FEATURES, VALUES, OPTIMIZER, LOGBOOK = (
    "weights.safetensors", "features.safetensors", "values.parquet", "optimizer.safetensors", "logbook.safetensors"
)  # fmt: skip
VALUES_SCHEMA = pa.schema({"feature": pa.string(), "part": pa.int32(), "values": pa.large_list(pa.string())})


def check_whole(trained: Trained) -> None:
    if not trained.is_whole:
        raise InputError("This model was loaded for scoring only. Load it again without `for_scoring`.")


def save(trained: Trained, path: Path) -> str:
    """Write the model to a folder, in place of any model there. Returns its identity."""
    check_whole(trained)
    return folder.replace(path, partial(_write_files, trained))


def save_draft(trained: Trained, path: Path) -> None:
    """Write the model to a new folder that is the caller's alone, such as a registry's draft."""
    check_whole(trained)
    folder.write(path, partial(_write_files, trained))


def _write_files(trained: Trained, draft: Path) -> folder.Manifest:
    encoder, features = trained.encoder, trained.encoder.features
    learned = {f"{name}/{key}": array for name, feature in features.items() for key, array in feature.state.items()}
    arrays = {
        WEIGHTS: by_name(trained.weights, encoder.layout) | {TYPICAL + name: a for name, a in trained.typical.items()},
        FEATURES: learned | {"row_fingerprints": trained.fingerprints},
        OPTIMIZER: trained.optimizer
        | {f"{TRACKED}{name}/{key}": a for name, f in features.items() for key, a in f.tracked.items()},
        LOGBOOK: trained.logbook.seen
        | {f"{DIGESTS}{name}": each for name, each in trained.logbook.digests.records.items()},
    }
    tables = {f"table-{k}.parquet": trained.tables.tables[name] for k, name in enumerate(encoder.spec.tables)}
    tables |= {f"latest-{role}.parquet": table for role, table in trained.logbook.latest.items()}
    in_parallel(lambda file: _write_arrays(arrays[file], draft / file), arrays)
    pq.write_table(_values_table(encoder), draft / VALUES, use_dictionary=False, write_statistics=False)
    for file, table in tables.items():
        pq.write_table(table.cells, draft / file)
    usual = trained.conventions
    return {
        "format": folder.FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"widedeep {__version__}",
        "spec": encoder.spec.model_dump(mode="json", exclude_none=True),
        "label": asdict(encoder.label),
        "summary": asdict(trained.summary),
        "gaps": trained.gaps,
        "convention": {"decimal": usual.decimal, "day_first": usual.day_first, "rules": usual.rules._asdict()},
        "last_time": trained.logbook.last_time,
    }


def verify(path: Path) -> None:
    """Refuse a model that is damaged, or from a later release."""
    with folder.opened(path) as snapshot:
        migrated(snapshot)
        for name in snapshot.manifest["files"]:
            snapshot.read(name)


def load(path: Path, for_scoring: bool = False) -> Trained:
    """`for_scoring` leaves out the optimizers' state and the values' text."""
    with folder.opened(path) as snapshot:
        return from_snapshot(snapshot, for_scoring)


def from_snapshot(snapshot: folder.Snapshot, for_scoring: bool) -> Trained:
    saved = migrated(snapshot)
    manifest, files = saved.manifest, [FEATURES, WEIGHTS, LOGBOOK, *([] if for_scoring else [OPTIMIZER])]
    arrays = dict(zip(files, in_parallel(lambda file: safetensors.numpy.load(saved.read(file)), files), strict=True))
    label = Label(**manifest["label"] | {key: tuple(manifest["label"][key]) for key in ("classes", "means")})
    spec = revise(Spec, manifest["spec"], {}, place=str(snapshot.path / folder.MANIFEST))
    encoder = Encoder(spec, label)

    fingerprints = arrays[FEATURES].pop("row_fingerprints")
    for key, array in arrays[FEATURES].items():
        name, _, part = key.rpartition("/")
        encoder.features[name].state[part] = array
    optimizer = arrays.get(OPTIMIZER, {})
    for key, array in _taken_from(optimizer, TRACKED).items():
        name, _, part = key.rpartition("/")
        encoder.features[name].tracked[part] = array
    if not for_scoring:
        values = saved.parquet(VALUES).read()
        for name, spellings in zip(values["feature"].to_pylist(), values["values"], strict=True):
            encoder.features[name].spellings.append(spellings.values)

    def table(file: str, on: Sequence[str]) -> Table:
        return Table(saved.parquet(file).read(), on)

    tables = {name: table(f"table-{k}.parquet", each.on) for k, (name, each) in enumerate(spec.tables.items())}
    seen = arrays[LOGBOOK]
    digests = Digests(_taken_from(seen, DIGESTS))
    latest = {role: table(f"latest-{role}.parquet", [getattr(spec.log, role)]) for role in ("user", "item") if seen}
    typical, convention = _taken_from(arrays[WEIGHTS], TYPICAL), manifest["convention"]
    return Trained(
        encoder=encoder,
        weights=packed(arrays[WEIGHTS], Network.of(encoder).architecture, encoder.layout),
        optimizer=optimizer,
        summary=Summary(**manifest["summary"]),
        gaps=manifest["gaps"],
        fingerprints=fingerprints,
        conventions=Usual(convention["decimal"], convention["day_first"], Rules(**convention["rules"])),
        tables=SideTables(spec.tables, tables),
        logbook=Logbook(latest, seen, digests, manifest["last_time"]),
        typical=typical,
        is_whole=not for_scoring,
    )


def _taken_from(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """Remove the arrays whose names have this prefix, and return them without it."""
    return {name.removeprefix(prefix): arrays.pop(name) for name in list(arrays) if name.startswith(prefix)}


def _values_table(encoder: Encoder) -> pa.Table:
    rows = [
        pa.table([[name], [part], pa.LargeListArray.from_arrays([0, len(text)], text)], schema=VALUES_SCHEMA)
        for name, feature in encoder.features.items()
        for part, text in enumerate(feature.spellings)
    ]
    return pa.concat_tables([VALUES_SCHEMA.empty_table(), *rows])


def _write_arrays(named: dict[str, np.ndarray], file: Path) -> None:
    file.write_bytes(safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in named.items()}))
