"""Runs the trials that a folder does not hold results of yet, here or on a Dask cluster."""

import functools
import hashlib
import json
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import edgedetect_lab
import edgedetect_shared
from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.data.load import load_dataset
from edgedetect_lab.study.report import Results, render
from edgedetect_lab.study.tables import StudyTable
from edgedetect_lab.study.trials import Figures, Trial
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classes import CLASSES
from edgedetect_shared.system import outputs
from edgedetect_shared.system.durable import write_durably
from edgedetect_shared.system.extras import needing_extra

Job = tuple[Trial, int]
CONNECT_SECONDS = 10

_worker_data: list[Dataset] = []


@dataclass(frozen=True)
class Study:
    """A result is kept under the hash of its trial, seed and data, and of the code that made it."""

    train: Dataset
    test: Dataset
    tables: Sequence[StudyTable]
    folder: Path
    seeds: int | None = None

    def pending(self) -> list[Job]:
        jobs = (
            (trial, seed)
            for table in self.tables
            for trial in table.trials
            for seed in range(self.seeds or table.seeds)
        )
        return [job for job in dict.fromkeys(jobs) if not self._path(job).exists()]

    def run(
        self,
        workers: int = 1,
        dask: str | None = None,
        on_result: Callable[[], None] = lambda: None,
    ) -> None:
        (self.folder / "runs").mkdir(parents=True, exist_ok=True)
        jobs = self.pending()
        for job, figures in self._on_cluster(jobs, dask) if dask else self._here(jobs, workers):
            record = {"format": 1, "trial": repr(job[0]), "seed": job[1], "figures": figures}
            write_durably(self._path(job), json.dumps(record).encode())
            on_result()

    def results(self, table: StudyTable) -> Results:
        seeds = range(self.seeds or table.seeds)
        return {
            trial: [json.loads(self._path((trial, seed)).read_bytes())["figures"] for seed in seeds]
            for trial in table.trials
        }

    def write_report(self) -> Path:
        outputs.STUDY.check(path := self.folder / "report.md")
        tables = [(table, self.results(table)) for table in self.tables]
        write_durably(path, render(self.train, self.test, tables).encode())
        return path

    @functools.cached_property
    def _context(self) -> str:
        digest = hashlib.sha256()
        for package in (edgedetect_lab, edgedetect_shared):
            for source in sorted(Path(package.__path__[0]).rglob("*.py")):
                digest.update(source.read_bytes())
        for data in (self.train, self.test):
            digest.update(data.rows.data)
            digest.update(data.labels.data)
        return digest.hexdigest()

    def _path(self, job: Job) -> Path:
        name = hashlib.sha256(f"{self._context} {job}".encode()).hexdigest()[:24]
        return self.folder / "runs" / f"{name}.json"

    def _here(self, jobs: list[Job], workers: int) -> Iterator[tuple[Job, Figures]]:
        spawn = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(workers, spawn, _start_worker, (self.train, self.test))
        try:
            futures = {pool.submit(_run_in_worker, *job): job for job in jobs}
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        finally:
            pool.shutdown(cancel_futures=True)

    def _on_cluster(self, jobs: list[Job], address: str) -> Iterator[tuple[Job, Figures]]:
        with needing_extra("lab"):
            import distributed
        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise UserError(f"No Dask scheduler answers at {address}: {error}") from error
        with client:
            data = client.scatter([self.train, self.test], broadcast=True)
            futures = {client.submit(job[0].run, *data, job[1], pure=False): job for job in jobs}
            yield from (
                (futures[done], done.result()) for done in distributed.as_completed(futures)
            )


def load_seven_classes(paths: Sequence[Path], test_path: Path) -> tuple[Dataset, Dataset]:
    """A test row of any other attack stays in, and is right if it is called an attack."""
    train = load_dataset(paths)
    if train.is_table or train.classes != CLASSES:
        raise UserError(
            "The study needs the columns and the seven classes of CIC-IDS2017. "
            "Use `train` and `simulate` for other tables."
        )
    return train, load_dataset([test_path], like=train)


def _start_worker(train: Dataset, test: Dataset) -> None:
    _worker_data[:] = train, test


def _run_in_worker(trial: Trial, seed: int) -> Figures:
    train, test = _worker_data
    return trial.run(train, test, seed)
