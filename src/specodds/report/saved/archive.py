"""The container of a saved result: a ZIP file of JSON documents and raw arrays."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np

from specodds.exceptions import InputError, SpecoddsError
from specodds.files import StrPath, atomic_write, note_input
from specodds.report.summary import printable

FORMAT, FORMAT_VERSION = "specodds result", 1
_HEADER, _ARRAY = "format.json", "$array"
_DOUBLE = np.dtype("<f8")
_MOST_INLINE = 16  # numbers, whose text is shorter than a member's entry
_ANY_MAY_UNPACK_TO, _MAX_RATIO, _MAX_BYTES = 2**24, 30, 2**31
_MAX_HEADER = 2**12


class Archive:
    """The members of a file, in memory, so that the file may go once it is open."""

    def __init__(self, members: dict[str, bytes] | None = None) -> None:
        self._members = dict(members or {})
        self.put(_HEADER, {"format": FORMAT, "format_version": FORMAT_VERSION})

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def copy(self) -> "Archive":
        return Archive(self._members)

    def put(self, name: str, document: Any) -> None:
        self._members[name] = json.dumps(document, default=self._plain, separators=(",", ":")).encode()

    def get(self, name: str) -> Any:
        allowance = _ANY_MAY_UNPACK_TO + _MAX_RATIO * sum(map(len, self._members.values()))

        def with_array(entry: dict[str, Any]) -> Any:
            nonlocal allowance
            if entry.keys() != {_ARRAY, "shape"}:
                return entry
            array = np.frombuffer(self._members[entry[_ARRAY]], _DOUBLE).reshape(entry["shape"])
            if (allowance := allowance - array.nbytes) < 0:
                raise ValueError("its arrays are used too often")
            return array

        return json.loads(self._members[name], object_hook=with_array)

    def _plain(self, value: Any) -> Any:
        """An array is named by its contents, so that figures share it."""
        if not isinstance(value, np.ndarray) or value.size <= _MOST_INLINE:
            return value.tolist()
        contents = value.astype(_DOUBLE).tobytes()
        name = f"arrays/{hashlib.sha256(contents).hexdigest()[:16]}"
        self._members[name] = contents
        return {_ARRAY: name, "shape": value.shape}

    def write(self, path: StrPath, overwrite: bool) -> None:
        size = sum(map(len, self._members.values()))
        if size > _MAX_BYTES:
            raise InputError(
                f"{path} would hold over {_MAX_BYTES:,} bytes, which is the limit. Split the work."
            )
        with atomic_write(path, overwrite=overwrite) as scratch:
            self._pack(scratch, ZIP_DEFLATED)
            if size > _most_unpacked(scratch):  # it would be taken for a bomb
                self._pack(scratch, ZIP_STORED)

    def _pack(self, path: Path, compression: int) -> None:
        with ZipFile(path, "w") as file:
            for name, contents in self._members.items():
                entry = ZipInfo(name)  # without the time of the run
                entry.external_attr = 0o644 << 16
                file.writestr(entry, contents, compression)

    @classmethod
    def read(cls, path: StrPath) -> "Archive":
        """Every member is checked against its CRC now, so that damage does not wait to be found."""
        if not os.path.isfile(path):  # noqa: PTH113 (Path's own raises on a name that is too long)
            raise InputError(f"There is no file {path}. Name one that --save or result.save wrote.")
        note_input(path)
        try:
            stream = Path(path).open("rb")  # noqa: SIM115
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
        with stream, damage_explained(path):
            if stream.read(2) != b"PK":
                raise _foreign(path)
            with ZipFile(stream) as file:
                _check_header(file, path)
                if sum(entry.file_size for entry in file.infolist()) > _most_unpacked(Path(path)):
                    raise InputError(
                        f"{path} unpacks to far more than a saved result of its size, so it was not opened. "
                        "Save the result again."
                    )
                return cls({entry.filename: _unpacked(file, entry) for entry in file.infolist()})


def figure_member(name: str) -> str:
    return f"figures/{name}.json"


@contextmanager
def damage_explained(path: StrPath) -> Iterator[None]:
    """Anyone may have written the file, and ZIP, JSON and Matplotlib each fail on nonsense in many ways."""
    try:
        yield
    except SpecoddsError:
        raise
    except Exception as error:
        cause = printable(str(error)[:80])
        raise InputError(
            f"{path} is cut off or damaged ({cause}). Copy it again, or save the result again."
        ) from error


def _check_header(file: ZipFile, path: StrPath) -> None:
    if _HEADER not in file.namelist() or file.getinfo(_HEADER).file_size > _MAX_HEADER:
        raise _foreign(path)
    header = json.loads(_unpacked(file, file.getinfo(_HEADER)))
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise _foreign(path)
    version = header.get("format_version")
    if type(version) is not int or version < 1:
        raise ValueError("no format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} is in format {version}, from a newer specodds; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade specodds."
        )


def _unpacked(file: ZipFile, entry: ZipInfo) -> bytes:
    """No more than the entry declares. Only deflate can be stopped there."""
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise ValueError("unknown compression")
    with file.open(entry) as member:
        return member.read(entry.file_size + 1)


def _most_unpacked(path: Path) -> int:
    return min(max(_ANY_MAY_UNPACK_TO, _MAX_RATIO * path.stat().st_size), _MAX_BYTES)


def _foreign(path: StrPath) -> InputError:
    return InputError(f"{path} is not a saved result. Name a file that --save or result.save wrote.")
