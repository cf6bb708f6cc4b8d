"""A file or folder on this machine or in object storage, through PyArrow's file systems."""

import hashlib
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TypeAlias

import pyarrow as pa
from pyarrow import fs

from gpushap.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
_SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "abfs": "abfs", "abfss": "abfss"}
# pathlib leaves one slash of the two. Options follow a question mark, which is otherwise a glob's.
_ADDRESS = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]+)://?(?P<host>[^/?]*)(?P<key>.*?)(?P<options>\?\w+=.*)?")
PENDING = "_pending"


@dataclass(frozen=True)
class Place:
    system: fs.FileSystem = field(compare=False)
    path: str  # as the file system takes it
    text: str  # as the user wrote it, without any secret

    def __str__(self) -> str:
        return self.text

    def __truediv__(self, name: str) -> "Place":
        shown = str(Path(self.text, name)) if self.is_local else f"{self.text}/{name}"
        return replace(self, path=f"{self.path.rstrip('/')}/{name}", text=shown)

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, fs.LocalFileSystem)

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    def above(self, levels: int) -> "Place":
        shown = (
            str(Path(self.text).parents[levels - 1]) if self.is_local else self.text.rsplit("/", levels)[0]
        )
        return replace(self, path=self.path.rsplit("/", levels)[0] or "/", text=shown)

    def lies_in(self, other: "Place") -> bool:
        own, outer = (
            Path(each.path).resolve() if each.is_local else Path(each.path) for each in (self, other)
        )
        return self.system.type_name == other.system.type_name and own.is_relative_to(outer)

    def info(self) -> fs.FileInfo:
        return self.system.get_file_info(self.path)

    def entries(self, recursive: bool = False) -> list[fs.FileInfo]:
        """There are none if there is no such folder."""
        return self.system.get_file_info(
            fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        )

    def open(self) -> pa.NativeFile:
        return self.system.open_input_file(self.path)

    def stream(self) -> pa.NativeFile:
        """Unpacked, if its name ends as a compressed file's does."""
        return self.system.open_input_stream(self.path, buffer_size=None if self.is_local else 8 << 20)

    def read(self) -> pa.Buffer:
        """A local file is mapped, so that what is not used stays on the disk."""
        with pa.memory_map(self.path) if self.is_local else self.open() as file:
            return file.read_buffer()

    def write(self, content: pa.Buffer | bytes, durable: bool = True) -> None:
        """It appears whole or not at all: an object when its upload ends, and a local file by renaming."""
        if not self.is_local:
            with self.system.open_output_stream(self.path, compression=None) as upload:
                upload.write(content)
            return
        pending = Path(self.path).with_name(f"{PENDING}-{uuid.uuid4().hex}")  # a folder may have many writers
        try:
            pending.parent.mkdir(parents=True, exist_ok=True)
            with pending.open("wb", buffering=1 << 16) as file:
                file.write(content)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            pending.replace(self.path)
        finally:
            pending.unlink(missing_ok=True)

    def delete(self) -> None:
        if self.info().is_file:
            self.system.delete_file(self.path)

    @contextmanager
    def as_local_file(self) -> Iterator[Path]:
        if self.is_local:
            yield Path(self.text)
            return
        with tempfile.TemporaryDirectory() as folder:
            if self.info().is_file:
                Path(folder, self.name).write_bytes(self.read())
            yield Path(folder, self.name)


def locate(address: PathLike | Place) -> Place:
    if isinstance(address, Place):
        return address
    parts = _ADDRESS.fullmatch(text := os.fspath(address))
    if parts is None or parts["scheme"] == "file":
        path = Path(re.sub(r"^file:(//)?", "", text) if parts else text).expanduser()
        return Place(fs.LocalFileSystem(), Path(os.path.abspath(path)).as_posix(), str(path))
    scheme, key = parts["scheme"].lower(), parts["key"].rstrip("/")
    shown = f"{scheme}://{re.sub(r'^[^@]*:[^@]*@', '', parts['host'])}{key}"
    if scheme not in _SCHEMES:
        raise InputError(
            f"{shown} has the unknown scheme {scheme!r}: use s3://, gs://, abfs:// or a local path"
        )
    try:
        system, root = fs.FileSystem.from_uri(f"{_SCHEMES[scheme]}://{parts['host']}{parts['options'] or ''}")
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot reach {shown}: {str(error).replace(parts['host'], '...')}") from None
    return Place(system, f"{root.rstrip('/')}{key}".lstrip("/"), shown)


def digest_of(place: Place) -> "hashlib._Hash":
    digest = hashlib.sha256()
    with place.open() as file:
        while block := file.read(8 << 20):
            digest.update(block)
    return digest
