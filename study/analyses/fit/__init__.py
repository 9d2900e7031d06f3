"""How agents play, the cognitive model's fit to them, and how far such a fit can be trusted."""

from typing import Any

from beliefprobe.study.options import GameOptions, Paged, Reseeded, Seeded, flag, free

PAPER_GAMES = 1400


class SourceOptions(GameOptions, Reseeded, Paged):
    positional = ("source", "*more")
    source: Any = free(
        ...,
        "Runs, games tables, JSON logs, or folders of them.",
        "RUN_OR_TABLE...",
        reads=list[str],
    )
    more: tuple[Any, ...] = free((), None)

    @property
    def sources(self) -> list[Any]:
        return [
            *(self.source if isinstance(self.source, list | tuple) else [self.source]),
            *self.more,
        ]


class FitOptions(SourceOptions):
    """Fit the cognitive model and its rivals to each agent."""

    command = "fit"
    floor: float | None = flag(
        None, "Nats per answer that the evidence must gain.  [default: 0.005]"
    )
    example: Any = flag(
        None, "The game to show round by round.  [default: a longest]", metavar="GAME"
    )


class RecoverOptions(GameOptions, Seeded, Paged):
    """Check that fits get planted parameters and models back."""

    command, positional = "recover", ("agents",)
    agents: Any = flag(
        None,
        "Repeat for several.  [default: all published]",
        "--agent",
        metavar="NAME|FILE",
        reads=list[str],
    )
    games: int = flag(PAPER_GAMES, "How many games to play.")
    repeats: int = flag(3, "Experiments for each agent and model.")
    forks: bool = flag(False, "Also ask the final question after every round, on a fork.")
    models: bool = flag(True, "Also plant each rival model.")
