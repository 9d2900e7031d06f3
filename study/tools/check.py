"""`check`: whether our numbers are right on this model."""

from functools import partial
from pathlib import Path
from typing import Any

from beliefprobe.study.models import card_of, name_of
from beliefprobe.study.progress import say
from beliefprobe.tasks import Game, Prompt


def check(
    model: str | Path | Any,
    *,
    tokenizer: Any = None,
    prompt: str | Path | Prompt | None = None,
    chat: bool | None = None,
    game: Game | None = None,
    seed: int = 0,
    **loading: Any,
) -> dict[str, Any]:
    """Play the longest game, and compare what is read with plain transformers. `ok` sums it up.

    The options are those of `play`.
    """
    if isinstance(model, tuple):
        model, tokenizer = model
    card = card_of(model)
    prompt = card.wording(prompt)
    say(f"Loading {name_of(model)}")
    from beliefprobe import hooks
    from beliefprobe.experiments.checks import Check, Inspection
    from beliefprobe.experiments.play import Player
    from beliefprobe.experiments.trials import flipped_games
    from beliefprobe.hooks.loading.rounding import ANY_TEXT, Contrasts

    seat = partial(Player, game=game or card.game or Game(), prompt=prompt, chat=chat, forks=True)

    def trial(engine: hooks.Engine) -> Contrasts:
        try:
            return flipped_games(seat(engine))
        except ValueError:  # It is a finding of its own, below.
            return ANY_TEXT(engine)

    engine = hooks.load(model, tokenizer, trial=trial, **loading)
    found = dict.fromkeys(["template", "noise"])
    try:
        player = seat(engine)
    except ValueError as error:
        checks, longest = [Check("game", False, str(error))], 0
    else:
        say("Checking")
        engine.verify(player.longest_game)
        inspection, longest = Inspection(player, seed=seed), player.longest
        checks = [*inspection.numbers(), *inspection.texts()]
        found = {"template": inspection.template(), "noise": inspection.noise()}
    reason, layers = engine.plain_reason(longest), range(len(engine.network.blocks))
    if bare := [layer for layer in layers if layer not in engine.attention_layers]:
        checks.append(Check("layers", True, f"these have no attention to measure: {bare}"))
    return {
        "ok": all(one.ok for one in checks),
        "model": name_of(model),
        "revision": engine.revision,
        "device": str(engine.device),
        "dtype": engine.precision,
        "rounding": engine.rounding_facts,
        "path": "plain" if reason else "tree",
        "plain_reason": reason,
        "attention_layers": engine.attention_layers,
        "checks": [one._asdict() for one in checks],
        **found,
    }
