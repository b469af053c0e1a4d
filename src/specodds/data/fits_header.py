"""FITS headers. Astropy parses them; here its failures become messages that name the file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from specodds.data import limits
from specodds.exceptions import InputError
from specodds.quiet import without_warnings


def damaged(path: str, cause: str) -> InputError:
    return InputError(f"{path} is damaged: {cause}. Copy or make the file again.")


def cut_off(path: str) -> InputError:
    return InputError(
        f"{path} is cut off: it is shorter than its headers announce. Copy or download it again."
    )


@contextmanager
def parsing(failure: InputError) -> Iterator[None]:
    """Run Astropy without its warnings. Bad bytes make it raise errors of many types."""
    try:
        with without_warnings():
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise failure from error


class _Stream(io.RawIOBase):
    """Bytes as an open file. `BytesIO` would copy them all."""

    def __init__(self, contents: memoryview) -> None:
        self._contents = contents
        self.consumed = 0

    def read(self, size: int = -1, /) -> bytes:
        piece = bytes(self._contents[self.consumed :][:size])
        self.consumed += len(piece)
        return piece


class Header:
    """The header with which `contents` start. A keyword that is absent or blank gives the default."""

    def __init__(self, path: str, contents: memoryview) -> None:
        from astropy.io import fits

        self.path = path
        stream = _Stream(contents[: limits.MAX_HEADER_BYTES])
        with parsing(cut_off(path)):
            self._keywords = fits.Header.fromfile(stream)
        self.length = stream.consumed

    def data_bytes(self) -> tuple[int, int]:
        """The size of the data that follow, without and with their padding."""
        for axis in range(self.size("NAXIS")):
            self.size(f"NAXIS{axis + 1}")
        self.size("PCOUNT", 0)
        if abs(self.number("BITPIX", 0)) not in (8, 16, 32, 64) or self.size("GCOUNT", 1) < 1:
            raise damaged(self.path, "its keyword BITPIX or GCOUNT is missing or wrong")
        with parsing(damaged(self.path, "a header does not give the size of its data")):
            return int(self._keywords.data_size), int(self._keywords.data_size_padded)

    def text(self, key: str) -> str:
        """The value without quotes or comment; T or F if it is logical."""
        value = self._value(key)
        if isinstance(value, bool):
            return "T" if value else "F"
        return "" if value is None else str(value).strip()

    def label(self, key: str) -> str:
        return self.text(key).upper()

    def number(self, key: str, default: float) -> float:
        value = self.label(key)  # some files put their numbers in quotes
        try:
            return default if value in ("", "NONE") else float(value.replace("D", "E"))
        except ValueError:
            raise InputError(f"{self.path}: {key} is {value!r}, not a number. Correct the keyword.") from None

    def size(self, key: str, default: int = -1) -> int:
        value = float(self.number(key, default))
        if value < 0 or not value.is_integer():
            raise damaged(self.path, f"its keyword {key} is missing or not a size")
        return int(value)

    def _value(self, key: str) -> Any:
        from astropy.io.fits import VerifyError

        if key not in self._keywords:
            return None
        unreadable = damaged(self.path, f"its keyword {key} cannot be read")
        with parsing(unreadable):
            try:
                return self._keywords[key]
            except VerifyError:
                # A word without quotes has one reading, but a string with only one quote may be cut.
                self._keywords.cards[key].verify("silentfix+ignore")
                if "'" in str(self._keywords[key]):
                    raise unreadable from None
                return self._keywords[key]
