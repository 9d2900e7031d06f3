"""A grid of jobs from a study file, here or on Slurm, and their results as one table."""

from pathlib import Path

from beliefprobe.study.options import Options, flag


class SweepOptions(Options):
    """Run a grid of models, prompts, settings and seeds."""

    command, positional = "sweep", ("study",)
    study: Path = flag(..., "The grid of jobs.", "STUDY.toml")
    out: Path | None = flag(
        None, "The sweep's folder.  [default: the file's, or runs/STUDY beside it]"
    )
    dry_run: bool = flag(False, "List the jobs with their tokens, memory and disk.", "--dry-run")
    collect: bool = flag(False, "Only gather what is finished.", "--collect")
    slurm: bool = flag(False, "Submit the jobs, as an array.", "--slurm")
    wait: bool = flag(True, "With --slurm, stay until they have ended.")
    trust_remote_code: bool = flag(False, "Run the model's own Python code.", "--trust-remote-code")
    seed: int | None = flag(None, "Do only this seed's jobs.", ge=0)
