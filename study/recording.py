"""`play`: seat a model at the game, and store each game as it finishes."""

import json
import shutil
import time
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beliefprobe.study import defaults
from beliefprobe.study.folder import Run
from beliefprobe.study.manifest import (
    FILE,
    Execution,
    Manifest,
    Settings,
    Subject,
    refuse_if_different,
)
from beliefprobe.study.progress import progress, say
from beliefprobe.study.shards import write_shard
from beliefprobe.study.storage import as_json, contents, locked, write_file
from beliefprobe.tasks import Game, Prompt
from beliefprobe.tasks.prompts import DEFAULT_PROMPT

if TYPE_CHECKING:
    from beliefprobe.experiments.play import Player

_PACKAGES = ("beliefprobe", "numpy", "tokenizers", "torch", "transformers")


def play(
    model: str | Path | Any,
    out: str | Path | None = None,
    *,
    tokenizer: Any = None,
    games: int = defaults.GAMES,
    forks: bool = True,
    game: Game | None = None,
    prompt: str | Path | Prompt | None = None,
    chat: bool | None = None,
    seed: int = 0,
    device: str = "auto",
    dtype: str = "auto",
    batch_size: int | None = None,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Play games under hooks, into the run folder `out`. The same call again resumes.

    `model` is a hub name, a folder, or a loaded model with its `tokenizer`. `chat` defaults to
    whether the tokenizer has a template, and `batch_size`, the games in play at once, to what
    suits the device.
    """
    if isinstance(model, tuple):
        model, tokenizer = model
    if batch_size is not None and batch_size < 1:
        raise ValueError("batch_size must be at least 1.")
    if not isinstance(prompt, Prompt):
        prompt = Prompt.load(prompt or _own_prompt(model))
    asked = {"games": games, "seed": seed, "forks": forks, "game": game or Game(), "prompt": prompt}
    settings = Settings.parse({"model": _name(model), **asked})
    folder = Path(out or Path("runs", Path(settings.model).name))
    if (stored := _claim(folder, settings)) and dtype == "auto":
        dtype = stored.subject.dtype  # Another machine might pick another.

    say(f"Loading {settings.model}")
    from beliefprobe import hooks
    from beliefprobe.experiments.play import Player

    engine = hooks.load(
        model, tokenizer, device=device, dtype=dtype, trust_remote_code=trust_remote_code
    )
    player = Player(engine, settings.game, prompt, chat=chat, forks=forks)
    manifest = _describe(settings, player)
    if reason := manifest.execution.plain_reason:
        say(f"This model takes the plain path, which is exact but slow: {reason}.")
    _check_disk(folder, player, games - (len(Run.open(folder).finished) if stored else 0))

    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        if stored := _claim(folder, settings):
            refuse_if_different(folder, stored.subject, manifest.subject)
        else:
            write_file(folder / FILE, as_json(manifest.model_dump()))
        return _record(Run.open(folder), player, batch_size)


def _record(run: Run, player: "Player", batch_size: int | None) -> dict[str, Any]:
    settings, engine = run.settings, player.engine
    todo = sorted(set(range(settings.games)) - set(run.finished))
    tokens, start = engine.network.tokens_computed, time.perf_counter()
    with progress("Playing", settings.games, done=len(run.finished)) as advance:
        for finished in player.play(todo, seed=settings.seed, batch_size=batch_size):
            if finished:
                write_shard(run.path, finished, settings.game, agent=settings.model)
                advance(len(finished))
    return {
        "run": str(run.path),
        "games": settings.games,
        "new_games": len(todo),
        "tokens": engine.network.tokens_computed - tokens,
        "seconds": time.perf_counter() - start,
        "device": str(engine.device),
        "dtype": engine.dtype,
        "path": "plain" if engine.plain_reason(player.longest) else "tree",
    }


def _name(model: Any) -> str:
    """A folder by its full path, so that it is the same model from any directory."""
    name = str(model if isinstance(model, str | Path) else getattr(model, "name_or_path", ""))
    return (
        str(Path(name).resolve()) if name and Path(name).is_dir() else name or type(model).__name__
    )


def _own_prompt(model: Any) -> str | Path:
    """A model folder may name its prompt: a built-in one, or a file in the folder."""
    path = Path(_name(model), "beliefprobe.json")
    if not path.is_file():
        return DEFAULT_PROMPT
    try:
        name = str(json.loads(path.read_bytes()).get("prompt", DEFAULT_PROMPT))
    except (ValueError, AttributeError) as error:
        raise ValueError(f'{path} must be JSON such as {{"prompt": "urns"}}.') from error
    return path.parent / name if (path.parent / name).is_file() else name


def _claim(folder: Path, settings: Settings) -> Manifest | None:
    """The manifest of this same run, or None if the folder is free. Anything else is refused."""
    if (folder / FILE).exists():
        stored = Manifest.read(folder)
        refuse_if_different(folder, stored.settings, settings)
        return stored
    if folder.is_file() or contents(folder):
        raise FileExistsError(f"{folder} is in use and holds no run. Choose another with --out.")
    return None


def _check_disk(folder: Path, player: "Player", games: int) -> None:
    needed = games * player.bytes_per_game() * 1.1  # The tables, and games longer than average.
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise OSError(
            f"{games:,} games need about {needed / 1e9:,.2f} GB of disk, but {existing} has "
            f"{free / 1e9:,.2f} GB free. Play fewer games, or choose another disk with --out."
        )


def _describe(settings: Settings, player: "Player") -> Manifest:
    engine, transcripts = player.engine, player.transcripts
    layers, d_model = engine.sample.resid.shape
    reason = engine.plain_reason(player.longest)
    return Manifest(
        settings=settings,
        prompt_hash=settings.prompt.digest,
        subject=Subject(
            dtype=engine.dtype,
            chat=player.dialogue.chat,
            revision=engine.revision,
            weights_hash=engine.fingerprint,
            tokens_hash=transcripts.digest(),
            layers=layers,
            d_model=d_model,
            attention_layers=engine.attention_layers,
            press_tokens=list(transcripts.press_tokens),
            answer_tokens=list(transcripts.answer_tokens),
        ),
        execution=Execution(
            device=str(engine.device),
            path="plain" if reason else "tree",
            plain_reason=reason,
            check_error=engine.verdict.error,
            versions={name: version(name) for name in _PACKAGES},
        ),
    )
