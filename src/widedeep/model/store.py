"""The model folder. It holds data only, with no pickle and no path, so it can be moved and shared.

model.json             format version, spec, label, training summary, and the other files' checksums
weights.safetensors    the network, and its mean inputs, by feature name
features.safetensors   what each feature learned, and the fingerprints of a sample of the training rows
values.parquet         the text of each vocabulary's values, in the order of their ids
optimizer.safetensors  the optimizers' state, and the counts and ages that a warm start needs
logbook.safetensors    which items each user has met, and digests of the files that history holds
table-N.parquet        the side tables, in the spec's order
latest-ROLE.parquet    each user's and each item's latest row of the log
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from widedeep.data.conventions import Convention
from widedeep.data.publishing import check_writable, publishing
from widedeep.data.tables import SideTables, Table
from widedeep.data.threads import in_parallel
from widedeep.errors import InputError, listing
from widedeep.features.encoder import Encoder
from widedeep.features.label import Label
from widedeep.model.digests import Digests
from widedeep.model.logbook import Logbook
from widedeep.model.trained import Summary, Trained
from widedeep.network.architecture import Network
from widedeep.network.naming import by_name, packed
from widedeep.spec import Spec, revise
from widedeep.version import __version__

FORMAT, FORMAT_VERSION = "widedeep-model", 1
MANIFEST, REGISTRY = "model.json", "registry.json"
TRACKED, DIGESTS, TYPICAL = "tracked/", "digests/", "typical/"
WEIGHTS, FEATURES, VALUES, OPTIMIZER, LOGBOOK = (
    "weights.safetensors", "features.safetensors", "values.parquet", "optimizer.safetensors", "logbook.safetensors"
)  # fmt: skip
VALUES_SCHEMA = pa.schema({"feature": pa.string(), "part": pa.int32(), "values": pa.large_list(pa.string())})


def check_destination(path: Path) -> None:
    """Refuse a path unless it is free, an empty folder, or a model with nothing else in its folder."""
    check_writable(path)
    if Path.cwd().is_relative_to(path.resolve()):
        raise InputError(f"Can't save to {path}: it holds the working directory. Name a folder inside, such as model.")
    if path.resolve().parent.name == "versions" and (path.resolve().parents[1] / REGISTRY).exists():
        raise InputError(
            f"{path} is among a registry's versions, which never change. Name the registry, or another --out."
        )
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    try:
        own = {MANIFEST, ".DS_Store", *_manifest(path)["files"]}
    except InputError:
        raise InputError(f"{path} exists and isn't a model, so it won't be replaced. Choose another --out.") from None
    if others := sorted(file.name for file in path.iterdir() if file.name not in own):
        raise InputError(
            f"{path} holds {listing(others)} besides a model, so it won't be replaced. "
            "Move them out, or choose another --out."
        )


def is_part_of_model(file: Path) -> bool:
    with suppress(InputError):
        return file.name in _manifest(file.parent)["files"]
    return False


def check_whole(trained: Trained) -> None:
    if not trained.is_whole:
        raise InputError("This model was loaded for scoring only. Load it again without `for_scoring`.")


def save(trained: Trained, path: Path) -> None:
    check_destination(path)
    check_whole(trained)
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
    with publishing(path) as draft:
        draft.mkdir()
        in_parallel(lambda file: _write_arrays(arrays[file], draft / file), arrays)
        pq.write_table(_values_table(encoder), draft / VALUES, use_dictionary=False, write_statistics=False)
        for file, table in tables.items():
            pq.write_table(table.cells, draft / file)
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "written_by": f"widedeep {__version__}",
            "spec": encoder.spec.model_dump(mode="json", exclude_none=True),
            "label": asdict(encoder.label),
            "summary": asdict(trained.summary),
            "gaps": trained.gaps,
            "convention": {"decimal": trained.convention.decimal, "day_first": trained.convention.day_first},
            "last_time": trained.logbook.last_time,
            "files": _checksums(draft, sorted(file.name for file in draft.iterdir())),
        }
        (draft / MANIFEST).write_text(json.dumps(manifest | {"checksum": _digest(manifest)}, indent=1) + "\n")


def verify(path: Path, skipped: Sequence[str] = ()) -> dict[str, Any]:
    """The manifest, once it and the files have been held against their checksums."""
    manifest = _manifest(path)
    if manifest.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {manifest.get('format_version')}, and this release reads format "
            f"{FORMAT_VERSION}. Upgrade widedeep."
        )
    if manifest.pop("checksum", None) != _digest(manifest):
        raise _damaged(path, MANIFEST)
    for file, checksum in _checksums(path, [file for file in manifest["files"] if file not in skipped]).items():
        if checksum != manifest["files"][file]:
            raise _damaged(path, file)
    return manifest


def load(path: Path, for_scoring: bool = False) -> Trained:
    """`for_scoring` leaves out the optimizers' state and the values' text."""
    manifest = verify(path, skipped=(OPTIMIZER, VALUES) if for_scoring else ())
    label = Label(**manifest["label"] | {key: tuple(manifest["label"][key]) for key in ("classes", "means")})
    encoder = Encoder(revise(Spec, manifest["spec"], {}, place=str(path / MANIFEST)), label)
    learned = safetensors.numpy.load_file(path / FEATURES)
    fingerprints = learned.pop("row_fingerprints")
    for key, array in learned.items():
        name, _, part = key.rpartition("/")
        encoder.features[name].state[part] = array
    named = safetensors.numpy.load_file(path / WEIGHTS)
    typical = {name.removeprefix(TYPICAL): array for name, array in named.items() if name.startswith(TYPICAL)}
    weights = packed(named, Network.of(encoder).architecture, encoder.layout)

    optimizer = {}
    if not for_scoring:
        optimizer = safetensors.numpy.load_file(path / OPTIMIZER)
        for key in [key for key in optimizer if key.startswith(TRACKED)]:
            name, _, part = key.removeprefix(TRACKED).rpartition("/")
            encoder.features[name].tracked[part] = optimizer.pop(key)
        values = pq.ParquetFile(path / VALUES).read()
        for name, spellings in zip(values["feature"].to_pylist(), values["values"], strict=True):
            encoder.features[name].spellings.append(spellings.values)

    def table(file: str, on: Sequence[str]) -> Table:
        return Table(pq.ParquetFile(path / file).read(), on)

    spec, seen = encoder.spec, safetensors.numpy.load_file(path / LOGBOOK)
    tables = {name: table(f"table-{k}.parquet", each.on) for k, (name, each) in enumerate(spec.tables.items())}
    digests = Digests({name.removeprefix(DIGESTS): seen.pop(name) for name in list(seen) if name.startswith(DIGESTS)})
    latest = {role: table(f"latest-{role}.parquet", [getattr(spec.log, role)]) for role in ("user", "item") if seen}
    kept = SideTables(spec.tables, tables), Logbook(latest, seen, digests, manifest["last_time"]), typical
    summary, convention = Summary(**manifest["summary"]), Convention(**manifest["convention"])
    return Trained(
        encoder, weights, optimizer, summary, manifest["gaps"], fingerprints, convention, *kept, not for_scoring
    )


def identity(path: Path) -> str:
    """A short name for a model's content."""
    return str(_manifest(path).get("checksum"))[:12]


