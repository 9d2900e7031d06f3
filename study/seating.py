"""Bring a stored run's model back, and make sure that it is the same one."""

from typing import TYPE_CHECKING, Any

from beliefprobe.study.folder import Run
from beliefprobe.study.models import pinned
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
    subject = run.manifest.subject
    source = pinned(run.settings.model, subject.revision) if model is None else model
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
    if (player := seat(run, engine)).transcripts.digest() != subject.tokens_hash:
        raise ValueError(
            f"This tokenizer or template is not the one with which {run.path} was played."
        )
    engine.verify(player.longest_game)
    return engine


def seat(run: Run, engine: "Engine", **changes: Any) -> "Player":
    """A player with the run's settings, but for the `changes`. It sums no attention."""
    from beliefprobe.experiments.reasoning import seated

    settings = run.settings
    options: dict[str, Any] = {
        "prompt": settings.prompt,
        "reasoning": settings.reasoning,
        "chat": run.manifest.subject.chat,
        "forks": settings.forks,
    }
    return seated(engine, settings.game, attention=False, **options | changes)
