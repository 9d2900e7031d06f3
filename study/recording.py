"""`play`: seat a model at the game, and store each game as it finishes."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd

from beliefprobe.study import defaults
from beliefprobe.study.folder import HOOKS, Run, hook_named
from beliefprobe.study.manifest import (
    FILE,
    Execution,
    Manifest,
    Settings,
    Subject,
    refuse_if_different,
)
from beliefprobe.study.models import card_of, name_of
from beliefprobe.study.progress import progress, say
from beliefprobe.study.shards import write_shard
from beliefprobe.study.sources import Source, subjects_of
from beliefprobe.study.storage import as_json, contents, locked, write_file
from beliefprobe.tasks import Game, History, Prompt, Reasoning
from beliefprobe.tasks.counterfactuals import check_replayable, digest, replayed, same_deals
from beliefprobe.tasks.game import Deal, deal
from beliefprobe.tasks.reasoning import Ending
from beliefprobe.tasks.targets import CHOOSING

if TYPE_CHECKING:
    from beliefprobe.experiments.play import Played, Player


def play(
    model: str | Path | Any,
    out: str | Path | None = None,
    *,
    tokenizer: Any = None,
    games: int | None = None,
    forks: bool = True,
    replay: Source | None = None,
    hooks: Sequence[str] = (),
    game: Game | None = None,
    prompt: str | Path | Prompt | None = None,
    chat: bool | None = None,
    reasoning: str | Mapping[str, Any] | Reasoning | None = None,
    seed: int = 0,
    device: str = "auto",
    dtype: str = "auto",
    batch_size: int | None = None,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Play games under hooks, into the run folder `out`. The same call again resumes.

    `model` is a hub name, a folder, or a loaded model with its `tokenizer`. `chat` defaults to
    whether the tokenizer has a template, and `batch_size`, the games in play at once, to what
    suits the device. With `replay`, a games table or a run, the model is shown those presses and
    outcomes: by default all of them. `hooks` are stored beside resid_post. `reasoning` is "think",
    "steps", or all the settings of `Reasoning`.
    """
    if isinstance(model, tuple):
        model, tokenizer = model
    card, fixed = card_of(model), None
    prompt = card.wording(prompt)
    if replay is not None:
        fixed, game = _fixed_games(replay, game or card.game, games)
    if games is None:
        games = len(fixed.games) if fixed else defaults.GAMES
    inside = set(map(hook_named, [hooks] if isinstance(hooks, str) else hooks))
    settings = Settings.parse(
        {
            "model": name_of(model),
            "games": games,
            "seed": seed,
            "forks": forks,
            "game": game or card.game or Game(),
            "prompt": prompt,
            "hooks": [name for name in HOOKS[1:] if name in inside],
            "replay": fixed and digest(fixed),
            "reasoning": {"mode": reasoning} if isinstance(reasoning, str) else reasoning,
        }
    )
    folder = Path(out or Path("runs", Path(settings.model).name))
    if (stored := _claim(folder, settings)) and dtype == "auto":
        dtype = stored.subject.dtype  # Another machine might pick another.

    say(f"Loading {settings.model}")
    from beliefprobe.experiments.reasoning import seated
    from beliefprobe.hooks import load

    engine = load(model, tokenizer, device=device, dtype=dtype, trust_remote_code=trust_remote_code)
    player = seated(
        engine,
        settings.game,
        prompt,
        settings.reasoning,
        chat=chat,
        forks=forks,
        hooks=settings.hooks,
        batch_size=batch_size,
    )
    engine.verify(player.longest_game)
    manifest = _describe(settings, player)
    if reason := manifest.execution.plain_reason:
        say(f"This model takes the plain path, which is exact but slow: {reason}.")
    missing = games - (len(Run.open(folder).finished) if stored else 0)
    check_disk(folder, player, missing, fix="Play fewer games, or choose another disk with --out.")
    rules = settings.game
    dealt = replayed(fixed, rules, seed=seed) if fixed else deal(rules, range(games), seed=seed)

    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        if stored := _claim(folder, settings):
            refuse_if_different(folder, stored.subject, manifest.subject)
        else:
            write_file(folder / FILE, as_json(manifest.model_dump()))
        tokens, start = engine.network.tokens_computed, time.perf_counter()
        played = record(Run.open(folder), player.play, dealt, "Replaying" if fixed else "Playing")
    return {
        "run": str(folder),
        **({"replies": replies(Run.open(folder))} if settings.reasoning else {}),
        "games": games,
        "new_games": played,
        "tokens": engine.network.tokens_computed - tokens,
        "seconds": time.perf_counter() - start,
        "device": str(engine.device),
        "dtype": engine.precision,
        "path": manifest.execution.path,
    }


