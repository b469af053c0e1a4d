"""The analyses, in the order of the help. Each is a command, and a command of `batch`."""

from specodds.cli.command import Command
from specodds.cli.compare import Compare
from specodds.cli.errors import Errors
from specodds.cli.evidence import Evidence
from specodds.cli.fit import Fit
from specodds.cli.lines import Lines
from specodds.cli.posterior import Posterior
from specodds.cli.power import Power
from specodds.cli.region import Region

ANALYSES: tuple[type[Command], ...] = (Lines, Fit, Errors, Region, Compare, Power, Posterior, Evidence)
