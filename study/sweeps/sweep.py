"""`sweep`: every job of a study file, here or on Slurm, and their results as one table."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import read_json
from beliefprobe.study.analysis import Command, Result
from beliefprobe.study.common.progress import say
from beliefprobe.study.common.record import Record
from beliefprobe.study.common.tables import records
from beliefprobe.study.store.earlier import set_aside
from beliefprobe.study.store.files import as_csv, as_json, contents, locked, write_file, write_table
from beliefprobe.study.sweeps import SweepOptions
from beliefprobe.study.sweeps import slurm as cluster
from beliefprobe.study.sweeps.grid import Job, Study
from beliefprobe.study.sweeps.measures import COLUMNS, measures
from beliefprobe.study.sweeps.stamps import stamp_of
from beliefprobe.study.sweeps.worker import JobFolder

GRID = "jobs/grid.json"


class Status(Record):
    """Its first keys are the job's place in the grid. A dry run adds its costs."""

    job: str
    run: str
    status: str
    error: str | None
    refusal: str | None = None
    tokens: int | None = None
    weights_gb: float | None = None
    memory_gb: float | None = None
    disk_gb: float | None = None


class Swept(Result):
    out: str
    jobs: list[Status]


class Sweep(Command[SweepOptions, Swept]):
    """It does the jobs that are not finished, and gathers all results. A `dry_run` writes nothing,
    and `collect` needs no models."""

    def call(self, options: SweepOptions) -> Swept:
        return Swept.model_validate(_sweep(options))

    def sentences(self, result: Swept) -> Iterator[str]:
        for job in result.jobs:
            labels = [f"{key} {x}" for key, x in (job.model_extra or {}).items() if x is not None]
            yield f"{job.status:8}{job.job}: {', '.join(labels)}"
            if job.tokens is not None:
                yield f"{'':8}about {_cost([job])}, with {job.weights_gb:.2f} GB of weights"
            if job.refusal or job.error:
                yield f"{'':8}{f'It would be refused: {job.refusal}' if job.refusal else job.error}"
        counts = Counter(job.status for job in result.jobs)
        yield f"{result.out}: {', '.join(f'{n} {status}' for status, n in counts.items())}."
        if todo := [job for job in result.jobs if job.tokens and job.status != "done"]:
            yield f"Still to do: about {_cost(todo)}."


def _cost(jobs: list[Status]) -> str:
    tokens, disk = sum(x.tokens or 0 for x in jobs), sum(x.disk_gb or 0 for x in jobs)
    memory = max(x.memory_gb or 0 for x in jobs)
    return f"{tokens:,} tokens, {disk:.2f} GB of disk and {memory:.1f} GB of memory"


def _sweep(options: SweepOptions) -> dict[str, Any]:
    path, out, seed, trust_remote_code = (
        options.study,
        options.out,
        options.seed,
        options.trust_remote_code,
    )
    dry_run, collect, slurm = options.dry_run, options.collect, options.slurm
    plan, home = Study.read(path), path.resolve().parent
    folder = out or home / Path(plan.out or f"runs/{path.stem}").expanduser()
    if not _is_ours(folder):
        raise FileExistsError(f"{folder} is in use and holds no sweep. Choose another with --out.")
    if collect and (dry_run or slurm or seed is not None):
        raise InputError("--collect gathers the jobs of the last call, and takes no other option.")
    if seed is not None:
        plan = plan.model_copy(update={"seeds": [*plan.seeds, seed]})
    grid = last_grid(folder) if collect else plan.jobs(home)
    jobs = {JobFolder(folder / "jobs" / job.name): job for job in grid}
    if dry_run:
        from beliefprobe.study.sweeps.costs import Costs

        costs = Costs(on_gpu=slurm and plan.slurm.gpus > 0, trust_remote_code=trust_remote_code)
        rows = [
            row | costs.of(job) for row, job in zip(_rows(jobs, ask_hub=True), grid, strict=True)
        ]
        return {"out": str(folder), "jobs": rows, "ok": not any(row["refusal"] for row in rows)}

    if slurm:
        cluster.require(folder)
    if not collect:
        (folder / "jobs").mkdir(parents=True, exist_ok=True)
        with locked(folder):
            write_file(folder / GRID, as_json([job.model_dump() for job in grid]))
            chosen = {x: job for x, job in jobs.items() if seed in (None, job.labels["seed"])}
            _start(chosen, plan, folder, slurm=slurm, trust_remote_code=trust_remote_code)
    if slurm and options.wait:
        cluster.wait(cluster.queued(list(jobs)))

    rows, table = _rows(jobs, ask_hub=False), folder / "results.csv"
    results = pd.DataFrame(
        [found for record, row in zip(jobs, rows, strict=True) for found in _results(record, row)],
        columns=[*dict.fromkeys(x for job in jobs.values() for x in job.labels), "job", *COLUMNS],
    )
    _write_results(table, results)
    failed = any(row["status"] == "failed" for row in rows)
    return {
        "out": str(folder),
        "jobs": rows,
        "results": records(results),
        "table": str(table),
        "ok": not failed,
    }


