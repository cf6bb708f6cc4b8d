"""One Parquet file, with the columns that the names of its folders give it (`year=2024/`)."""

from collections.abc import Collection, Iterator, Sequence
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from gpushap.readers.spelling import Spelling, TypedSpelling
from gpushap.runtime.storage import Place, digest_of

_BATCH_CELLS = 1 << 20
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetFile:
    is_typed = True

    def __init__(self, path: Place, spelling: Spelling, folders: Sequence[str]) -> None:
        self.path, self._spelling = path, spelling
        with self._open() as file:
            stored, self.n_rows = file.schema_arrow, file.metadata.num_rows
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self.largest_group = max((group.num_rows for group in groups), default=0)
        pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
        self._constants = {name: value for name, value in pairs if name not in stored.names}
        self.schema = pa.schema([*stored, *(pa.field(name, pa.string()) for name in self._constants)])
        self.header: list[str] = self.schema.names
        index = (stored.pandas_metadata or {}).get("index_columns", [])
        self.row_labels = [*self._constants, *(name for name in index if isinstance(name, str))]

    def _open(self) -> pq.ParquetFile:
        # Read through a buffer, a row group of any size takes little memory.
        return pq.ParquetFile(
            self.path.path,
            buffer_size=1 << (18 if self.path.is_local else 22),
            pre_buffer=False,
            filesystem=self.path.system,
        )

    def spelling(self, numeric: Sequence[int]) -> Spelling:
        return TypedSpelling(**vars(self._spelling))

    def survey(self) -> tuple[str, int]:
        """A digest of the file, and its rows."""
        digest = digest_of(self.path)
        digest.update(repr(self._constants).encode() * bool(self._constants))
        return digest.hexdigest(), self.n_rows

    def batches(
        self, places: Sequence[int], start: int, n_numeric: int, floats: Collection[int] = ()
    ) -> Iterator[tuple[int, list[pa.Array]]]:
        """Those columns, with each batch's first row. Row groups that end before `start` are not read."""
        names = [self.header[place] for place in places]
        stored = [name for name in dict.fromkeys(names) if name not in self._constants]
        with self._open() as file:
            row, groups = 0, range(file.num_row_groups)
            while len(groups) > 1 and row + (size := file.metadata.row_group(groups[0]).num_rows) <= start:
                row, groups = row + size, groups[1:]
            size = max(_BATCH_CELLS // len(names), 1024)
            for batch in file.iter_batches(size, groups, stored, use_threads=False) if groups else ():
                yield row, [self._column(batch, name) for name in names]
                row += len(batch)

    def _column(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        if (value := self._constants.get(name)) is None:
            return batch.column(name)
        return pa.repeat(pa.scalar(None if value == _NULL_PARTITION else value, pa.string()), len(batch))