def _values_table(encoder: Encoder) -> pa.Table:
    rows = [
        pa.table([[name], [part], pa.LargeListArray.from_arrays([0, len(text)], text)], schema=VALUES_SCHEMA)
        for name, feature in encoder.features.items()
        for part, text in enumerate(feature.spellings)
    ]
    return pa.concat_tables([VALUES_SCHEMA.empty_table(), *rows])


def _manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
    except OSError as error:
        raise InputError(
            f"No model at {path}: can't read {MANIFEST} there ({error.strerror}). Pass a folder that `train` wrote."
        ) from None
    except ValueError:
        raise _damaged(path, MANIFEST) from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT or "files" not in manifest:
        raise InputError(f"{path} isn't a widedeep model. Pass a folder that `train` wrote.")
    return manifest


def _damaged(path: Path, file: str) -> InputError:
    return InputError(f"The model {path} is damaged: {file} is missing or has changed. Copy or train it again.")


def _write_arrays(named: dict[str, np.ndarray], file: Path) -> None:
    file.write_bytes(safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in named.items()}))


def _checksums(folder: Path, files: Sequence[str]) -> dict[str, str | None]:
    def checksum(file: str) -> str | None:
        if not (folder / file).is_file():
            return None
        with (folder / file).open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()

    return dict(zip(files, in_parallel(checksum, files), strict=True))


def _digest(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest).encode()).hexdigest()
