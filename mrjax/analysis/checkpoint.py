"""The folder of a job that can be killed and resumed.

Every file appears whole, by renaming, and a part's name settles its content. So a reader never
meets half a file, and two processes on one folder at worst do the same work twice.
"""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mrjax.analysis.executors import Executor
from mrjax.analysis.record import versions
from mrjax.core.checks import InputError, listed
from mrjax.gwas.fates import warn_of

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT_VERSION = 1
RESULTS = "results"
_STATE = "checkpoint"
_MANIFEST = Path(_STATE, "mrjax.json")
_COLUMNS = "columns.parquet"
_FACTS = b"mrjax"


class Checkpoint:
    """Claims `folder` for a job, or checks that the job there is the same one.

    `settings` is all that decides the results. `layout` says how the job is cut into parts, and
    that of an earlier run prevails. `data_sets` gives the schema of each folder of Parquet parts.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        job: str,
        settings: Mapping[str, Any],
        layout: Mapping[str, Any],
        data_sets: Mapping[str, pa.Schema],
    ) -> None:
        self.folder, software = Path(folder).expanduser(), versions()
        settings = json.loads(json.dumps({**settings, "mrjax version": software.get("mrjax")}))
        manifest = {"format_version": FORMAT_VERSION, "job": job, "layout": layout}
        manifest |= {"versions": software, "settings": settings}
        with _writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            taken = [name for name in (_STATE, *data_sets) if _is_taken(self.folder / name)]
            if not (self.folder / _MANIFEST).exists():  # asked second: a rival writes it first
                if taken:
                    raise InputError(
                        f"{self.folder / taken[0]} exists and is not from a {job} that can be "
                        "resumed. It was left alone; choose another --out."
                    )
                self._create(_STATE, _MANIFEST.name, json.dumps(manifest, indent=1).encode())
            stored = read_manifest(self.folder, job)
            if changes := _changes(stored["settings"], settings):
                raise InputError(
                    f"{self.folder} holds a {job} with other inputs or settings. These "
                    f"changed: {listed(changes, 5)}. Restore them, or choose another --out."
                )
            self.layout: dict[str, Any] = stored["layout"]
            for name, schema in data_sets.items():  # with no rows yet, it still has its columns
                columns, empty = self.folder / name / _COLUMNS, _as_parquet(schema.empty_table())
                if not _is_taken(self.folder / name):
                    self._create(name, _COLUMNS, empty)
                elif not is_whole(columns):
                    _publish(self.folder, columns, empty)

    def has(self, data_set: str, number: int) -> bool:
        return is_whole(part_path(self.folder, data_set, number))

    def write(self, data_set: str, number: int, table: pa.Table) -> None:
        _publish(self.folder, part_path(self.folder, data_set, number), _as_parquet(table))

    def facts(self, data_set: str, number: int) -> dict[str, Any]:
        """Those of a part, without reading its rows; none if it is absent."""
        import pyarrow.parquet

        path = part_path(self.folder, data_set, number)
        return facts_of(pyarrow.parquet.read_schema(path).empty_table()) if is_whole(path) else {}

    def forget(self, data_set: str, numbers: Iterable[int]) -> None:
        with _writing(self.folder):
            for number in numbers:
                part_path(self.folder, data_set, number).unlink(missing_ok=True)

    def _create(self, name: str, file: str, content: bytes) -> None:
        """A folder with its first file. Renaming fails if a rival's is there, and that stands."""
        draft = self.folder / f".mrjax-{uuid.uuid4().hex}"
        draft.mkdir()
        try:
            _write_through(draft / file, content)
            draft.rename(self.folder / name)
        except OSError:
            shutil.rmtree(draft)
            if not _is_taken(self.folder / name):
                raise


def add_file(folder: Path, name: str, content: bytes) -> Path:
    """Write a file that follows from the results. A copy tells it from the user's, which stays."""
    path, copy = folder / name, folder / _STATE / name
    found = path.read_bytes() if path.is_file() else None
    if not os.path.lexists(path) or (copy.is_file() and found == copy.read_bytes()):
        for target in (path, copy) if found != content else ():
            _publish(folder, target, content)
    elif found != content:
        warn_of([f"{path} exists and was left alone. Remove it to have it written again."])
    return path


