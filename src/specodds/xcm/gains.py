"""XSPEC's `gain` and its response parameters."""

from collections.abc import Sequence

from specodds.engine.calibration import GAIN
from specodds.exceptions import InputError
from specodds.models.settings import Each, Tie
from specodds.xcm.parameters import Parameters
from specodds.xcm.script import Line, span, words
from specodds.xcm.state import Slot, State

_SPECS = [(f"gain.{spec.name}", spec) for spec in GAIN.parameters]


class Gains:
    """Response parameters are numbered through the spectra whose gain is fitted."""

    def __init__(self) -> None:
        self._fitted: list[Slot] = []
        self._parameters = Parameters(_SPECS)
        self._held: dict[Slot, Parameters] = {}
        self._last = "1"

    def follow(self, command: str, line: Line, slots: list[Slot]) -> None:
        given = words(line.rest) if command in ("gain", "rmodel") else []
        match command, [word.lower() for word in given]:
            case "response", _:
                self._forget(slots[0])
            case "gain", ["off"]:
                for slot in slots:
                    self._forget(slot)
            case "rmodel", [which, "none"]:
                self._forget(self._slot(which, slots))
            case ("gain", ["fit", which]) | ("rmodel", [which, "gain"]):
                self._fit(self._slot(which, slots), line)
            case "gain", ["fit"] if len(slots) == 1:
                self._fit(slots[0], line)
            case "gain", ["nofit", *which]:
                chosen = slots if which in ([], ["all"]) else [self._slot(which[0], slots)]
                for slot in set(chosen) & set(self._fitted):
                    for place in self._places(slot):
                        self._parameters.rows[place].frozen = True
            case "gain", [first, *more] if first[:1].isdigit():
                is_numbered = first.replace(":", "").isdigit() and bool(more)
                self._hold(self._slot(first if is_numbered else self._last, slots), line, given[is_numbered:])
            case "gain" | "rmodel", _:
                raise InputError(
                    "This cannot be read. Write gain SPECTRUM SLOPE OFFSET, or gain fit SPECTRUM."
                )
            case _:
                self._parameters.apply(command.removeprefix("r"), line)

    def _slot(self, word: str, slots: list[Slot]) -> Slot:
        source, _, self._last = word.rpartition(":")
        if source not in ("", "1"):
            raise InputError("specodds fits one source to each spectrum. Remove the gain of this one.")
        return slots[span(self._last, len(slots), "spectra")[0]]

    def _places(self, slot: Slot) -> range:
        first = self._fitted.index(slot) * len(_SPECS)
        return range(first, first + len(_SPECS))

    def _forget(self, slot: Slot) -> None:
        self._held.pop(slot, None)
        if slot in self._fitted:
            if any(row.link for row in self._parameters.rows):
                raise InputError("This renumbers gains that are linked. Put the links after it.")
            places = self._places(slot)
            del self._parameters.rows[places.start : places.stop]
            self._fitted.remove(slot)

    def _fit(self, slot: Slot, line: Line) -> None:
        self._forget(slot)
        self._fitted.append(slot)
        self._parameters.add_group()
        for place in self._places(slot):
            self._parameters.rows[place].frozen = False
        self._parameters.answer(self._places(slot), line)

    def _hold(self, slot: Slot, line: Line, values: list[str]) -> None:
        if slot not in self._held:
            self._forget(slot)
            self._held[slot] = Parameters(_SPECS)
            self._held[slot].add_group()
        answers = tuple(line._replace(text=text) for text in (*values, "/*"))
        self._held[slot].answer(range(len(_SPECS)), line._replace(answers=answers))

    def texts(self, slots: Sequence[Slot]) -> list[str]:
        """For each spectrum, what `with_gain` takes."""
        found = {slot: own.settings([0]) for slot, own in self._held.items()}
        if self._fitted:
            if not set(self._fitted) <= set(slots):
                raise InputError("A spectrum whose gain is fitted is replaced later. Remove its gain.")
            # The other spectra stand in a spare group, so that links get the spectra's own numbers.
            spare = len(self._fitted)
            self._parameters.add_group()
            groups = [self._fitted.index(slot) if slot in self._fitted else spare for slot in slots]
            settings = self._parameters.settings(groups)
            for n, slot in enumerate(slots):
                own = [given.settings[n] if isinstance(given, Each) else given for given in settings]
                if slot in self._fitted:
                    shared = [Tie(f"{name}[{groups.index(0) + 1}]") for name, _ in _SPECS]
                    is_copy = [groups[n] and not isinstance(given, Each) for given in settings]
                    found[slot] = [
                        tie if copy else one for one, tie, copy in zip(own, shared, is_copy, strict=True)
                    ]
        return [
            ", ".join(
                f"{spec.name}={given}" for (_, spec), given in zip(_SPECS, found.get(slot, ()), strict=False)
            )
            for slot in slots
        ]


def gains_of(state: State) -> list[str]:
    gains = Gains()
    for command, line, slots in state.gain_commands:
        with line.blamed():
            gains.follow(command, line, slots)
    lines = [line for command, line, _ in state.gain_commands if command not in ("fit", "response")]
    if not lines:
        return [""] * len(state.slots)
    with lines[-1].blamed():
        return gains.texts(state.slots)
