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
from specodds.cli.sessions import Start, session_among, spectra_of, with_models
from specodds.exceptions import InputError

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
    model_option: ClassVar[str] = "model"
    """The option for which a session's or a saved result's model stands in."""
    takes_several_models: ClassVar[bool] = False
    needs_model: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        cls.name = cls.__name__.lower()
        dataclass(cls, frozen=True, kw_only=True)

    @property
    def lacks_model(self) -> bool:
        return self.needs_model and getattr(self, self.model_option) is None

    def require_model(self, session: str | None = None) -> None:
        if self.lacks_model:
            cause = f"{session} holds no model. " if session else ""
            raise InputError(f"{cause}Give --{self.model_option}. See specodds {self.name} --help.")

    @abstractmethod
    def analyse(self, data: Data, likelihood: Keywords, running: Keywords) -> Outcome:
        """`likelihood` has `stat` and `background_model`; `running` has `seed` and `workers`."""


def default_of(command: type[Command]) -> Any:
    """Cyclopts wants a default for a command that requires no option, and none for the others."""
    return Argument.empty if any(field.default is MISSING for field in fields(command)) else command()  # type: ignore[arg-type]


def with_optional_model(command: type[Command]) -> type[Command]:
    """A session or --start may give it."""
    name = command.model_option
    namespace = {
        "__annotations__": {name: command.__annotations__[name]},
        "__doc__": command.__doc__,
        "__module__": command.__module__,
        name: None,
    }
    return type(command.__name__, (command,), namespace)


def on_spectra(declared: type[Command]) -> Callable[..., None]:
    """`specodds NAME`, whose options Cyclopts reads from the annotations."""
    command = with_optional_model(declared)

    def run(
        spectra: Spectra,
        /,
        *,
        options: Annotated[command, Parameter(name="*")] = default_of(command),  # type: ignore[valid-type]
        start: Start = None,
        inputs: Inputs = Inputs(),
        running: Running = Running(),
        output: command.output_options = command.output_options(),  # type: ignore[name-defined]
    ) -> None:
        def analyse() -> Outcome:
            session = session_among(spectra)
            chosen: Command = with_models(options, session, start) if session or start else options
            chosen.require_model(session.path if session else None)
            data = spectra_of(session, inputs) if session else inputs.spectra(spectra)
            output.check_spectra(data)
            return chosen.analyse(data, inputs.likelihood, vars(running))

        output.deliver(analyse, declared.name)

    return run
