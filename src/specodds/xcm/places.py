"""Where the files of a session are, also if it was saved on another machine."""

import os
from pathlib import Path, PurePath

from specodds.data.file_names import is_none, parse_name
from specodds.exceptions import InputError


class Places:
    def __init__(self, session: str) -> None:
        self._home, self._current = Path(session).parent, PurePath()
        self._stated: dict[str, str] = {}

    def change_folder(self, name: str) -> None:
        self._current /= Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises on an unknown user)

    def stated(self, name: str) -> str:
        """The name, from the folder in which the session begins."""
        return name if is_none(name) else str(self._current / os.path.expanduser(name))  # noqa: PTH111

    def find(self, stated: str, suffix: str = "") -> str:
        """From the session's folder or else the current one. A file that is in neither is looked for beside
        the session, under as much of its path as exists there. `suffix` is the one that XSPEC would add."""
        if is_none(stated):
            return stated
        name = parse_name(stated)
        path = PurePath(os.path.normpath(name.path))
        tails = (self._home.joinpath(*path.parts[start:]) for start in range(1, len(path.parts)))
        for place in (self._home / name.path, self._home / path, path, *tails):
            for spelling in (str(place), f"{place}{suffix}", f"{place}.gz"):
                if os.path.isfile(spelling):  # noqa: PTH113 (Path.is_file raises on some stale paths)
                    if place not in (self._home / name.path, self._home / path, path):
                        self._refuse_namesake(spelling, str(path))
                    return spelling + name.selector
        raise InputError(f"{name.path} was not found. Put it beside the session, or correct its name.")

    def _refuse_namesake(self, found: str, stated: str) -> None:
        if (other := self._stated.setdefault(found, stated)) != stated:
            raise InputError(
                f"Neither {other} nor {stated} was found, and {found} could be either. Put each in its own "
                "folder beside the session, or correct their names."
            )
