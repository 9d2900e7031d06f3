"""A run's methods as a paragraph for a paper. It names only what the folder holds."""

from collections.abc import Iterator, Sequence

from beliefprobe.study.reports.sections import Section
from beliefprobe.study.store.naming import public_name
from beliefprobe.study.store.run import Run
from beliefprobe.tasks import Game
from beliefprobe.tasks.protocol import LogTask

_INTERVALS = (
    "Intervals are 95%, from a bootstrap over games; but they are exact binomial for success by "
    "length, and jackknifed for any kernels or hidden states."
)
_OCCLUSION = {
    "uniform": "each round hid a uniformly drawn number of the buttons, up to all but one",
    "pilot": "each button was available in a round with probability ½",
    "none": "every button was always available",
}


def paragraph(run: Run, sections: Sequence[Section]) -> str:
    analyses = [line for x in sections if x.result for line in x.command.methods(x.result, run)]
    return " ".join([*_play(run), *analyses, _INTERVALS])


def _play(run: Run) -> Iterator[str]:
    settings, subject, game = run.settings, run.manifest.subject, run.settings.game
    model = public_name(settings.model)
    revision = f", revision {subject.revision[:10]}" if subject.revision else ""
    reads = isinstance(run.task, LogTask)
    played = "was shown the presses and outcomes of" if settings.replay else "played"
    played = "read" if reads else played
    yield (
        f"{model} ({subject.layers} layers, {subject.dtype}{revision}) {played} "
        f"{settings.games:,} games with seed {settings.seed}, under beliefprobe "
        f"{run.manifest.execution.versions['beliefprobe']}."
    )
    if subject.dtype != "float32" or run.manifest.execution.rounding:
        yield run.manifest.execution.precision(subject.dtype)
    yield run.task.describe()
    lengths = f"A game had {game.min_rounds} to {game.max_rounds} rounds"
    if settings.replay:
        yield f"{lengths}."
    elif isinstance(game, Game):
        yield f"{lengths}, drawn uniformly, and {_OCCLUSION[game.occlusion]}."
    else:
        yield f"{lengths}, drawn uniformly."
    if settings.presses:
        yield f"The presses were those of the agent “{public_name(settings.presses)}”."
    asked = "after every round, on a fork outside its history" if settings.forks else "at the end"
    form = "in its chat template" if subject.chat else "as plain text"
    if reads:
        yield f"The model was prompted {form}, and its probabilities were read {asked}."
        return
    yield f"The model was prompted {form}, and asked for the biased button {asked}."
    if how := settings.reasoning:
        manner = "in its own thinking mode" if how.mode == "think" else "step by step"
        manner += f" at {how.effort} effort" if how.effort else ""
        yield (
            f"Before each choice it reasoned {manner}, for up to {how.budget:,} tokens at "
            f"temperature {how.temperature:g}, and the choice was read from its reply."
        )
    else:
        own = "answers" if settings.replay else "choices"
        yield f"Its {own} were sampled at temperature 1 from the buttons' tokens."