def resumed(
    checkpoint: Checkpoint | None,
    data_set: str,
    executor: Executor,
    function: Callable[[Any, Any], pa.Table],
    shared: Callable[[], Any],
    item: Callable[[int], Any],
    count: int,
    first: int = 0,
) -> Iterator[pa.Table]:
    """`function(item(i), shared())` for each i below `count`, read back or else made and stored.

    The parts are numbered from `first`. Only what a missing part needs is evaluated.
    """
    numbers = range(first, first + count)
    stored = {n for n in numbers if checkpoint is not None and checkpoint.has(data_set, n)}
    items = (item(number - first) for number in numbers if number not in stored)
    fresh = executor.map(function, items, shared()) if len(stored) < count else iter(())
    for number in numbers:
        if checkpoint is not None and number in stored:
            yield read_part(part_path(checkpoint.folder, data_set, number))
            continue
        table = next(fresh)
        if checkpoint is not None:
            checkpoint.write(data_set, number, table)
        yield table


def read_manifest(folder: Path, job: str) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((folder / _MANIFEST).read_bytes())
        version = manifest["format_version"]
        if version == FORMAT_VERSION:
            found, _, _ = manifest["job"], dict(manifest["layout"]), dict(manifest["settings"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} holds no {job}: {_MANIFEST} is missing or damaged.") from None
    if version != FORMAT_VERSION:
        raise InputError(
            f"{folder} is in format {version}, and this mrjax has format {FORMAT_VERSION}. "
            "Use the mrjax that wrote it, or choose another --out."
        )
    if found != job:
        raise InputError(f"{folder} holds a {found}, not a {job}. Choose another --out.")
    return manifest


def part_path(folder: Path, data_set: str, number: int) -> Path:
    return folder / data_set / f"part-{number:07d}.parquet"


def is_whole(path: Path) -> bool:
    """A part that was cut short, as by a failed copy, counts as absent."""
    import pyarrow.parquet

    with suppress(OSError, ValueError):
        return pyarrow.parquet.read_metadata(path) is not None
    return False


def read_part(path: Path) -> pa.Table:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read()
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Remove it and run the job again.") from None


def with_facts(table: pa.Table, **facts: Any) -> pa.Table:
    """`table`, carrying what does not fit its rows."""
    text = json.dumps({"format_version": FORMAT_VERSION, **facts})
    return table.replace_schema_metadata({**(table.schema.metadata or {}), _FACTS: text})


def facts_of(table: pa.Table) -> dict[str, Any]:
    return dict(json.loads(table.schema.metadata[_FACTS]))


def _as_parquet(table: pa.Table) -> bytes:
    """Categories become plain text, which every reader takes alike."""
    import pyarrow as pa
    import pyarrow.parquet

    fields = [f.with_type(getattr(f.type, "value_type", f.type)) for f in table.schema]
    table = table.cast(pa.schema(fields, table.schema.metadata))
    table = table if _FACTS in (table.schema.metadata or {}) else with_facts(table)
    repetitive = [field.name for field in fields if not pa.types.is_floating(field.type)]
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, sink, use_dictionary=repetitive, write_page_checksum=True)
    return bytes(sink.getvalue())


def _publish(folder: Path, path: Path, content: bytes) -> None:
    """Drafts of the same file, left by a kill or being written by a rival, are then removed."""
    drafts = folder / _STATE
    stem = "draft-" + "-".join(path.relative_to(folder).parts)
    draft = drafts / f"{stem}.{uuid.uuid4().hex}"
    with _writing(folder):
        path.parent.mkdir(exist_ok=True)
        _write_through(draft, content)
        try:
            draft.replace(path)
        except FileNotFoundError:
            if not path.exists():
                raise
        for other in drafts.glob(f"{stem}.*"):
            other.unlink(missing_ok=True)


def _write_through(path: Path, content: bytes) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave the name without the content


def _is_taken(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() and not path.is_symlink() else os.path.lexists(path)


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{folder}: cannot write the results: {error.strerror}.") from None
