"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[
    str, Argument(help="A hub name, NAME@REVISION, or the folder of a model or an adapter.")
]
Folder = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
Out = Annotated[Path | None, Option(help="The run folder.  [default: runs/MODEL]")]
Games = Annotated[int, Option(help="How many games to play.")]
Played = Annotated[
    int | None, Option(help="How many games to play.  [default: the run's, 200, or all replayed]")
]
Replay = Annotated[
    Path | None, Option(metavar="TABLE", help="Show the presses and outcomes of this table or run.")
]
Hooks = Annotated[
    list[str] | None, Option("--hook", help="Also store attn_out, mlp_out or z (single heads).")
]
Kept = Annotated[
    str | None,
    Option(metavar="3-/4", help="Store only these layers: 4-8, 0,4-8, or every fourth from 3."),
]
Sites = Annotated[
    list[str] | None, Option("--site", help="Store only these sites; answer is always kept.")
]
Attention = Annotated[bool, Option(help="Record attention, for privilege and its kernel.")]
Flips = Annotated[int, Option(min=1, help="Outcomes to flip in each game.")]
Moved = Annotated[str | None, Option(help="The run's model, if it has moved.")]
Drawing = Annotated[
    Path | None, Option(metavar="FILE", help="Also draw the kernels, as .svg, .pdf or .png.")
]
Layer = Annotated[int | None, Option(help="[default: the best for h at the answer token]")]
Window = Annotated[str | None, Option(metavar="4-8", help="Such as 4, 4-8, 4- or 0,4-8.")]
NewGames = Annotated[int, Option(help="New games to play, with and without the edit.")]
Free = Annotated[bool, Option(help="Let the edited model make its own presses, not replay them.")]
Solver = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Forks = Annotated[bool, Option(help="Also ask the final question after every round, on a fork.")]
Wording = Annotated[
    str | None, Option(metavar="NAME|FILE", help="standard, machines, urns, terse, or a TOML file.")
]
Chat = Annotated[
    bool | None,
    Option("--chat/--no-chat", help="Use the chat template.  [default: if there is one]"),
]
Rules = Annotated[
    list[str] | None,
    Option("--setting", metavar="KEY=VALUE", help="A game setting, such as max_rounds=10."),
]
Mode = Annotated[
    str | None,
    Option(metavar="think|steps", help="Reason before each choice: natively, or when prompted."),
]
Budget = Annotated[
    int | None, Option(help="Tokens of reasoning, before an answer is forced.  [default: 1024]")
]
Effort = Annotated[str | None, Option(help="The template's reasoning effort, such as low or high.")]
Temperature = Annotated[float | None, Option(help="Of the reasoning; 0 is greedy.  [default: 1]")]
Stages = Annotated[int | None, Option(help="Readings and forks along each trace.  [default: 4]")]
Device = Annotated[
    str,
    Option(help="auto, cpu, mps, cuda, cuda:N; or a device map: balanced, sequential, FILE.json."),
]
Dtype = Annotated[
    str,
    Option(
        help="auto tries what is accurate for this model. Or float32, bfloat16, float16, each also "
        "after mixed-, 8bit or 4bit."
    ),
]
Batch = Annotated[
    int | None, Option(help="Games in play at once.  [default: by device and memory]")
]
Trust = Annotated[bool, Option("--trust-remote-code", help="Run the model's own Python code.")]
Seed = Annotated[int, Option(min=0, help="Seeds the games and the analyses.")]
Reseed = Annotated[
    int | None, Option(min=0, help="Seeds all that this command draws.  [default: the run's]")
]
Open = Annotated[bool, Option("--open/--no-open", help="Show the report, if there is a screen.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Page = Annotated[Path | None, Option(metavar="PAGE.html", help="Also write a page with figures.")]
Unused = Annotated[int, Option(min=0, help="Has no effect here: nothing is drawn.")]
