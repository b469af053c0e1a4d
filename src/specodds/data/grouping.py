"""Which channels are analysed, and which of them share a bin."""

import re
from dataclasses import dataclass

import numpy as np

from specodds.arrays import Bools, Floats, Ints
from specodds.data.optimal_grouping import optimal_widths
from specodds.data.ranges import Ranges, overlapping
from specodds.data.region import CONTINUES_BIN, STARTS_BIN, Region
from specodds.data.response import Response
from specodds.exceptions import InputError

_SCHEME = re.compile(r"file|none|optimal|(counts|effective):[1-9]\d{0,14}")


@dataclass(frozen=True, eq=False)
class Bins:
    channels: Ints
    """Positions of the channels in use, rising."""
    starts: Ints
    """Where each bin starts in `channels`."""

    @classmethod
    def labelled(cls, channels: Ints, labels: Ints) -> "Bins":
        """Neighbours with the same label share a bin. Labels are not negative."""
        return cls(channels, np.flatnonzero(np.diff(labels, prepend=-1)))

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts, append=self.channels.size)

    @property
    def labels(self) -> Ints:
        """The bin of each channel in use."""
        return np.repeat(np.arange(self.starts.size), self.sizes)

    def sum(self, per_channel: Floats) -> Floats:
        return np.add.reduceat(per_channel[self.channels], self.starts)

    def edges(self, response: Response) -> tuple[Floats, Floats]:
        return (
            np.minimum.reduceat(response.channel_lo[self.channels], self.starts),
            np.maximum.reduceat(response.channel_hi[self.channels], self.starts),
        )

    def flags(self, size: int) -> Floats:
        """As an OGIP GROUPING column of `size` channels."""
        steps = np.zeros(size + 1)
        steps[self.channels[self.starts] + 1] += 1
        steps[self.channels[self.starts + self.sizes - 1] + 1] -= 1
        return np.where(np.cumsum(steps[:-1]) > 0, CONTINUES_BIN, STARTS_BIN).astype(float)

    def only(self, keep: Bools) -> "Bins":
        """Those bins for which `keep` is true."""
        labels = self.labels
        return Bins.labelled(self.channels[keep[labels]], labels[keep[labels]])


def parse_scheme(scheme: str) -> str:
    plain = str(scheme).lower().replace(" ", "")
    if not isinstance(scheme, str) or not _SCHEME.fullmatch(plain):
        raise InputError(
            f"{scheme!r} is not a grouping. Choose file, none, optimal, or counts:N or effective:N "
            "with a whole N above 0."
        )
    return plain


def make_bins(
    source: Region,
    usable: Bools,
    response: Response,
    ranges: Ranges,
    scheme: str,
    effective: Floats,
    noticed: Bools,
) -> Bins:
    """The file's bins are kept whole if they overlap a range. New bins are made within each range.

    `effective` are the counts that each channel's error was made from. Only `noticed` channels are used.
    """
    kind, _, minimum = scheme.partition(":")
    if kind in ("file", "effective"):
        channels = np.flatnonzero(usable & noticed)
        bins = Bins.labelled(channels, np.cumsum(source.grouping != CONTINUES_BIN, dtype=np.int64)[channels])
        bins = bins.only(overlapping(*bins.edges(response), ranges))
        ignored = usable.copy()
        ignored[bins.channels] = False
    else:
        ignored = ~overlapping(response.channel_lo, response.channel_hi, ranges) | (usable & ~noticed)
        channels = np.flatnonzero(usable & ~ignored)
        bins = Bins(channels, np.arange(channels.size))
    if kind in ("file", "none") or bins.channels.size == 0:
        return bins

    # Neighbours are merged, but never across an ignored range.
    firsts = bins.channels[bins.starts]
    stretches = np.split(np.arange(firsts.size), np.flatnonzero(np.diff(np.cumsum(ignored)[firsts])) + 1)
    counts = np.where(usable & np.isfinite(source.counts), source.counts, 0)
    if kind == "optimal":
        widths = optimal_widths(counts, response)[firsts]
        kept = [stretch[_starts_by_width(firsts[stretch], widths[stretch])] for stretch in stretches]
    else:
        held = bins.sum(effective if kind == "effective" else counts)
        kept = [stretch[_starts_by_counts(held[stretch], int(minimum))] for stretch in stretches]
    return Bins(bins.channels, bins.starts[np.concatenate(kept)])


def _starts_by_counts(counts: Floats, minimum: int) -> list[int]:
    """Channels left over at the end join the last full bin."""
    starts, total = [0], 0.0
    for position, count in enumerate(counts.tolist()):
        total += count
        if total >= minimum:
            starts.append(position + 1)
            total = 0.0
    return starts[:-1] or [0]


def _starts_by_width(channels: Ints, widths: Ints) -> list[int]:
    """No bin runs past the end that any of its channels would give it."""
    ends = np.searchsorted(channels, channels + widths)
    starts, start = [], 0
    while start < channels.size:
        starts.append(start)
        start = int(ends[start : ends[start]].min())
    return starts