def last_grid(folder: Path) -> list[Job]:
    """A job's name depends on its model's card and its files, which a laptop may lack."""
    if not (folder / GRID).is_file():
        raise InputError(f"No sweep has been started in {folder}, so there is nothing to collect.")
    return list(map(Job.parse, read_json(folder / GRID)))


def _is_ours(folder: Path) -> bool:
    """Whether it is free, or holds the record of a sweep."""
    with suppress(ValueError, TypeError, LookupError):
        if (folder / GRID).is_file():
            return bool(last_grid(folder))
        for path in folder.glob("jobs/*/job.json"):  # The first sweeps kept no grid.
            return bool(Job.parse(read_json(path)["job"]))
    jobs = folder / "jobs"  # A first call that was killed can leave this, empty.
    unused = contents(folder) in ([], [jobs]) and not jobs.is_file() and not contents(jobs)
    return unused and not folder.is_file()


def _write_results(table: Path, results: pd.DataFrame) -> None:
    """Tables that have rows which the new ones lack move to earlier/."""
    paths = [table, table.with_suffix(".parquet")]
    if table.exists() and set(table.read_bytes().splitlines()[1:]).difference(
        as_csv(results).splitlines()
    ):
        set_aside(table.parent, paths)
    for path in paths:
        write_table(path, results)


def _outcomes(
    jobs: dict[JobFolder, Job], *, ask_hub: bool
) -> dict[JobFolder, tuple[str, str | None]]:
    models = {job.model for record, job in jobs.items() if record.stamped}
    stamps = {model: stamp_of(model, ask_hub=ask_hub) for model in models}
    return {record: record.outcome(job, stamps.get(job.model)) for record, job in jobs.items()}


def _start(
    jobs: dict[JobFolder, Job], plan: Study, folder: Path, *, slurm: bool, **more: Any
) -> None:
    busy = set(cluster.queued(list(jobs)))
    outcomes = _outcomes(jobs, ask_hub=True)
    done = {x for x, (status, _) in outcomes.items() if status == "done" and x.stamped}
    todo = [x for x in jobs if x not in busy and x not in done]
    for number, record in enumerate(todo, 1):
        record.ask(jobs[record], **more)
        if not slurm:
            say(f"Job {number} of {len(todo)}: {record.path.name}")
            record.work_apart()
    if slurm and todo:
        cluster.submit(todo, plan.slurm, folder / "slurm")


def _rows(jobs: dict[JobFolder, Job], *, ask_hub: bool) -> list[dict[str, Any]]:
    busy, outcomes, rows = set(cluster.queued(list(jobs))), _outcomes(jobs, ask_hub=ask_hub), []
    for record, job in jobs.items():
        status, error = outcomes[record]
        if status == "waiting" and record in busy:
            status = "queued"
        elif status == "waiting" and record.abandoned:
            status, error = "failed", f"It is not in Slurm's queue. See slurm/{record.slurm_id}*."
        rows.append(
            job.labels | {"job": job.name, "run": str(record.run), "status": status, "error": error}
        )
    return rows


def _results(record: JobFolder, row: dict[str, Any]) -> list[dict[str, Any]]:
    """A finished job whose folder cannot be read has failed after all, and is to be done again."""
    if row["status"] != "done":
        return []
    try:
        return [row | found for found in measures(record.run)]
    except (InputError, OSError) as error:
        record.forget()
        row |= {"status": "failed", "error": str(error)}
        return []
