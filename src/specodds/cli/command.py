"""What an analysis declares in order to run on its own and over a catalogue."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from inspect import Parameter as Argument
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeAlias, dataclass_transform

from cyclopts import Parameter

from specodds.cli.inputs import Inputs
from specodds.cli.options import Running, Spectra
from specodds.cli.output import Output

if TYPE_CHECKING:
    from specodds.data import Spectrum
    from specodds.inference.result import Result

Data: TypeAlias = "list[Spectrum]"
Outcome: TypeAlias = "Result"
Keywords = dict[str, Any]

ABSORBED = '"tbabs(nH=fixed({nH}))*powerlaw"'


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Command(ABC):
    """A subclass is a dataclass: its name is the command, its fields the options, its docstring the help.

    A batch's journal holds the names of the command and of its fields."""

    name: ClassVar[str]
    batch_example: ClassVar[str] = f"--model {ABSORBED}"
    output_options: ClassVar[type[Output]] = Output

    def __init_subclass__(cls) -> None:
        cls.name = cls.__name__.lower()
        dataclass(cls, frozen=True, kw_only=True)

    @abstractmethod
    def analyse(self, data: Data, likelihood: Keywords, running: Keywords) -> Outcome:
        """`likelihood` has `stat` and `background_model`; `running` has `seed`, `workers` and `progress`."""


def default_of(command: type[Command]) -> Any:
    """Cyclopts wants a default for a command that requires no option, and none for the others."""
    return Argument.empty if any(field.default is MISSING for field in fields(command)) else command()  # type: ignore[arg-type]


def on_spectra(command: type[Command]) -> Callable[..., None]:
    """`specodds NAME`, whose options Cyclopts reads from the annotations."""

    def run(
        spectra: Spectra,
        /,
        *,
        options: Annotated[command, Parameter(name="*")] = default_of(command),  # type: ignore[valid-type]
        inputs: Inputs = Inputs(),
        running: Running = Running(),
        output: command.output_options = command.output_options(),  # type: ignore[name-defined]
    ) -> None:
        chosen: Command = options
        output.deliver(
            lambda progress: chosen.analyse(
                inputs.spectra(spectra), inputs.likelihood, vars(running) | {"progress": progress}
            )
        )

    return run
