"""What a script's commands have loaded and set by its end. No spectrum is read here."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from specodds.data.file_names import is_none
from specodds.data.input_file import InputFile, read_file
from specodds.data.loading import source_table
from specodds.data.ogip_spectrum import is_type_ii
from specodds.exceptions import InputError
from specodds.xcm.environment import Environment
from specodds.xcm.model_reading import ModelCommands
from specodds.xcm.places import Places
from specodds.xcm.script import OWN_STATISTIC, Line, commands, number, span, words
from specodds.xcm.selection import Change, change_of, unit_of
from specodds.xcm.statistics import WEIGHTS, XspecStatistic

_FILES = {"response": "rmf", "arf": "arf", "backgrnd": "bkg", "corfile": "corr"}
_ON_PARAMETERS = ("newpar", "freeze", "thaw", "untie")
_ON_GAINS = ("gain", "rmodel", *(f"r{name}" for name in _ON_PARAMETERS))
_FITS = ("fit", "renorm", "error", "steppar", "improve")
_EDITS = ("addcomp", "delcomp", "editmod", "addline")
_SETTINGS = ("abund", "xsect", "cosmo", "statistic", "weight", "xset", "systematic", "setplot", "bayes")
_FOLLOWED = (
    *_FILES,
    *_ON_PARAMETERS,
    *_ON_GAINS,
    *_FITS,
    *_EDITS,
    *_SETTINGS,
    *("data", "model", "ignore", "notice", "cornorm", "cd", "@", "source", "exit", "quit", "tclexit"),
)
_PASSED_OVER = """
    autosave chain chatter close cpd echo energies eqwidth flush flux ftest goodness hardcopy help identify
    lmod log ls lumin margin mdefine method modid parallel plot puts pwd query rerror rescalecov save script
    set show tclout tcloutr time version writefits
"""
_PROMPTING = ("model", "newpar", "gain", "rmodel", "rnewpar", *_EDITS)
_STATISTICS = ("chi", "cstat", "pgstat", "pstat", "lstat", "whittle")
_MOST_FILES, _MOST_SPECTRA = 100, 10_000
_SAVE_ALL = "Remove it, or run the script in XSPEC and give the session that `save all` then writes."


@dataclass(eq=False)
class Slot:
    """One spectrum."""

    line: Line
    name: str
    group: int
    statistic: XspecStatistic
    statistic_line: Line
    files: dict[str, tuple[str, Line]] = field(default_factory=dict)
    """By the keyword of `load`."""
    cornorm: float | None = None
    changes: list[Change] = field(default_factory=list)
    own_stat: tuple[XspecStatistic, str] | None = None
    """Ours, and the one of XSPEC's that was written in its place."""


