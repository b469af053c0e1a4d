"""What an analysis declares in order to run on its own and over a catalogue."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from cyclopts import Parameter

from specodds.cli.options import Inputs, Running, Spectra
from specodds.cli.output import Output

if TYPE_CHECKING:
    from specodds.data import Spectrum
    from specodds.inference.result import Result

Keywords = dict[str, Any]

ABSORBED = '"tbabs(nH=fixed({nH}))*powerlaw"'


class Command(ABC):
    """A subclass is a dataclass of the command's own options, and its docstring is the help.

    A batch's journal holds the names of the command and of its fields."""

    name: ClassVar[str]
    batch_example: ClassVar[str] = f"--model {ABSORBED}"
    output_options: ClassVar[type[Output]] = Output

    @abstractmethod
    def analyse(self, data: list["Spectrum"], likelihood: Keywords, running: Keywords) -> "Result":
        """`likelihood` has `stat` and `background_model`; `running` has `seed`, `workers` and `progress`."""


def on_spectra(command: type[Command]) -> Callable[..., None]:
    """`specodds NAME`, whose options Cyclopts reads from the annotations."""

    def run(
        spectra: Spectra,
        /,
        *,
        options: Annotated[command, Parameter(name="*")],  # type: ignore[valid-type]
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
