"""One job of a sweep: its record on disk, and the process that does it.

`python -m beliefprobe.study.sweeps.worker RECORD` does the job. In a process of its own, even one
that is killed for its memory leaves the others alone.
"""

import subprocess
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from beliefprobe.errors import InputError
from beliefprobe.errors.validation import read_json
from beliefprobe.study.calling import function
from beliefprobe.study.store.earlier import REPORT
from beliefprobe.study.store.files import as_json, write_file
from beliefprobe.study.store.models import modified_since
from beliefprobe.study.store.run import Run
from beliefprobe.study.sweeps.grid import Job
from beliefprobe.study.sweeps.stamps import stamp_of

CHANGED = "Its model's files have changed since it ran. `sweep` will check that they hold the same."


@dataclass(frozen=True)
class JobFolder:
    """OUT/jobs/NAME, which holds what was asked of the job, and how that ended."""

    path: Path

    @property
    def run(self) -> Path:
        return self.path.parents[1] / self.path.name

    def ask(self, job: Job, **more: Any) -> None:
        self.forget()
        write_file(self.path / "job.json", as_json({"job": job.model_dump(), "more": more}))

    def forget(self) -> None:
        for name in ("outcome.json", "slurm_id"):
            (self.path / name).unlink(missing_ok=True)

    def end(self, error: str | None, stamp: str | None = None) -> None:
        write_file(self.path / "outcome.json", as_json({"error": error, "model": stamp}))

    @property
    def slurm_id(self) -> str | None:
        return path.read_text() if (path := self.path / "slurm_id").is_file() else None

    @property
    def abandoned(self) -> bool:
        """Whether it was submitted and has not ended. Ask only if it is not in the queue."""
        return bool(self.slurm_id) and not (self.path / "outcome.json").exists()

    def outcome(self, job: Job, stamp: str | None) -> tuple[str, str | None]:
        """done, failed or waiting; and the cause. `stamp` is that of the job's model now."""
        ended = self._ended()
        if ended.get("error"):
            return "failed", ended["error"]
        if not ended or not self._holds(job):
            return "waiting", None
        if self.stamped:
            changed = stamp is not None and stamp != ended["model"]
        else:
            changed = modified_since(job.model, self.path / "outcome.json")
        return ("waiting", CHANGED) if changed else ("done", None)

    @property
    def stamped(self) -> bool:
        """Earlier versions kept no stamp of the model."""
        return "model" in self._ended()

    def _ended(self) -> dict[str, Any]:
        ended = read_json(path) if (path := self.path / "outcome.json").is_file() else {}
        return ended if isinstance(ended, dict) else {}

    def _holds(self, job: Job) -> bool:
        """Whether the folder has what the job asks for. It may have been changed by hand since."""
        games = job.options.get("games", 1)
        played = job.experiment not in ("run", "play") or self._games() >= games
        if "also" in job.options:
            asked = read_json(self.path / "job.json")["job"]["options"]
            played = played and asked.get("also") == job.options["also"]
        return played and (job.experiment == "play" or (self.run / REPORT).is_file())

    def _games(self) -> int:
        """Of a finished run, and otherwise 0."""
        try:
            return Run.open(self.run).require_complete().settings.games
        except (InputError, OSError):
            return 0

    def work(self) -> None:
        asked = read_json(self.path / "job.json")
        job, error = Job.parse(asked["job"]), None
        options = job.options | asked["more"]
        if "games" in options:  # A folder that has more keeps them.
            options["games"] = max(options["games"], self._games())
        stamp = stamp_of(job.model, ask_hub=True)
        try:
            result = function(job.experiment)(job.model, self.run, **options)
            write_file(self.path / "result.json", as_json(result))
        except (InputError, OSError, FloatingPointError, MemoryError) as fault:
            error = str(fault) or repr(fault)
        except Exception as fault:
            traceback.print_exc()
            error = repr(fault)
        self.end(error, stamp)

    def work_apart(self) -> None:
        command = [sys.executable, "-P", "-m", __name__, str(self.path)]
        status = subprocess.run(command, stdout=2).returncode
        if not (self.path / "outcome.json").exists():
            hint = ", perhaps for lack of memory" if status == -9 else ""
            self.end(f"Its process ended with status {status}{hint}.")


if __name__ == "__main__":
    JobFolder(Path(sys.argv[1])).work()