class State:
    def __init__(self, path: str) -> None:
        self.places, self.environment = Places(path), Environment()
        self.files: list[InputFile] = []
        self.slots: list[Slot] = []
        self.model: ModelCommands | None = None
        self.objections: dict[str, InputError] = {}
        """To the model, which count only if it is wanted."""
        self.gain_commands: list[tuple[str, Line, list[Slot]]] = []
        self.systematic: Line | None = None
        """Where it was set above 0."""
        self._statistic: XspecStatistic = XspecStatistic()
        self._statistic_line: Line | None = None
        self._ranged, self._unit = "1", "kev"
        self._follow(path)

    def _follow(self, path: str) -> bool:
        """False if the script exits."""
        file, contents = read_file(path, "session")
        self.files.append(file)
        for line in commands(path, bytes(contents).decode("utf-8-sig", "surrogateescape")):
            with line.blamed():
                command = _full_name(line)
                if command not in _PROMPTING and (stray := [own for own in line.answers if own.text]):
                    raise stray[0].fault(f"No command asks for this line. {_SAVE_ALL}")
                if command in ("exit", "quit", "tclexit"):
                    return False
                if command not in ("@", "source"):
                    self._do(command, line)
                    continue
                if len(self.files) >= _MOST_FILES:
                    raise InputError(f"Over {_MOST_FILES} scripts are called. Remove any that calls itself.")
                called = self.places.find(self.places.stated(_one(line)), ".xcm")
            if not self._follow(called):
                return False
        return True

    def _do(self, command: str, line: Line) -> None:
        if command in _FILES:
            self._attach(_FILES[command], line)
        elif command in _ON_GAINS:
            self.gain_commands.append((command, line, list(self.slots)))
        elif command in _FITS:
            self.gain_commands.append(("fit", line, []))
            if self.model:
                self.model.changes.append(("fit", line))
        elif command in _ON_PARAMETERS:
            if self.model:
                self.model.changes.append((command, line))
            else:
                self.objections["edit"] = line.fault("No model has been given yet. Put the model first.")
        elif command in _EDITS:
            self.objections["edit"] = line.fault(f"specodds does not edit a model. {_SAVE_ALL}")
        elif command in ("ignore", "notice"):
            self._select(command == "notice", line)
        elif command:
            getattr(self, f"_on_{command}")(line)

    def _on_cd(self, line: Line) -> None:
        self.places.change_folder(_one(line))

    def _on_data(self, line: Line) -> None:
        keeps = line.rest.endswith("/")
        given, count, group = words(line.rest.removesuffix("/")), 0, 1
        if len(given) == 1 and given[0].isdigit():
            del self.slots[int(given[0]) :]
            return
        for stated, place, name in _numbered(given):
            place = min(count + 1 if place is None else place, len(self.slots) + 1)
            count = place - is_none(name)
            if is_none(name):
                del self.slots[count:place]
            for count, own in enumerate(self._rows(name) if name and not is_none(name) else [], start=place):
                group = min(stated or group, count)
                slot = Slot(
                    line, self.places.stated(own), group, self._statistic, self._statistic_line or line
                )
                self.slots[count - 1 : count] = [slot]
        if given and not keeps:
            del self.slots[count:]

    def _rows(self, name: str) -> list[str]:
        """`file{1,3-5}` is four spectra."""
        if not (match := re.fullmatch(r"(.+)\{([-\d,* ]+)\}", name)):
            return [name]
        count = _MOST_SPECTRA
        if "*" in match[2]:
            table = source_table(self.places.find(self.places.stated(match[1]), ".pha"))
            count = table.rows if table and is_type_ii(table) else 1
        rows = [row for part in match[2].split(",") for row in span(part.strip(), count, "rows")]
        return [f"{match[1]}{{{row + 1}}}" for row in rows]

    def _attach(self, keyword: str, line: Line) -> None:
        count = 0
        for source, place, name in _numbered(words(line.rest)):
            count = count + 1 if place is None else place
            slot = self._slots(str(count))[0]
            if name and source in (None, 1):  # other sources count only with a model, which is refused
                slot.files[keyword] = self.places.stated(name), line
                if keyword == "rmf":
                    self.gain_commands.append(("response", line, [slot]))

    def _on_cornorm(self, line: Line) -> None:
        given = words(line.rest)
        given = ["1", *given] if len(given) == 1 else given
        for which, value in zip(given[::2], [*given[1::2], ""], strict=False):
            for slot in self._slots(which):
                slot.cornorm = number(value)

    def _slots(self, word: str) -> list[Slot]:
        return [self.slots[place] for place in span(word, len(self.slots), "spectra")]

    def _select(self, notices: bool, line: Line) -> None:
        for word in filter(None, words(re.sub(r"\s*-\s*", "-", line.rest))):
            if word.lower() == ("all" if notices else "bad"):
                for slot in self.slots:
                    slot.changes.append(Change(line, notices, (0, float("inf")) if notices else None))
                continue
            spectra, _, channels = word.rpartition(":")
            self._ranged = spectra or self._ranged
            for slot in self._slots(self._ranged) if channels else ():
                slot.changes.append(change_of(line, notices, channels, self._unit))

    def _on_setplot(self, line: Line) -> None:
        what, unit, *_ = *line.rest.lower().split(), "", ""
        for axis in ("energy", "wave", "channel"):
            if what and axis.startswith(what) and what != "c":
                self._unit = unit_of(axis, "" if unit.startswith(("perhz", "off")) else unit)

    def _on_model(self, line: Line) -> None:
        given = line.rest.lower().split()
        if re.match(r"(?!1:)\d+:", line.rest) or given[-1:] in (["active"], ["inactive"]):
            self.objections["sources"] = line.fault(
                "specodds fits one model to each spectrum. Remove this, or give it as --bkg-model."
            )
        elif given in (["none"], ["clear"], ["unnamed", "none"]):
            self.model = None
        elif given not in ([], ["?"]):
            self.model = ModelCommands(line, self.places, len({slot.group for slot in self.slots}))
            self.objections.pop("edit", None)

    def _on_bayes(self, line: Line) -> None:
        if line.rest.lower() in ("off", "cons"):
            self.objections.pop("bayes", None)
        elif line.rest.lower() == "on":
            self.objections["bayes"] = line.fault(
                "XSPEC's priors are not read. Remove the line, or write the priors in --model."
            )

    def _on_statistic(self, line: Line) -> None:
        name, *more = words(line.rest.lower()) or ["test"]
        if name == "test":
            return
        name = next((known for known in _STATISTICS if known.startswith(name)), name)
        weight = {"weight": _weight(more.pop(0))} if more and more[0].isalpha() else {}
        self._set_statistic(line, more, name=name, **weight)

    def _on_weight(self, line: Line) -> None:
        if given := words(line.rest.lower()):
            self._set_statistic(line, given[1:], weight=_weight(given[0]))

    def _set_statistic(self, line: Line, spectra: list[str], **changes: str) -> None:
        if not spectra:
            self._statistic, self._statistic_line = self._statistic._replace(**changes), line
        for slot in [own for word in spectra for own in self._slots(word)] if spectra else self.slots:
            slot.statistic, slot.statistic_line = slot.statistic._replace(**changes), line

    def _on_own_statistic(self, line: Line) -> None:
        if match := re.match(
            rf"{OWN_STATISTIC} (\w+) for spectrum (\d+), where XSPEC has (\w+) (\w+)", line.text
        ):
            self._slots(match[2])[0].own_stat = XspecStatistic(match[3], match[4]), match[1]

    def _on_systematic(self, line: Line) -> None:
        if given := words(line.rest):
            self.systematic = line if number(given[-1]) else None

    def _on_abund(self, line: Line) -> None:
        if given := words(line.rest):
            self.environment.abundances, self.environment.lines["abund"] = given[0].lower(), line

    def _on_xsect(self, line: Line) -> None:
        if given := words(line.rest):
            self.environment.cross_sections, self.environment.lines["xsect"] = given[0].lower(), line

    def _on_cosmo(self, line: Line) -> None:
        pairs = zip(self.environment.cosmology, [*words(line.rest), "", "", ""], strict=False)
        self.environment.cosmology = tuple(number(word) if word else old for old, word in pairs)
        self.environment.lines["cosmo"] = line

    def _on_xset(self, line: Line) -> None:
        key, *value = words(line.rest) or ["seed"]
        if key.lower() in ("abund", "cosmo", "statistic", "weight", "xsect"):
            self._do(key.lower(), line._replace(text=line.rest))
        elif value and key.lower() not in ("delta", "seed", "method", "usechainrule", "mdatadir"):
            self.environment.strings[key.upper()], self.environment.lines[key.upper()] = " ".join(value), line


