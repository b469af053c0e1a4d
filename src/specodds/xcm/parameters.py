"""XSPEC's numbered parameters, and the settings that they come to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from specodds.exceptions import InputError
from specodds.models.component_type import Spec
from specodds.models.expression_settings import read_setting
from specodds.models.expression_text import Source
from specodds.models.settings import Each, Setting, Single, Tie, Value, fixed, free
from specodds.xcm.script import Line, number, require_literal, span, words

UNLIMITED = 1e20
"""A limit from here on stands for none, which XSPEC cannot write."""
_TERM = re.compile(r"(?:\w+:)?p(\d+)|(?<![\w.])(?:[a-z]\w*:|1:)?(\d+)(?![\w.])|[\d.]+(?:e[-+]?\d+)?")
_RESTATE = "Run the script in XSPEC, and give the session that `save all` then writes."


@dataclass
class Row:
    name: str
    """With its component."""
    spec: Spec
    frozen: bool
    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    link: Line | None = None
    """Whose text is the expression."""
    fitted: bool = False
    """Whether a fit has since moved it to a value that the script does not state."""

    @property
    def stated(self) -> float:
        return self.spec.default if self.value is None else self.value


class Parameters:
    """Each data group has a row for every one of the `specs`, which have their full names."""

    def __init__(self, specs: Sequence[tuple[str, Spec]]) -> None:
        self._specs = specs
        self.rows: list[Row] = []

    def add_group(self, tied_at: Line | None = None) -> None:
        for place, (name, spec) in enumerate(self._specs, start=1):
            link = tied_at._replace(text=f"p{place}") if tied_at else None
            self.rows.append(Row(name, spec, not spec.free, link=link))

    @property
    def groups(self) -> int:
        return len(self.rows) // len(self._specs)

    def answer(self, places: Sequence[int], line: Line) -> None:
        """Take the lines that answer a command's prompts."""
        for place, answer in zip(places, line.answers, strict=False):
            if answer.text.startswith("/*"):
                return
            with answer.blamed():
                self._set(self.rows[place], answer, answer.text)
        if surplus := [own for own in line.answers[len(places) :] if own.text not in ("", "/*")]:
            raise surplus[0].fault(f"There are only {len(places)} parameters to set. Remove this line.")
        if any(own.text for own in line.answers) and len(line.answers) < len(places):
            raise line.fault(
                f"It has {len(places)} parameters, but {len(line.answers)} lines follow. Give each "
                "parameter a line, or end them with /*."
            )

    def apply(self, command: str, line: Line) -> None:
        """`newpar`, `freeze`, `thaw`, `untie` or `fit`."""
        if command == "fit":
            for row in self.rows:
                row.fitted |= not (row.frozen or row.link)
        elif command == "newpar":
            self._newpar(line)
        else:
            for row in (self.rows[place] for word in words(line.rest) for place in self._places(word)):
                if command == "untie":
                    self._untie(row)
                else:
                    row.frozen = command == "freeze"

    def _places(self, word: str) -> range:
        return span(word.rpartition(":")[2], len(self.rows), "parameters")

    def _newpar(self, line: Line) -> None:
        which, given = re.split(r"[\s,]+|(?==)|$", line.rest, maxsplit=1)
        if which == "0":
            return
        places = self._places(which)
        if given:
            line = line._replace(answers=(line._replace(text=given), *line.answers))
        self.answer(places, line)

    def _set(self, row: Row, line: Line, text: str) -> None:
        if text.startswith("="):
            require_literal(text)
            row.link = line._replace(text=text[1:].strip().lower())
            return
        given = [number(word) if word else None for word in words(text.removesuffix("/"))]
        if len(given) > 6:
            raise InputError("A parameter has six numbers: its value, step and four limits. Remove the rest.")
        if not given:
            return
        value, step, lower, _, _, upper = given + [None] * (6 - len(given))
        self._untie(row)
        if value is not None:
            row.value, row.fitted = value, False
        row.frozen = row.frozen if step is None else step <= 0
        row.lower = row.lower if lower is None else lower
        row.upper = row.upper if upper is None else upper
        if value is not None and lower is not None and upper is not None and not lower <= value <= upper:
            raise InputError(f"{row.name} lies outside its hard limits. Correct the value or the limits.")

    def _untie(self, row: Row) -> None:
        if row.link:
            row.value, row.fitted = self._present(row)
            row.link = None

    def _present(self, row: Row) -> tuple[float, bool]:
        """Its value, through any links, and whether a fit has moved that."""
        leader, factor, offset = self._leader(row)
        return (factor * leader.stated + offset, leader.fitted) if leader else (offset, False)

    def _leader(self, row: Row, chain: tuple[int, ...] = ()) -> tuple[Row | None, float, float]:
        """The row that it follows in the end, with the factor and the offset."""
        if row.link is None:
            return row, 1.0, 0.0
        link = self._linear(row, chain)
        if not isinstance(link, Tie):
            return None, 0.0, link
        leader, factor, offset = self._leader(self.rows[int(link.target[1:]) - 1], (*chain, id(row)))
        return leader, link.factor * factor, link.factor * offset + link.offset

    def _linear(self, row: Row, chain: tuple[int, ...] = ()) -> Tie | float:
        """A link as a tie to pN. Of several parameters, those that are frozen count as their values."""
        assert row.link
        line = row.link
        if id(row) in chain:
            raise line.fault("These links run in a circle. Remove one of them.")
        terms = [term for term in _TERM.finditer(line.text) if self._meant(term) is not None]
        is_linear = len(terms) < 2 and not re.search(r"\^|\*\*|/[\s(]*p", line.text)

        def written(term: re.Match[str]) -> str:
            if (place := self._meant(term)) is None:
                return term[0]
            if not is_linear:
                leader, factor, offset = self._leader(self.rows[place], (*chain, id(row)))
                if leader is None or leader.frozen:
                    return f"({factor * (leader.stated if leader else 0.0) + offset!r})"
            return f"p{place + 1}"

        text = _TERM.sub(written, line.text).replace("^", "**")
        try:
            source = Source(text)
            link = read_setting(source, source.tree)
        except InputError:
            link = None
        if isinstance(link, float) or (isinstance(link, Tie) and _is_row(link.target, len(self.rows))):
            return link
        if terms[1:] and (whole := next((term[2] for term in terms[::-1] if term[2]), None)):
            raise line.fault(
                f"XSPEC takes {whole} for parameter {whole}, and specodds cannot follow a link to two free "
                f"parameters. If the number is meant, write {whole}.0."
            )
        raise line.fault(
            f"The link of {row.name} is not a number times one parameter plus a number, which is all that "
            "specodds can follow. Write it in that form, or freeze the parameter."
        )

    def _meant(self, term: re.Match[str]) -> int | None:
        """A whole number is a parameter's, if there are so many, unless it is an exponent."""
        if term[2] and term.string[: term.start()].rstrip().endswith(("^", "**")):
            return None
        digits = term[1] or term[2]
        return int(digits) - 1 if digits and len(digits) < 9 and 0 < int(digits) <= len(self.rows) else None

    def settings(self, groups: Sequence[int]) -> list[Setting]:
        """For each of the specs, given each spectrum's data group, from 0."""
        size = len(self._specs)
        links = [self._linear(row) if row.link else None for row in self.rows]
        shared = [
            all(links[group * size + place] == Tie(f"p{place + 1}") for group in groups if group)
            for place in range(size)
        ]

        def name(index: int) -> str:
            group, place = divmod(index, size)
            return self.rows[index].name + ("" if shared[place] else f"[{groups.index(group) + 1}]")

        def single(index: int) -> Single:
            if isinstance(link := links[index], Tie):
                return replace(link, target=name(int(link.target[1:]) - 1))
            return _value(self.rows[index]) if link is None else fixed(link)

        def for_each(place: int) -> Each:
            firsts = ((group * size + place, groups.index(group) == n) for n, group in enumerate(groups))
            return Each(tuple(single(index) if first else Tie(name(index)) for index, first in firsts))

        return [single(place) if shared[place] else for_each(place) for place in range(size)]


def _is_row(name: str, rows: int) -> bool:
    return bool(re.fullmatch(r"p\d{1,8}", name)) and 0 < int(name[1:]) <= rows


def _value(row: Row) -> Value:
    """Only what differs from the component's own state is spelled out."""
    spec = row.spec
    if row.frozen and row.fitted:
        raise InputError(f"{row.name} is frozen where a fit left it, and the script is not run. {_RESTATE}")
    if row.frozen or (row.lower is not None and row.lower == row.upper):
        return fixed(row.value)
    widest = spec.domain
    if spec.role == "gain" and row.value is not None and spec.limits[0] <= row.value <= spec.limits[1]:
        widest = spec.limits  # XSPEC's would have counts fetched from the whole detector
    lower, upper = (
        None if end is None else min(max(end, widest[0]), widest[1]) for end in (row.lower, row.upper)
    )
    lower, upper = (
        None
        if end == own or (end is not None and abs(end) >= UNLIMITED and end * own > UNLIMITED**3)
        else end
        for end, own in zip((lower, upper), spec.limits, strict=True)
    )
    return (
        Value(row.value) if spec.free and lower is None and upper is None else free(row.value, lower, upper)
    )
