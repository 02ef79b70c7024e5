"""Delta, Iceberg and Hudi tables, which mustn't be read as plain folders.

Such a table keeps the files of rows that it has deleted or replaced. Only its log says which files are live.
"""

from collections.abc import Sequence
from contextlib import suppress

from pyarrow import fs

from widedeep.data.files import File
from widedeep.errors import InputError

HOW_TO_READ = {
    "Delta": "deltalake.DeltaTable(path).to_pyarrow_dataset()",
    "Iceberg": "table.scan().to_arrow_batch_reader(), from pyiceberg",
    "Hudi": "pyarrow.Table.from_batches(hudi.HudiTable(path).read_snapshot())",
}


def refuse_lakehouse_tables(files: Sequence[File]) -> None:
    """Raise if any of these Parquet files lies in such a table. One file that was named alone may be read."""
    if len(files) == 1 and files[0].found_by == "name":
        return
    folders = {path: file.filesystem for file in files for path in file.path.parents if "=" not in path.name}
    for path, filesystem in folders.items():
        if path.name and (kind := _table_format(File(filesystem, path, str(path), fs.FileType.Directory))):
            raise InputError(
                f"{path} is a table in the {kind} format, whose folder also holds rows that were deleted. Export its "
                f"live rows to plain Parquet or, in Python, pass {HOW_TO_READ[kind]}."
            )


def _table_format(folder: File) -> str | None:
    with suppress(InputError):  # a folder above the data may be closed to this user
        if folder.child("_delta_log").is_folder:
            return "Delta"
        if folder.child(".hoodie").is_folder:
            return "Hudi"
        metadata = folder.child("metadata")
        if metadata.is_folder and any(".metadata.json" in file.path.name for file in metadata.children()):
            return "Iceberg"
    return None
