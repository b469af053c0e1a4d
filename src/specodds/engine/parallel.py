"""Work in seeded blocks. A block's random numbers depend on the seed and its number alone, so results
do not depend on how many workers share the blocks."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from specodds.engine.pools import Pool, Threads, in_order
from specodds.exceptions import InputError
from specodds.progress import advanced

MAX_SIMULATIONS = 100_000_000
MAX_WORKERS = 1024
_BLOCK_ELEMENTS = 1 << 19
_WORTH_SHARING = 500  # simulations; each block pays for the last few steps of its slowest fits
_ROUNDS = 6  # within which most simulations reach their precision, so that working ahead would be wasted

# Until glibc has seen a larger array go, it hands each large one back, and pays for every page again.
np.empty(4_000_000)


@runtime_checkable
class DaskClient(Protocol):
    """A `distributed.Client`, described so that Dask need not be imported."""

    def wait_for_workers(self, n_workers: int) -> Any: ...


Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is."""
Workers = int | DaskClient | None
"""How many cores to use, None for all, or a Dask client whose workers do the work."""
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def whole_number(name: str, value: object, lowest: int, highest: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InputError(f"{name} must be a whole number from {lowest:,} to {highest:,}, not {value}.")
    return int(value)


def block_size(bins: int) -> int:
    """Simulations in a block, for spectra of this size."""
    return int(np.clip(_BLOCK_ELEMENTS // bins, 16, 1000))


@dataclass(frozen=True)
class Runner:
    seed: int
    workers: int
    progress: Progress | None = None
    client: Any = None
    """A Dask client, whose cluster takes the place of the `workers`."""

    @classmethod
    def of(cls, seed: int | None, workers: Workers, progress: Progress | None = None) -> "Runner":
        """Without a seed a new one is drawn, and reported; without a number of workers all cores are used."""
        seed = secrets.randbelow(2**31) if seed is None else whole_number("The seed", seed, 0, 2**63)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        if isinstance(workers, DaskClient):
            from specodds.engine.cluster import check

            check(workers)
            return cls(seed, cores, progress, workers)
        count = cores if workers is None else whole_number("The number of workers", workers, 1, MAX_WORKERS)
        return cls(seed, count, progress)

    def __reduce__(self) -> tuple[type, tuple[int, int]]:
        """A task takes only the seed along to its worker."""
        return Runner, (self.seed, 1)

    def rng(self, purpose: str, block: int = 0) -> np.random.Generator:
        """The random numbers of one block; each `purpose` has its own."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(*purpose.encode(), block)))

    def map(
        self, task: Callable[[_Item], _Result], items: Iterable[_Item], rounds: int = 0
    ) -> Iterator[_Result]:
        """Results in order. On a cluster the task works on copies, so it must return all that it finds."""
        pool = self.cluster(task)
        if pool is None and self.workers == 1:
            yield from map(task, items)
        else:
            yield from in_order(pool or Threads(task, self.workers), items, rounds)

    def cluster(self, task: Callable[[Any], Any]) -> Pool | None:
        """None without a client, or once that is closed: a result may have sums left for when it is shown."""
        if self.client is None or self.client.status == "closed":
            return None
        from specodds.engine.cluster import Cluster

        return Cluster(task, self.client)

    def simulate(
        self, purpose: str, task: Callable[[np.random.Generator, int], _Result], total: int, size: int
    ) -> Iterator[_Result]:
        """Run `task(rng, count)` on blocks of at most `size` until `total` are done."""
        size = min(size, -(-total // min(-(-total // _WORTH_SHARING), 4)))

        def run(first: int) -> _Result:
            return task(self.rng(purpose, first // size), min(size, total - first))

        self.report(purpose, 0, total)
        try:
            for block, result in enumerate(self.map(run, range(0, total, size), _ROUNDS), start=1):
                self.report(purpose, min(block * size, total), total)
                yield result
        finally:  # the caller may have had enough
            advanced(purpose, total, total)

    def report(self, purpose: str, done: int, total: int) -> None:
        advanced(purpose, done, total)
        if self.progress:
            self.progress(purpose, done, total)
