"""Bring a stored run's model back, and make sure that it is the same one."""

from typing import TYPE_CHECKING, Any

from beliefprobe.study.folder import Run
from beliefprobe.study.progress import say

if TYPE_CHECKING:
    from beliefprobe.experiments.play import Player
    from beliefprobe.hooks import Engine


def reload(
    run: Run,
    *,
    model: Any = None,
    tokenizer: Any = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> "Engine":
    """`model` is needed only if the run's was in memory, or has moved."""
    from beliefprobe import hooks

    say(f"Loading {run.settings.model}")
    subject, source = run.manifest.subject, run.settings.model if model is None else model
    try:
        engine = hooks.load(
            source,
            tokenizer,
            dtype=subject.dtype,
            device=device,
            trust_remote_code=trust_remote_code,
        )
    except ValueError as error:
        hint = " If the run's model is elsewhere, give it with --model." if model is None else ""
        raise ValueError(f"{error}{hint}") from error
    if engine.fingerprint != subject.weights_hash:
        raise ValueError(f"This model's weights are not those with which {run.path} was played.")
    if seat(run, engine).transcripts.digest() != subject.tokens_hash:
        raise ValueError(
            f"This tokenizer or template is not the one with which {run.path} was played."
        )
    return engine


def seat(run: Run, engine: "Engine", **changes: Any) -> "Player":
    """A player with the run's settings, but for the `changes`. It sums no attention."""
    from beliefprobe.experiments.play import Player

    settings = run.settings
    options: dict[str, Any] = {
        "prompt": settings.prompt,
        "chat": run.manifest.subject.chat,
        "forks": settings.forks,
    }
    return Player(engine, settings.game, attention=False, **options | changes)
