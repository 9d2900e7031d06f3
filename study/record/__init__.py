"""Putting a model to work, and storing what it gives."""

from typing import Annotated, Any

from pydantic import AfterValidator

from beliefprobe.errors import InputError
from beliefprobe.study.options import (
    AnalysisOptions,
    Batched,
    Flipping,
    ModelOptions,
    Prompted,
    Reloading,
    Several,
    TaskOptions,
    Window,
    flag,
    free,
)

GAMES = 200


def _reasoning(given: Any) -> Any:
    from beliefprobe.tasks import Reasoning

    return given and Reasoning.parse({"mode": given} if isinstance(given, str) else given)


class PlayOptions(ModelOptions, TaskOptions, Prompted, Batched):
    """Play games and store their activations. Repeat to resume, or to add games."""

    command = "play"
    out: Any = free(
        None, "The run folder.  [default: runs/MODEL, or runs/MODEL-TASK]", metavar="FOLDER"
    )
    games: int | None = flag(
        None, f"How many games to play.  [default: the run's, {GAMES}, or all replayed]", ge=1
    )
    forks: bool = flag(True, "Also ask the final question after every round, on a fork.")
    replay: Any = flag(None, "Show the presses and outcomes of this table or run.", metavar="TABLE")
    presses: Any = flag(
        None, "For watch: the agent that presses.  [default: random]", metavar="NAME|FILE"
    )
    hooks: Several[str] = flag([], "Also store attn_out, mlp_out or z (single heads).", "--hook")
    layers: Window = flag(
        None,
        "Store only these layers: 4-8, 0,4-8, or every fourth from 3.",
        metavar="3-/4",
        reads=str,
    )
    sites: Several[str] | None = flag(
        None, "Store only these sites; that of the answer is always kept.", "--site"
    )
    attention: bool = flag(True, "Record attention, for privilege and its kernel.")
    reasoning: Annotated[Any, AfterValidator(_reasoning)] = flag(
        None, "Reason before each choice: natively, or when prompted.", metavar="think|steps"
    )
    budget: int | None = flag(
        None, "Tokens of reasoning, before an answer is forced.  [default: 1024]"
    )
    effort: str | None = flag(None, "The template's reasoning effort, such as low or high.")
    temperature: float | None = flag(None, "Of the reasoning; 0 is greedy.  [default: 1]")
    stages: int | None = flag(None, "Readings and forks along each trace.  [default: 4]")
    distributed: bool = free(False, None)

    def how_to_reason(self) -> dict[str, Any] | None:
        """The settings of `Reasoning`, if it is asked for."""
        names = ("budget", "effort", "temperature", "stages")
        how = {name: value for name, value in self if name in names and value is not None}
        if how and not self.reasoning:
            raise InputError(f"--{next(iter(how))} needs --reasoning think or steps.")
        return self.reasoning and self.reasoning.model_dump(exclude_unset=True) | how


class ControlsOptions(AnalysisOptions, Flipping, Reloading):
    """Record counterfactual games, control networks and attention's forms."""

    command = "controls"
    only: Several[str] | None = flag(
        None, "flips, twins, irrelevant, untrained or attention.  [default: all]"
    )
    seed: int | None = flag(None, "Only the run's own will do.")
