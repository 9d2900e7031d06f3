"""Independent fits, spread over the processor's cores."""

from collections.abc import Callable, Sequence

from joblib import Parallel, cpu_count, delayed

from beliefprobe.study.common.progress import T, counted, progress


def run_all(label: str, jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Their results, in order. A single job runs in this process."""
    if not jobs:
        return []
    workers = Parallel(min(len(jobs), cpu_count()), return_as="generator", max_nbytes=None)
    with progress(label, len(jobs)) as advance:
        return list(counted(workers(delayed(job)() for job in jobs), advance))