def _full_name(line: Line) -> str:
    """Of the command, which may be abbreviated; empty for one that cannot change the answer."""
    if line.text.startswith(OWN_STATISTIC):
        return "own_statistic"
    word, harmless = line.command, _PASSED_OVER.split()
    word = word[1:] if word[0] == "x" and word[1:] in (*_FOLLOWED, *harmless) else word
    word = "backgrnd" if len(word) > 3 and "background".startswith(word) else word
    if word in _FOLLOWED or word in harmless:
        return word if word in _FOLLOWED else ""
    meant = [name for name in _FOLLOWED if name.startswith(word)]
    if len(meant) == 1 and len(word) > 1:
        return meant[0]
    if meant:
        raise InputError(f"{word} could mean {' or '.join(meant)}. Give the full name.")
    if any(name.startswith(word) for name in harmless):
        return ""
    raise InputError(f"This may change the answer, and specodds cannot follow it. {_SAVE_ALL}")


def _one(line: Line) -> str:
    if len(given := words(line.rest)) != 1:
        raise InputError("One name is needed here. Put a name with spaces in double quotes.")
    return given[0]


def _weight(word: str) -> str:
    if not (meant := [weight for weight in WEIGHTS if weight.startswith(word)]):
        raise InputError(f"There is no weighting {word}. Use one of {', '.join(WEIGHTS)}.")
    return meant[0]


def _numbered(given: list[str]) -> Iterator[tuple[int | None, int | None, str]]:
    """Each file's name, after the `group:spectrum` or `source:spectrum` that may come before it."""
    first = place = None
    for word in given:
        if match := re.fullmatch(r"(?:([1-9]\d{0,8}):)?([1-9]\d{0,8})", word):
            first, place = int(match[1]) if match[1] else None, int(match[2])
        else:
            yield first, place, word
            first = place = None
