"""An organism's folder: the model with its card, its checkpoints, and any unfinished training."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from beliefprobe.errors.validation import read_json
from beliefprobe.study.store.files import as_json, contents, write_file, write_folder
from beliefprobe.study.store.models import CARD
from beliefprobe.tasks import Game
from beliefprobe.tasks.catalogue import OF_BUTTONS

CHECKPOINTS = "checkpoints"
_UNFINISHED, _STATE = ".partial-organism", ".partial-training.safetensors"
_CONFIGS = ("config.json", "adapter_config.json")  # Without one, a folder cannot be loaded.
_OUTCOMES = ("fidelity", "step", "revision", "precision")  # in a card's record, beside the recipe


@dataclass(frozen=True)
class OrganismFolder:
    path: Path
    card: dict[str, Any]  # The recipe is under "organism".
    beside: dict[str, bytes]  # files that the card names

    def finished(self) -> dict[str, Any] | None:
        """This same organism's record; None if the folder is free, or holds an unfinished training
        of it. Anything else is refused."""
        unfinished = (mark := self.path / _UNFINISHED).exists()
        if unfinished and not mark.stat().st_size:  # An earlier release left it, and cannot resume.
            return None
        if not ((self.path / _STATE).exists() or self.path.is_file() or contents(self.path)):
            return None
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            stored = read_json(mark if unfinished else self.path / CARD)
            if _recipe(stored) == _recipe(self.card):
                return None if unfinished else stored["organism"]
        if unfinished:
            raise FileExistsError(
                f"{self.path} holds an unfinished training of another organism. Repeat that "
                "command to finish it, delete the folder, or choose another."
            )
        raise FileExistsError(
            f"{self.path} holds something other than this organism. Choose another."
        )

    def begin(self, start: str) -> None:
        """`start` is a hash of the weights before any training."""
        write_file(self.path / _UNFINISHED, as_json(self.card | {"start": start}))

    def state(self, start: str) -> bytes | None:
        """Of an unfinished training, if that began with these weights."""
        if not (self.path / _STATE).is_file() or not (self.path / _UNFINISHED).is_file():
            return None
        if read_json(self.path / _UNFINISHED)["start"] != start:
            raise FileExistsError(
                f"The training in {self.path} began with other weights, or in another dtype. Name "
                "that revision and dtype, or choose another folder."
            )
        return (self.path / _STATE).read_bytes()

    def keep_state(self, state: bytes) -> None:
        write_file(self.path / _STATE, state)

    def keep_checkpoint(self, parts: Sequence[Any], **record: Any) -> None:
        path = self.path / CHECKPOINTS / f"step-{record['step']}"
        shutil.rmtree(path, ignore_errors=True)  # of the training that this one resumes
        write_folder(path, self._files(parts, record))

    def finish(self, parts: Sequence[Any], **record: Any) -> dict[str, Any]:
        files = self._files(parts, record)
        for name in sorted(files, key=_CONFIGS.__contains__):
            write_file(self.path / name, files[name])
        for name in (_UNFINISHED, _STATE):
            (self.path / name).unlink(missing_ok=True)
        return self.card["organism"] | record

    def _files(self, parts: Sequence[Any], record: dict[str, Any]) -> dict[str, bytes]:
        """The card, and what transformers or peft saves of the parts."""
        from beliefprobe.hooks.loading.load import quiet

        card = self.card | {"organism": self.card["organism"] | record}
        with tempfile.TemporaryDirectory() as scratch, quiet():
            try:
                for save in parts:
                    save(scratch)
            except Exception as error:  # safetensors and tokenizers raise errors of their own.
                raise OSError(
                    f"The organism could not be written to {scratch}: {error}. Free some space "
                    "there, or set TMPDIR, and repeat the command."
                ) from error
            Path(scratch, "README.md").unlink(missing_ok=True)  # peft's is an empty form.
            paths = filter(Path.is_file, Path(scratch).rglob("*"))
            saved = {str(path.relative_to(scratch)): path.read_bytes() for path in paths}
        return {CARD: as_json(card)} | self.beside | saved


def _recipe(card: dict[str, Any]) -> Any:
    """A setting that a card lacks is newer than the card, and has its default."""
    task, record = card.get("task", "buttons"), card["organism"]
    game = Game.parse(card["game"]).model_dump() if task in OF_BUTTONS else card["game"]
    recipe = {name: x for name, x in record.items() if name not in _OUTCOMES}
    return json.loads(as_json([task, game, recipe]))


def step_of(folder: Path) -> int | None:
    """How long an organism or a checkpoint was trained. None for any other folder."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        record = read_json(folder / CARD)["organism"]
        return int(record.get("step", record["steps"]))
    return None


def steps_of(folder: Path) -> dict[int, Path]:
    """A finished organism's checkpoints and its own folder, by step. Empty for any other folder."""
    if (last := step_of(folder)) is None:
        return {}
    kept = [(step, x) for x in contents(folder / CHECKPOINTS) if (step := step_of(x)) is not None]
    return dict(sorted(kept)) | {last: folder}
