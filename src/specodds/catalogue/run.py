"""`batch`: one analysis of every source in a catalogue."""

import os
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from specodds.catalogue.journal import Journal, journal_for
from specodds.catalogue.recheck import Cells, differing_columns, spread_sample
from specodds.catalogue.result import Batch, Resumption
from specodds.catalogue.saving import check_output, save
from specodds.catalogue.settings import described, differences, digest
from specodds.catalogue.sources import Catalogue, Source, Sources
from specodds.catalogue.task import Entry, Job, Task, failure
from specodds.engine.parallel import Progress, Runner, Workers
from specodds.engine.pools import as_finished
from specodds.engine.processes import Processes
from specodds.engine.remote import WorkerLost
from specodds.exceptions import InputError, UntrustworthyError
from specodds.files import StrPath, checksum_of, note_named, one_run
from specodds.inference.result import recorded
from specodds.progress import stage
from specodds.provenance import own_version


@recorded
@stage("reading the catalogue")
def batch(
    analysis: Callable[..., object],
    sources: Sources,
    output: StrPath | None = None,
    *,
    fdr: float = 0.05,
    seed: int | None = None,
    workers: Workers = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Batch:
    """Run `analysis(data, **settings)` on every source, and control the false-discovery rate at `fdr`.

    `sources` is a catalogue with a column `spectrum`, a pattern, or a list of files. In a setting, `{nH}`
    stands for the source's value in the column nH. The keywords of `load`, and `range`, `group` and
    `systematic`, are applied in loading. With an `output` (.ecsv, .fits or .csv), the same call resumes a run
    that was stopped.
    """
    if not 0 < fdr < 1:
        raise InputError(f"The false-discovery rate must lie between 0 and 1, such as 0.05, not {fdr}.")
    runner, target = Runner.of(seed, workers, progress), None if output is None else Path(output)
    given = {key: value for key, value in settings.items() if value is not None}
    plain = described({"analysis": analysis, **given})
    with one_run() as files:
        catalogue, task = Catalogue(sources, settings), Task(analysis, settings)
        if any(map(_may_be_input, [*files.outputs.values(), *([str(target)] if target else [])])):
            for place in range(len(catalogue)):
                catalogue[place].note_inputs(settings)
                runner.report("looking for inputs", place, len(catalogue))
        if target:
            check_output(target, overwrite)
        with journal_for(target) as journal:
            run_seed = journal.begin(plain, runner.seed, seed is not None, overwrite)
            run = _Run(catalogue, journal, task, runner, run_seed)
            resumption = run.complete(overwrite)
            result = Batch.of(catalogue, run.entries(), fdr, plain, run_seed, resumption, target)
            _require_any(result)
            if target:
                save(result, target, overwrite)
            journal.finish()
    return result


class _Run:
    def __init__(self, catalogue: Catalogue, journal: Journal, task: Task, runner: Runner, seed: int) -> None:
        self._catalogue, self._journal, self._seed = catalogue, journal, seed
        self._task, self._runner = task, runner
        self._failures: dict[int, Entry] = {}
        """These are not kept on disk, so that a later run tries again: the file may have been mended."""

    def complete(self, overwrite: bool) -> Resumption:
        """Analyse the sources that the journal lacks."""
        waiting, kept = self._survey()
        change, unchecked = self._recheck([places for series, places in kept.items() if series])
        if change:
            self._journal.start_afresh(change, overwrite)
            waiting, kept, unchecked = sorted(chain(waiting, *kept.values())), {}, ()
        series = next(filter(None, kept), secrets.token_hex(8))
        for job, entry in self._analysed(waiting):
            if "version" in entry:
                self._journal.put(_key(job.source), entry | {"series": series})
            else:
                self._failures[job.place] = entry
        return Resumption(sum(map(len, kept.values())), len(kept.get(None, ())), unchecked)

    def entries(self) -> Iterator[tuple[Source, int, Entry]]:
        for place in range(len(self._catalogue)):
            _, source, seed, *_ = self._job(place)
            yield source, seed, self._failures.get(place) or self._journal.get(_key(source)) or {}

    def _survey(self) -> tuple[list[int], dict[str | None, list[int]]]:
        """The sources to analyse, and by series those that the journal has. Migrated rows have no series."""
        waiting, kept = list[int](), defaultdict[str | None, list[int]](list)
        firsts, checksum = dict[str, int](), lru_cache(1024)(checksum_of)
        for place in range(len(self._catalogue)):
            source = self._catalogue[place]
            first = firsts.setdefault(key := _key(source), place)
            if first != place and source.files:
                repeat = f"This repeats source {first + 1}, which would count twice. Remove one of them."
                self._failures[place] = failure(InputError(repeat))
                continue
            entry = self._journal.get(key)
            if (
                entry
                and (entry.get("migrated") or entry["version"] == own_version())
                and all(checksum(file["path"]) == file["sha256"] for file in entry["files"])
            ):
                kept[entry.get("series")].append(place)
            else:
                waiting.append(place)
            if entry:
                self._runner.report("checking the journal", place, len(self._catalogue))
        return waiting, kept

    def _recheck(self, series: list[list[int]]) -> tuple[str, tuple[str, ...]]:
        """How a journalled row differs from what the analysis gives now, if one does; and the columns that
        cannot tell, since they differ each time."""
        if getattr(self._task.analysis, "is_command", False):  # whose options are all that it depends on
            return "", ()
        sample = [place for places in series for place in spread_sample(places)]
        changed, unchecked = dict[int, tuple[Cells, Cells]](), dict[str, None]()
        for job, entry in self._analysed(sample, is_repeat=True):
            old = (self._journal.get(_key(job.source)) or {})["cells"]
            if differing_columns(old, entry["cells"]):
                changed[job.place] = old, entry["cells"]
        for job, entry in self._analysed(sorted(changed), is_repeat=True):
            old, new = changed[job.place]
            unchecked |= dict.fromkeys(differing_columns(new, entry["cells"]))
            if names := [name for name in differing_columns(old, new) if name not in unchecked]:
                name = "message" if "version" not in entry else names[0]
                found = differences({name: old.get(name)}, {name: new.get(name)})
                return f"the analysis has changed, or what it reads ({job.source.name}: {found})", ()
        return "", tuple(unchecked)

    def _analysed(self, places: list[int], is_repeat: bool = False) -> Iterator[tuple[Job, Entry]]:
        if not places:
            return
        purpose = "repeating journalled rows" if is_repeat else "sources"
        jobs = (self._job(place)._replace(is_repeat=is_repeat) for place in places)
        self._runner.report(purpose, 0, len(places))
        outcomes = _outcomes(self._task, jobs, len(places), self._runner)
        with closing(outcomes):
            for done, (job, entry) in enumerate(outcomes, start=1):
                note_named(entry.pop("inputs", ()))
                yield job, entry
                self._runner.report(purpose, done, len(places))

    def _job(self, place: int) -> Job:
        """A source's seed depends on neither its place nor the other sources."""
        source = self._catalogue[place]
        rows = [files.get("row") for files in source.files]
        return Job(place, source, int(digest([self._seed, source.spectra, rows]), 16) % 2**31)


def _outcomes(
    task: Task, jobs: Iterable[Job], count: int, runner: Runner
) -> Generator[tuple[Job, Entry], None, None]:
    pool = runner.cluster(task)
    if pool is None and min(runner.workers, count) <= 1:
        alone = replace(task, workers=runner.workers)
        yield from ((job, alone(job)) for job in jobs)
        return
    # Processes, since a short analysis spends most of its time in Python, where threads take turns.
    items = map(partial(_with_data, task), jobs) if pool else jobs
    pool = pool or Processes(task, min(runner.workers, count))
    for job, reply in as_finished(pool, items):
        try:
            yield job, pool.outcome(reply)
        except WorkerLost as error:
            yield job, failure(error)


def _with_data(reader: Task, job: Job) -> Job:
    try:
        return job._replace(data=reader.read(job.source))
    except Exception as error:  # one source must not stop the rest
        return job._replace(failure=failure(error))


def _key(source: Source) -> str:
    return digest([source.spectra, source.files, source.values])


def _may_be_input(destination: StrPath) -> bool:
    """If not, the headers of all the sources need not be read before the work."""
    return any(os.path.exists(f"{destination}{suffix}") for suffix in ("", ".gz"))  # noqa: PTH110


def _require_any(result: Batch) -> None:
    """If every source failed, the fault is likely in the settings, and a table would hide it."""
    if any(row["status"] in ("ok", "doubtful") for row in result.rows):
        return
    (status, message), _ = Counter((row["status"], row["message"]) for row in result.rows).most_common(1)[0]
    name = next(row["name"] for row in result.rows if row["message"] == message)
    kind = UntrustworthyError if status == "refused" else InputError
    raise kind(f"No source could be analysed. For {name}: {message}")
