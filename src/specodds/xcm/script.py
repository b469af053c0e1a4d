"""The lines and words of a script, as Tcl would part them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from specodds.exceptions import InputError
from specodds.files import StrPath

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_STATEMENT = re.compile(rf"(?:{_QUOTED}|\\.|[^;#]|(?<=[^\s;])#)+|#.*|;")
_WORD = re.compile(
    rf"(?P<quoted>{_QUOTED})|\{{(?P<braced>[^{{}}]*)\}}(?!\S)|(?:\\.|\{{[^{{}}]*\}}|[^\s,])+|,"
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_PLAIN = re.compile(r"[\w./+%@-]+(\{\d+\})?")
_PARAMETER = re.compile(r"$|[-+]?\.?\d|[=/,]")
_SHOWN = 60
SUFFIX = ".xcm"
OWN_STATISTIC = "# specodds uses"
"""Begins the one comment that is read: that of a statistic which XSPEC lacks."""


class Line(NamedTuple):
    file: str
    number: int
    text: str
    answers: tuple["Line", ...] = ()
    """The lines that follow it and answer its prompts for parameters."""

    @property
    def command(self) -> str:
        return "@" if self.text.startswith("@") else self.text.split()[0].lower()

    @property
    def rest(self) -> str:
        return self.text[len(self.command) :].strip()

    def fault(self, message: object) -> InputError:
        text = " ".join(self.text.split())
        shown = text[:_SHOWN] + " ..." * (len(text) > _SHOWN)
        return InputError(f"{self.file}, line {self.number} ({shown}): {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name this line in any error."""
        try:
            yield
        except InputError as error:
            raise (error if str(error).startswith(f"{self.file}, line ") else self.fault(error)) from None


def is_session(path: StrPath) -> bool:
    return os.fspath(path).lower().endswith(SUFFIX)


def commands(file: str, text: str) -> list[Line]:
    found: list[tuple[Line, list[Line]]] = []
    for line in _lines(file, text):
        if not _PARAMETER.match(line.text):
            found.append((line, []))
        elif found:
            found[-1][1].append(line)
        elif line.text:
            raise line.fault("This is no command of XSPEC. Give a session that its `save all` wrote.")
    return [line._replace(answers=tuple(answers)) for line, answers in found]


def _lines(file: str, text: str) -> Iterator[Line]:
    pending = ""
    for number, raw in enumerate(re.split(r"\r\n|\r|\n", text.removesuffix("\n")), start=1):
        if raw.endswith("\\"):
            pending += raw[:-1] + " "
            continue
        whole, pending = (pending + raw).strip(), ""
        if not whole or whole.startswith(OWN_STATISTIC):
            yield Line(file, number, whole)
            continue
        for statement in map(str.strip, _STATEMENT.findall(whole)):
            if statement and statement[0] not in ";#":
                answers = re.split(r"&", statement) if '"' not in statement else [statement]
                yield from (Line(file, number, answer.strip()) for answer in answers)


def words(text: str) -> list[str]:
    """Parted by spaces or commas. A place that commas skip gives an empty word."""
    found, after_comma = [], True
    for match in _WORD.finditer(text):
        if match[0] == ",":
            found += [""] * after_comma
        elif match["braced"] is not None:
            found.append(match["braced"])
        else:
            found.append(_unescaped(match[0][1:-1] if match["quoted"] else match[0]))
        after_comma = match[0] == ","
    return found


def _unescaped(word: str) -> str:
    require_literal(word)
    return _ESCAPE.sub(lambda match: chr(int(match[1][1:], 16)) if match[1][1:] else match[1], word)


def require_literal(text: str) -> None:
    if re.search(r"[$[]", _ESCAPE.sub("", text)):
        raise InputError("Tcl's $variables and [commands] are not run. Write their values out.")


def quoted(word: str) -> str:
    """As one word in which Tcl replaces nothing."""
    if _PLAIN.fullmatch(word):
        return word
    escaped = re.sub(r'[\\"$[\]{}]', r"\\\g<0>", word)
    return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda match: f"\\u{ord(match[0]):04x}", escaped) + '"'


def number(word: str) -> float:
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([ed][-+]?\d{1,3})?", word, re.IGNORECASE):
        raise InputError(f"{word or 'Nothing'} stands where a number is needed. Correct the line.")
    return float(word.lower().replace("d", "e"))


def span(word: str, count: int, things: str) -> range:
    """The places, from 0, that `3`, `2-4`, `2-**` or `**` mean among `count` things."""
    if not (match := re.fullmatch(r"(\d{1,9}|\*\*?)(?:-(\d{1,9}|\*\*))?", word)):
        raise InputError(f"{word or 'Nothing'} stands where {things} are needed. Write 2, 2-4 or **.")
    ends = zip((match[1], match[2] or match[1]), (1, count), strict=True)
    first, last = (int(end) if end.isdigit() else outermost for end, outermost in ends)
    if not 1 <= first <= min(last, count):
        raise InputError(f"{word} is not among the {count} {things} that there are here. Correct the number.")
    return range(first - 1, min(last, count))
