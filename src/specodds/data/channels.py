"""Channels as XSPEC numbers them: the file's bins, from 1, without the channels of QUALITY 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from specodds.arrays import Bools, Ints
from specodds.data.region import CONTINUES_BIN, Region
from specodds.exceptions import InputError

ChannelRanges = tuple[tuple[int, int], ...]
"""First and last, both included."""

_DROPPED_ON_READING = 1


def channel_numbers(source: Region) -> Ints:
    """For each of the file's channels; 0 if it has none."""
    read = source.quality != _DROPPED_ON_READING
    numbers = np.zeros(read.size, dtype=np.int64)
    groups = np.cumsum(source.grouping != CONTINUES_BIN)[read]
    numbers[read] = np.cumsum(np.diff(groups, prepend=-1) > 0)
    return numbers


def numbered_within(numbers: Ints, ranges: Sequence[Any]) -> Bools:
    """`ranges` are `first, last` or `(first, last), ...`. None leaves an end open."""
    inside = np.zeros(numbers.size, dtype=bool)
    for pair in ranges if ranges and np.iterable(ranges[0]) else [ranges]:
        try:
            first, last = pair
            first, last = 1 if first is None else first, np.inf if last is None else last
            is_valid = 1 <= first <= last and first % 1 == 0 and (last == np.inf or last % 1 == 0)
        except (TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise InputError(
                f"{pair} is no range of channels. Give two whole numbers from 1, the lower first."
            )
        inside |= (numbers >= first) & (numbers <= last)
    return inside


def runs(numbers: Ints) -> ChannelRanges:
    """The fewest ranges that hold just these channels."""
    distinct = np.unique(numbers[numbers > 0])
    stretches = np.split(distinct, np.flatnonzero(np.diff(distinct) > 1) + 1)
    return tuple((int(stretch[0]), int(stretch[-1])) for stretch in stretches if stretch.size)


def describe_channels(ranges: ChannelRanges) -> str:
    return "channels " + ", ".join(f"{first}:{last}" for first, last in ranges)
