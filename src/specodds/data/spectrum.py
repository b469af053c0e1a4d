"""A spectrum with its background and response, and the user's choice of range and grouping."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from specodds import showing
from specodds.arrays import Bools, Floats, read_only
from specodds.data.array_input import parts_from_arrays
from specodds.data.axis import AXES, ENERGY, axis_named
from specodds.data.binned import Binned
from specodds.data.binning import bin_for_analysis, bin_unchecked
from specodds.data.calibration import Arfs, Calibration, checked_area_error, gain_text, read_ensemble
from specodds.data.channels import ChannelRanges, channel_numbers, describe_channels, numbered_within, runs
from specodds.data.count_errors import floored, variance_of_a_count
from specodds.data.file_names import responses_beside
from specodds.data.grouping import Bins, make_bins, parse_scheme
from specodds.data.input_file import InputFile
from specodds.data.ogip_response import read_response
from specodds.data.ranges import Ranges, describe, intersect, overlapping, parse_ranges
from specodds.data.redshift import checked_redshift
from specodds.data.region import CONTINUES_BIN, Region
from specodds.data.response import Response
from specodds.exceptions import InputError
from specodds.files import StrPath, spare_inputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """Make one with `load`, `Spectrum.from_arrays` or `Spectrum.blank`. Methods return changed copies."""

    source: Region
    background: Region | None
    response: Response | None
    row: int | None = None
    """The row of a type II file, counted from 1."""
    ranges: Ranges = ()
    """The selected energies, keV; empty until `select` is called, which means all."""
    grouping: str | None = None
    """None until `group` is called, which means the file's."""
    floored: bool = False
    """Whether errors that are low by chance are raised; see `count_errors.floored`."""
    systematic: float | None = None
    """None until `with_systematic` is called, which means the file's SYS_ERR."""
    calibration: Calibration = field(default_factory=Calibration)
    channels: ChannelRanges = ()
    """The selected channels, by XSPEC's numbers; empty means all. They narrow `ranges`."""
    stat: str | None = None
    """Its own statistic, in place of the analysis's."""
    axis: str = ENERGY.quantity
    """What results are shown against."""
    sessions: tuple[InputFile, ...] = ()
    """The XSPEC scripts that loaded it."""
    amended: bool = False
    """Whether a session changed its files' QUALITY or SYS_ERR in a way that no method here does."""
    redshift: float | None = None
    """The source's, which sets the rest frame of results."""
    cosmology: tuple[float, ...] | None = None
    """The H0, q0 and Λ0 of the XSPEC session that loaded it, if that states them."""

    def __post_init__(self) -> None:
        channels = self.source.counts.size
        if self.response is not None and self.response.channels != channels:
            rmf = self.response.files[0].path if self.response.files else "the response"
            raise InputError(
                f"{self.source.name} has {channels} channels, but {rmf} has {self.response.channels}. "
                "Pass the response that was made for this spectrum."
            )
        if self.background is None:
            return
        if self.background.counts.size != channels:
            raise InputError(
                f"{self.source.name} has {channels} channels, but its background {self.background.name} has "
                f"{self.background.counts.size}. Pass the matching background as --bkg, or --bkg none."
            )
        if not self.background.poisson and self.background.errors is None:
            raise InputError(
                f"{self.background.name} holds no raw, whole counts, yet has no errors. "
                "Add them (STAT_ERR, or background_error in a table), or pass --bkg none."
            )

    @classmethod
    def from_arrays(
        cls,
        counts: ArrayLike | None = None,
        *,
        y: ArrayLike | None = None,
        errors: ArrayLike | None = None,
        e_lo: ArrayLike | None = None,
        e_hi: ArrayLike | None = None,
        energy: ArrayLike | None = None,
        x: ArrayLike | None = None,
        response: Response | None = None,
        exposure: float = 1.0,
        background: ArrayLike | None = None,
        background_errors: ArrayLike | None = None,
        background_scale: ArrayLike | None = None,
        name: str = "spectrum",
    ) -> "Spectrum":
        """A spectrum of `counts`, or of `y` with `errors`.

        Give a `response`, or bins (`e_lo`, `e_hi`) or points (`energy` or `x`) in keV, which are then sorted.
        `background_scale` is the counts expected in the source region for each background count (default 1).
        """
        arrays = {"counts": counts, "y": y, "errors": errors, "e_lo": e_lo, "e_hi": e_hi, "energy": energy}
        arrays |= {"x": x, "background": background, "background_errors": background_errors}
        arrays |= {"background_scale": background_scale}
        given = {key: values for key, values in arrays.items() if values is not None}
        return cls(*parts_from_arrays(name, given, response, exposure))

    @classmethod
    def blank(cls, rmf: StrPath | Response, arf: StrPath | None = None, exposure: float = 1.0) -> "Spectrum":
        """A spectrum without counts, to simulate with. `rmf` may be a `Response`, which has its own area."""
        if isinstance(rmf, Response) and arf is not None:
            raise InputError("A Response has its area already. Leave arf out, or pass the RMF's file name.")
        response = rmf if isinstance(rmf, Response) else read_response(rmf, arf)
        return cls.from_arrays(
            np.zeros(response.channels), response=response, exposure=exposure, name="blank"
        )

    @property
    def name(self) -> str:
        """The file's name without its folder, for messages."""
        return Path(self.source.name).name

    @property
    def exposure(self) -> float:
        return self.source.exposure

    @property
    def grouping_in_force(self) -> str:
        """The grouping that `binned` has: "none" if the file's is asked for and it has none."""
        scheme = self.grouping or "file"
        return "none" if scheme == "file" and not np.any(self.source.grouping == CONTINUES_BIN) else scheme

    @property
    def usable(self) -> Bools:
        """Channels that are exposed and not flagged bad, in the source and in the background."""
        return self.source.usable if self.background is None else self.source.usable & self.background.usable

    def select(self, *ranges: Any) -> "Spectrum":
        """Keep the bins that overlap `lo, hi`, or any of `(lo, hi), (lo2, hi2), ...`, in keV.

        None leaves an end open. A further `select` narrows the selection. A range may also be text, such as
        "10:20A", or have Astropy's units; one in wavelength sets the axis of the results.
        """
        self.require_response()
        chosen, axis = parse_ranges(ranges)
        selected = replace(self, ranges=intersect(self.ranges, chosen) if self.ranges else chosen)
        return selected if axis is ENERGY else selected.with_axis(axis.quantity)

    def ignore(self, *ranges: Any) -> "Spectrum":
        """Drop the file's bins that overlap the ranges, as XSPEC's `ignore` does. See `select`."""
        response, numbers = self.require_response(), channel_numbers(self.source)
        chosen, axis = parse_ranges(ranges, "--ignore")
        touched = numbers[overlapping(response.channel_lo, response.channel_hi, chosen)]
        narrowed = self._with_channels(~np.isin(numbers, touched))
        return narrowed if axis is ENERGY else narrowed.with_axis(axis.quantity)

    def select_channels(self, *ranges: Any) -> "Spectrum":
        """Keep the channels `first, last`, or any of `(first, last), ...`, with both ends.

        The numbers are XSPEC's: they count the file's bins from 1, without channels of QUALITY 1. None leaves
        an end open. This narrows any earlier selection.
        """
        return self._with_channels(numbered_within(channel_numbers(self.source), ranges))

    def ignore_channels(self, *ranges: Any) -> "Spectrum":
        """Drop channels, which are given as for `select_channels`."""
        return self._with_channels(~numbered_within(channel_numbers(self.source), ranges))

    def _with_channels(self, kept: Bools) -> "Spectrum":
        numbers = channel_numbers(self.source)
        if not (channels := runs(numbers[kept & self._noticed])):
            had = describe_channels(runs(numbers[self._noticed]))
            raise InputError(f"No channel of {self.name} is left. Keep some of its {had}.")
        return replace(self, channels=channels)

    @property
    def _noticed(self) -> Bools:
        if not self.channels:
            return np.ones(self.source.counts.size, dtype=bool)
        return numbered_within(channel_numbers(self.source), self.channels)

    def with_axis(self, quantity: str) -> "Spectrum":
        """Show results against "energy" or "wavelength". Parameters stay in keV."""
        return replace(self, axis=axis_named(quantity).quantity)

    def with_redshift(self, redshift: float) -> "Spectrum":
        """Give results in the frame of a source at this redshift too. Ranges stay as observed.

        A searched line is in that frame, as is each component whose Redshift is left unset.
        """
        return replace(self, redshift=checked_redshift(redshift))

    def with_stat(self, name: str) -> "Spectrum":
        """A statistic for this spectrum, whatever `stat` the others of a joint analysis get."""
        return replace(self, stat=str(name).lower())

    def group(self, scheme: str) -> "Spectrum":
        """Choose the grouping: "file", "none", "counts:N", "effective:N" or "optimal"."""
        return replace(self, grouping=parse_scheme(scheme))

    def with_systematic(self, fraction: float) -> "Spectrum":
        """A systematic error of this fraction of the counts in every channel, in place of the file's."""
        return replace(self, source=self.source.with_systematic(fraction), systematic=float(fraction))

    def with_gain(self, text: str = "", /, *, slope: object = None, offset: object = None) -> "Spectrum":
        """Give the channel at E the counts of E / slope − offset (keV), as XSPEC's `gain` has them.

        Each is a number, `free()` or a prior, and stays nominal if left out; with neither, both are fitted.
        `text` is what `--gain` takes, such as "offset=normal(0, 0.005)".
        """
        return replace(self, calibration=replace(self.calibration, gain=gain_text(text, slope, offset)))

    def with_area_error(self, fraction: float) -> "Spectrum":
        """Allow for a smooth error of the effective area, whose σ is this fraction at every energy."""
        return replace(self, calibration=replace(self.calibration, area_error=checked_area_error(fraction)))

    def with_arfs(self, files: Arfs) -> "Spectrum":
        """Take the effective area and its errors from an ensemble of ARFs: their names, or a pattern."""
        response, ensemble = read_ensemble(files, self.require_response(), self.name)
        return replace(self, response=response, calibration=replace(self.calibration, ensemble=ensemble))

    def without_background(self) -> "Spectrum":
        return replace(self, background=None)

    def with_counts(
        self, counts: ArrayLike, background_counts: ArrayLike | None = None, exposure: float | None = None
    ) -> "Spectrum":
        """A copy with new counts in every channel, as `all_channels` lists them.

        Whole counts are taken as Poisson; others keep the present errors. `exposure` is the source's: the
        background keeps its own, and keeps its counts unless new ones are given.
        """
        source = self.source.with_counts(counts, self.exposure if exposure is None else exposure)
        background = self.background
        if background is None and background_counts is not None:
            raise InputError(f"{self.name} has no background to replace. Load it with one first.")
        if background is not None and background_counts is not None:
            background = background.with_counts(background_counts, background.exposure)
        return replace(
            self, source=source, background=background and replace(background, file=None), row=None
        )

    @cached_property
    def binned(self) -> Binned:
        """The bins to analyse, with range, quality and grouping applied."""
        binned = bin_for_analysis(self.source, self.background, self.require_response(), self.bins())
        if self.floored and binned.errors is not None:
            return replace(binned, errors=read_only(floored(binned.errors, binned.channels)))
        return binned

    @cached_property
    def binned_without_area(self) -> Binned:
        """`binned` of a spectrum with a background, through the redistribution alone."""
        source = replace(self.source, exposure=self.binned.exposure)
        binned = bin_unchecked(source, None, self.require_response().without_area(), self.bins())
        return replace(binned, background=self.binned.background)

    @cached_property
    def count_variance(self) -> float:
        """If the values are not raw counts but have errors that were made from counts: what one count adds
        to their variance. Otherwise 0."""
        source, response = self.source, self.require_response()
        if (
            source.poisson
            or source.errors is None
            or np.array_equal(response.channel_lo, response.channel_hi)
        ):
            return 0.0
        # Some files hold each group's value in one of its channels, so single channels would mislead.
        bins = make_bins(source, self.usable, response, self.ranges, "file", source.counts, self._noticed)
        if not bins.channels.size:
            return 0.0
        counted = source.net or response.matrix.nnz > response.channels  # more than a table's diagonal
        return variance_of_a_count(bins.sum(source.counts), bins.sum(source.errors**2), bins.sizes, counted)

    def effective_counts(self) -> Floats:
        """For each bin, the counts that its error was made from; infinite if it was not made from counts."""
        return self.bins().sum(self._effective_counts)

    @property
    def _effective_counts(self) -> Floats:
        source = self.source
        if self.count_variance and source.errors is not None:
            variance = np.nan_to_num(source.errors**2)
            least = np.nan_to_num(
                np.maximum(source.counts, 0) ** 2 / np.where(variance > 0, variance, np.inf)
            )
            return np.maximum(variance / self.count_variance, least)  # no fewer give such a signal to noise
        return source.counts if source.poisson else np.full(source.counts.size, np.inf)

    def bins(self) -> Bins:
        """The channels in use, and which of them share a bin."""
        response, usable = self.require_response(), self.usable
        if not usable.any():
            raise InputError(f"{self.source.name}: every channel is flagged bad. Check QUALITY and AREASCAL.")
        bins = make_bins(
            self.source,
            usable,
            response,
            self.ranges,
            self.grouping_in_force,
            self._effective_counts,
            self._noticed,
        )
        if bins.channels.size == 0:
            axis = AXES[self.axis]
            lo, hi = axis.span(response.channel_lo[usable].min(), response.channel_hi[usable].max())
            raise InputError(
                f"{self.source.name} has no good channels in the range {' and '.join(self._selection)}. "
                f"Select a range within {lo:.4g}:{hi:.4g} {axis.unit}."
            )
        return bins

    @property
    def _selection(self) -> list[str]:
        energies = [describe(self.ranges, AXES[self.axis])] if self.ranges else []
        return energies + ([describe_channels(self.channels)] if self.channels else [])

    def all_channels(self) -> Binned:
        """One bin for each channel, with no range, quality cut, grouping or checks; for simulation."""
        every = np.arange(self.source.counts.size)
        return bin_unchecked(self.source, self.background, self.require_response(), Bins(every, every))

    def require_response(self) -> Response:
        if self.response is None:
            beside = responses_beside(self.source.file.location) if self.source.file else ""
            raise InputError(
                f"{self.source.name} has no response, so its channels have no energies. "
                f"Pass --rmf FILE and, if there is one, --arf FILE (rmf= and arf= in Python).{beside}"
            )
        return self.response

    def provenance(self) -> dict[str, Any]:
        """The inputs and settings, ready for JSON. An open end of a range is None."""
        files = [self.source.file, self.background.file if self.background else None]
        files += [self.source.correction.file] if self.source.correction else []
        files += (*self.response.files, *self.calibration.files) if self.response else ()
        files += self.sessions
        return {
            "name": self.name,
            "files": [file.provenance() for file in files if file is not None],
            "row": self.row,
            "background": self.background.name if self.background else None,
            "ranges": [[end if math.isfinite(end) else None for end in pair] for pair in self.ranges],
            "channels": [list(pair) for pair in self.channels],
            "grouping": self.grouping_in_force,
            "stat": self.stat,
            "axis": self.axis,
            **({} if self.redshift is None else {"redshift": self.redshift}),
            "floored_errors": self.floored,
            "systematic": "file"
            if self.systematic is None and self.source.systematic.any()
            else self.systematic,
            **self.calibration.provenance(),
        }

    def write(self, path: StrPath, overwrite: bool = False) -> list[Path]:
        """Write an OGIP spectrum, or a table if `path` ends in .csv or .ecsv. Returns the files written.

        An OGIP file holds every channel, with the grouping in force. A table holds the selected bins, and
        neither response nor exposure.
        """
        from specodds.data.writing import TABLE_SUFFIXES, write_pha, write_table  # imports Astropy

        target, source = Path(path), self.source
        spare_inputs(target, [source.file.location] if source.file else [])
        if target.suffix.lower() in TABLE_SUFFIXES:
            binned = bin_unchecked(source, self.background, self.require_response(), self.bins())
            return write_table(target, binned, overwrite=overwrite)
        if self.grouping not in (None, "file"):
            source = replace(source, grouping=self.bins().flags(source.counts.size))
        return write_pha(target, source, self.background, self.response, overwrite=overwrite)

    def plot(
        self, path: StrPath | None = None, *, axis: str | None = None, overwrite: bool = False
    ) -> "Figure":
        """The selected data with their background; saved to `path` (.png, .pdf, .svg) if given."""
        return showing.views().spectrum_figure(self, path, overwrite, axis)

    def __repr__(self) -> str:
        facts = [f"{self.source.counts.size} channels", f"{self.exposure:.6g} s"]
        facts += self._selection
        facts += [f"grouping {self.grouping_in_force}"]
        facts += [] if self.redshift is None else [f"redshift {self.redshift:g}"]
        facts += ["with background"] if self.background else []
        facts += [] if self.response else ["no response"]
        return f"<Spectrum {self.name}: {', '.join(facts)}>"
