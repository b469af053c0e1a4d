"""Reading a local file once: its unpacked bytes, and its checksum for the provenance."""

import gzip
import hashlib
import io
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

from specodds.data import limits
from specodds.exceptions import InputError
from specodds.files import StrPath, note_input

_GZIP_MAGIC = b"\x1f\x8b"
_UNPACK_STEP = 2**22


@dataclass(frozen=True)
class InputFile:
    role: str
    """spectrum, background, rmf or arf."""
    path: str
    """As the user gave it, or as it was found from a header."""
    location: Path
    """Absolute, so that it outlives a change of directory."""
    sha256: str
    """Of the file as stored, packed or not."""

    def provenance(self) -> dict[str, str]:
        return {"role": self.role, "path": self.path, "sha256": self.sha256}


def read_file(path: StrPath, role: str) -> tuple[InputFile, memoryview]:
    """The record of a file and its contents, unpacked if they are gzipped."""
    file = Path(path)
    try:
        if not file.is_file():
            raise InputError(f"The {role} {os.fspath(path)} {_why_no_file(file)}")
        note_input(path)
        limits.check_size(path, file.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        stored = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its name and permissions.") from error
    contents = _unpack(stored, path) if stored.startswith(_GZIP_MAGIC) else stored
    if not contents:
        raise InputError(f"{path} is empty. Copy or make the file again.")
    record = InputFile(role, os.fspath(path), file.absolute(), hashlib.sha256(stored).hexdigest())
    return record, memoryview(contents)


def _why_no_file(file: Path) -> str:
    if file.is_dir():
        return "is not a file but a folder. Name a file in it."
    if file.exists():
        return "is not a file. Give the path of a local file."
    if Path(f"{file}.gz").is_file():
        return f"does not exist. Did you mean {file}.gz?"
    return "does not exist. Give the path of a local file."


def _unpack(packed: bytes, path: StrPath) -> bytearray:
    source, contents = io.BytesIO(packed), bytearray()
    try:
        with gzip.GzipFile(fileobj=source) as stream:
            while piece := stream.read(_UNPACK_STEP):
                contents += piece
                limits.check_size(path, len(contents), limits.MAX_FILE_BYTES, "or more bytes unpacked")
                # Judged on the part read so far, so that a bomb of any size is stopped early.
                if len(contents) > max(limits.ANY_GZIP_MAY_UNPACK_TO, limits.MAX_GZIP_RATIO * source.tell()):
                    raise InputError(
                        f"{path} unpacks to more than {limits.MAX_GZIP_RATIO} times its size. "
                        "If it is genuine, unpack it with gunzip first."
                    )
    except (EOFError, OSError, zlib.error) as error:
        raise InputError(f"{path} is a cut-off or damaged gzip file. Copy or download it again.") from error
    return contents
