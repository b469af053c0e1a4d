"""Writing files so that nothing is lost: whole or not at all, never over another unasked, and never over an
input. Every reader calls `note_input` and every writer `atomic_write`, so no command needs its own check."""

import hashlib
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from specodds.exceptions import InputError

StrPath = str | PathLike[str]
_Identity = tuple[int, ...] | str


@dataclass
class Run:
    """The files of one command or batch. Whichever is named first, no output may be an input."""

    inputs: dict[_Identity, str] = field(default_factory=dict)
    outputs: dict[_Identity, str] = field(default_factory=dict)
    reserved: set[str] = field(default_factory=set)
    """Outputs that no other output may share."""
    is_apart: bool = False
    """A user's function in a batch, which may replace its own files like any program."""
    is_repeat: bool = False
    """Work that is done again finds its own outputs in the way. It leaves them, and goes on."""


_run: ContextVar[Run | None] = ContextVar("run", default=None)
_read: set[_Identity] = set()
_places: dict[str, dict[Path, None]] = {}
"""Where each name was read, which outlives a change of directory."""
_written: set[tuple[_Identity, Path]] = set()
"""By this process, which may replace them: a loop may write a fake spectrum, load it and write the next."""


@contextmanager
def one_run(*, apart: bool = False) -> Iterator[Run]:
    """Joins the run that is under way, if there is one and this is not `apart` from it."""
    run = (None if apart else _run.get()) or Run(is_apart=apart)
    token = _run.set(run)
    try:
        yield run
    finally:
        _run.reset(token)


def note_input(path: StrPath) -> None:
    """Protect a file that is read, or a free name under which a new file would hide an input."""
    _read.add(identity := _identity(path))
    _places.setdefault(str(Path(path)), {})[Path(path).absolute()] = None
    if run := _run.get():
        run.inputs[identity] = os.fspath(path)
        if identity in run.outputs:
            raise _is_input(run.outputs[identity])


def note_named(names: Iterable[StrPath]) -> None:
    """Protect those that are files, before they are read or in case they never are."""
    for name in names:
        if os.path.isfile(name):  # noqa: PTH113 (Path's own raises on a name that is too long)
            note_input(name)


def places_read(name: StrPath) -> list[Path]:
    """Where this process read a file of that name, the latest first; or else where the name leads now."""
    return [*reversed(_places.get(str(Path(name)), {}))] or [Path(name).absolute()]


def checksum_of(path: StrPath) -> str | None:
    """The SHA-256 of a file, if it can be read."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def spare_inputs(path: StrPath, inputs: Iterable[StrPath]) -> None:
    """Refuse a result's own `inputs`, even those that this process wrote or that another one read."""
    if os.path.exists(path) and _identity(path) in map(_identity, inputs):  # noqa: PTH110
        raise _is_input(path)


def check_writable(path: StrPath, *, overwrite: bool) -> Path:
    """Refuse a destination now, before long work is spent on its contents, and keep it for this run."""
    target = Path(path)
    with _explained(target):
        _check_free(target, overwrite)
        probe = _scratch(target)  # permissions do not tell of a read-only disk or a quota
        probe.touch()
        probe.unlink()
    if run := _run.get():
        run.outputs[_identity(target)] = str(target)
    return target


def reserve(path: StrPath, *, overwrite: bool) -> None:
    """`check_writable`, for a file that is written after this run and might bear any other output's name."""
    check_writable(path, overwrite=overwrite)
    if run := _run.get():
        run.reserved.add(os.path.realpath(path))


@contextmanager
def atomic_write(path: StrPath, *, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    target = Path(path)
    with _explained(target):
        _check_free(target, overwrite)
        scratch = _scratch(target)
        try:
            yield scratch
            _check_free(target, overwrite)
            if overwrite or not target.exists():
                scratch.replace(target)
                _written.add((_identity(target), target.absolute()))
        finally:
            scratch.unlink(missing_ok=True)


def _check_free(target: Path, overwrite: bool) -> None:
    identity, run = _identity(target), _run.get()
    is_ours = (identity, target.absolute()) in _written
    if (identity in _read and not is_ours) or (run and not run.is_apart and identity in run.inputs):
        raise _is_input(target)
    if run and os.path.realpath(target) in run.reserved:
        raise InputError(f"{target} is named for two outputs. Give each its own file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}. Create it first.")
    with suppress(FileNotFoundError):
        mode = target.stat().st_mode
        if not stat.S_ISREG(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "not an ordinary file"
            raise InputError(f"{target} is {kind}. Give a file name.")
        if not (overwrite or (run and run.is_repeat)):
            raise InputError(f"{target} exists. Choose another name, or pass --overwrite (overwrite=True).")
        os.close(os.open(target, os.O_WRONLY))  # renaming would replace even a write-protected file


def _identity(path: StrPath) -> _Identity:
    """The same through any link. Size and time tell a file from a deleted one whose inode it has taken."""
    try:
        found = Path(path).stat()
    except OSError:
        return os.path.realpath(path)
    except ValueError:  # a null character, from a damaged header
        return os.fspath(path)
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns


def _scratch(target: Path) -> Path:
    return target.with_name(f".{secrets.token_hex(6)}{target.suffix}")


def _is_input(path: StrPath) -> InputError:
    if os.path.exists(path):  # noqa: PTH110
        return InputError(f"{path} is an input, and writing to it would destroy it. Choose another name.")
    return InputError(
        f"{path} is an input's name in a header, so a new file of that name would be read in the input's "
        "place. Choose another name."
    )


@contextmanager
def _explained(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}. Try another place.") from error
