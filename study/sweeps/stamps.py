"""Whether a model may have changed since a job of a sweep used it, without loading it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from beliefprobe.errors.validation import read_json
from beliefprobe.study.store.checksums import checksum
from beliefprobe.study.store.models import files_of, pinned

_ADAPTER = "adapter_config.json"


def stamp_of(model: str, *, ask_hub: bool) -> str | None:
    """It changes with the files of a folder, or the commit of a hub name, and with an adapter's
    base. It is None if the model is not to be found here."""
    marks: list[Any] = []
    seen = set()
    source: str | None = model
    while source and source not in seen:
        seen.add(source)
        if Path(source).is_dir():
            folder = Path(source)
            marks += [(x.name, *_written(x)) for x in files_of(source)]
        elif snapshot := _snapshot(source, ask_hub):
            folder = snapshot
            marks.append(folder.name)  # The cache names it after the commit.
        else:
            return None
        source = _base(folder)
    return checksum(json.dumps(marks).encode())


def _written(path: Path) -> tuple[int, int, int]:
    """A copy can keep a file's size and mtime, but not its ctime."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _snapshot(model: str, ask_hub: bool) -> Path | None:
    """The cache's folder of what would be loaded now."""
    from huggingface_hub import hf_hub_download

    name, _, revision = model.partition("@")
    for file in ("config.json", _ADAPTER):
        with suppress(OSError, ValueError):
            options: dict[str, Any] = {"revision": revision or None}
            return Path(hf_hub_download(name, file, local_files_only=not ask_hub, **options)).parent
    return None


def _base(folder: Path) -> str | None:
    if (folder / "config.json").exists():
        return None
    with suppress(OSError, ValueError, LookupError, TypeError):  # Loading it will name the fault.
        adapter = read_json(folder / _ADAPTER)
        return pinned(str(adapter["base_model_name_or_path"]), adapter.get("revision"))
    return None
