"""A sweep's jobs as one Slurm array, through submitit."""

import getpass
import shutil
import subprocess
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from beliefprobe.errors import InputError
from beliefprobe.study.common.progress import progress
from beliefprobe.study.store.files import write_file
from beliefprobe.study.sweeps.grid import Slurm, for_slurm
from beliefprobe.study.sweeps.worker import JobFolder

_TIMEOUTS = 10  # after which a job is no longer requeued; pre-emptions are not counted
_POLL = 10  # seconds


class Resumable:
    """Every command resumes from its folder, so a checkpoint is just the same call again."""

    def __call__(self, record: str) -> None:
        JobFolder(Path(record)).work()

    def checkpoint(self, record: str) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, record)


def require(folder: Path) -> None:
    for path in (folder.absolute(), folder.resolve()):  # The script names its logs there.
        for_slurm(str(path))
    if not find_spec("submitit"):
        raise InputError('--slurm needs submitit: pip install "beliefprobe[slurm]".')
    if not shutil.which("sbatch"):
        raise InputError("--slurm needs sbatch, which is not on this machine's path.")


def submit(records: Sequence[JobFolder], wanted: Slurm, logs: Path) -> None:
    import submitit

    executor = submitit.SlurmExecutor(logs, max_num_timeout=_TIMEOUTS)
    executor.update_parameters(
        job_name="beliefprobe",
        time=wanted.minutes,
        gpus_per_node=wanted.gpus or None,
        cpus_per_task=wanted.cpus,
        mem=wanted.memory_gb and f"{wanted.memory_gb}G",
        array_parallelism=wanted.at_once,
        stderr_to_stdout=True,
        additional_parameters={"requeue": True},  # Some clusters default to cancelling.
        **wanted.model_dump(include={"partition", "account", "qos", "constraint"}),
    )
    try:
        jobs = executor.map_array(Resumable(), [str(x.path.resolve()) for x in records])
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from error
    for record, job in zip(records, jobs, strict=True):
        write_file(record.path / "slurm_id", job.job_id.encode())


def queued(records: Sequence[JobFolder]) -> list[JobFolder]:
    """Those that wait or run. submitit would ask the accounting, which a cluster may lack."""
    if not (any(record.slurm_id for record in records) and shutil.which("squeue")):
        return []
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"]
    listed = subprocess.run(command, capture_output=True, text=True)
    if listed.returncode:
        raise OSError(f"squeue failed: {listed.stderr.strip()} Any jobs go on; repeat the command.")
    return [record for record in records if record.slurm_id in listed.stdout.split()]


def wait(records: Sequence[JobFolder]) -> None:
    with progress("Jobs", len(records)) as advance:
        while records:
            time.sleep(_POLL)
            before, records = len(records), queued(records)
            advance(before - len(records))