def record(
    run: Run, play: Callable[[Deal], Iterator[list["Played"]]], dealt: Deal, label: str
) -> int:
    """Play the dealt games that the run lacks, and count them. The caller holds the lock."""
    todo = np.flatnonzero(~np.isin(dealt.games, run.finished))
    with progress(label, len(dealt.games), done=len(run.finished)) as advance:
        for finished in play(dealt.take(todo)):
            if finished:
                write_shard(run.path, finished, run.settings.game, agent=run.settings.model)
                advance(len(finished))
    return len(todo)


def replies(run: Run) -> dict[str, Any]:
    """How a reasoning run's replies ended, and how long they were."""
    traces = pd.concat(map(run.traces, CHOOSING))
    counts = {name: int((traces.ending == name).sum()) for name in get_args(Ending)}
    thoughtless = int(sum(at[0] == at[-1] for at in traces.positions))
    return counts | {"thoughtless": thoughtless, "median_tokens": float(traces.tokens.median())}


def _fixed_games(source: Source, game: Game | None, count: int | None) -> tuple[History, Game]:
    """Every agent's games in turn. They keep their numbers, unless those clash or are names."""
    subjects = subjects_of([source], game, None)
    if len({subject.game for subject in subjects}) > 1:
        raise ValueError("The runs to replay have different game settings. Give one of them.")
    for one, other in combinations(subjects, 2):
        if same_deals(one.history, other.history):
            raise ValueError(
                f"{one.name} and {other.name} were dealt the same games, which would then stand on "
                "both sides of a held-out split. Replay one of them."
            )
    history, game = History.join([subject.history for subject in subjects]), subjects[0].game
    if count is not None and not 1 <= count <= len(history.games):
        raise ValueError(f"There are {len(history.games)} games to replay, not {count}.")
    history = history.take(np.arange(count or len(history.games)))
    check_replayable(history, game)
    if history.games.dtype.kind != "i" or (np.diff(history.games) <= 0).any():
        history = replace(history, games=np.arange(len(history.games)))
    return history, game


def _claim(folder: Path, settings: Settings) -> Manifest | None:
    """The manifest of this same run, or None if the folder is free. Anything else is refused."""
    if (folder / FILE).exists():
        stored = Manifest.read(folder)
        refuse_if_different(folder, stored.settings, settings)
        return stored
    if folder.is_file() or contents(folder):
        raise FileExistsError(f"{folder} is in use and holds no run. Choose another with --out.")
    return None


def check_disk(folder: Path, player: "Player", games: int, *, fix: str) -> None:
    needed = games * player.bytes_per_game() * 1.1  # The tables, and games longer than average.
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise OSError(
            f"{games:,} games need about {needed / 1e9:,.2f} GB of disk, but {existing} has "
            f"{free / 1e9:,.2f} GB free. {fix}"
        )


def _describe(settings: Settings, player: "Player") -> Manifest:
    engine, transcripts = player.engine, player.transcripts
    layers, d_model = engine.sample.resid.shape
    return Manifest(
        settings=settings,
        prompt_hash=settings.prompt.digest,
        subject=Subject(
            dtype=engine.precision,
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
        execution=Execution.of(engine, player.longest),
    )
