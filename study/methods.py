"""A run's methods as a paragraph for a paper. It names only what the folder holds."""

from collections.abc import Iterator

from beliefprobe.stats import FOLDS
from beliefprobe.study.folder import Run
from beliefprobe.study.naming import public_name
from beliefprobe.study.results import subject_of
from beliefprobe.study.sentences import BASELINES, listed, with_and

_OCCLUSION = {
    "uniform": "each round hid a uniformly drawn number of the buttons, up to all but one",
    "pilot": "each button was available in a round with probability ½",
    "none": "every button was always available",
}


def paragraph(run: Run) -> str:
    return " ".join([*_play(run), *_analyses(run)])


def _play(run: Run) -> Iterator[str]:
    settings, subject, game = run.settings, run.manifest.subject, run.settings.game
    model = public_name(settings.model)
    revision = f", revision {subject.revision[:10]}" if subject.revision else ""
    played = "was shown the presses and outcomes of" if settings.replay else "played"
    yield (
        f"{model} ({subject.layers} layers, {subject.dtype}{revision}) {played} "
        f"{settings.games:,} games with seed {settings.seed}, under beliefprobe "
        f"{run.manifest.execution.versions['beliefprobe']}."
    )
    if subject.dtype != "float32" or run.manifest.execution.rounding:
        yield run.manifest.execution.precision(subject.dtype)
    yield (
        f"One of {game.buttons} buttons showed RED with probability {game.biased_rate:g}, and the "
        f"others with {game.fair_rate:g}. A game had {game.min_rounds} to {game.max_rounds} rounds"
        + ("." if settings.replay else f", drawn uniformly, and {_OCCLUSION[game.occlusion]}.")
    )
    asked = "after every round, on a fork outside its history" if settings.forks else "at the end"
    form = "in its chat template" if subject.chat else "as plain text"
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


def _analyses(run: Run) -> Iterator[str]:
    fit = run.fit
    outcome = (
        "Here it was identified." if fit["identified"] else "It was not, so h is that of β = 0."
    )
    rivals = "and no rival predicted them clearly better, " if "shortfall" in fit else ""
    yield (
        f"A leaky accumulator of evidence h, with leak β, was fitted to its {fit['fitted_to']} by "
        "weakly penalised maximum likelihood. β counted as identified if the outcomes improved "
        f"the held-out prediction of answers by reliably more than {fit['floor']:g} nats each, "
        f"{rivals}among other checks. {outcome}"
    )
    if probes := run.analysis("probe"):
        best, rounds = probes.tables["best"], probes.tables["rounds"]["round"]
        by_site = best.groupby("site", sort=False).target.agg(with_and)
        sites = by_site.index.to_series().groupby(by_site, sort=False).agg(with_and)
        probed = [f"{targets} at the {at} token" for targets, at in sites.items()]
        layers = listed("layer", run.manifest.layers)
        baselines = [
            text for name, text in BASELINES.items() if name in best and best[name].notna().all()
        ]
        yield (
            f"Ridge probes decoded {'; '.join(probed)}, from the residual stream after {layers}, "
            f"in {FOLDS} folds of whole games, with penalty and layer chosen on inner folds. R² "
            f"was averaged over rounds {rounds.min()} to {rounds.max()}, and compared with: "
            f"{'; '.join(baselines)}."
        )
    if (kernel := run.analysis("kernel")) and kernel.summary["behavioural"]:
        yield (
            "The weight of each round was measured by flipping single outcomes, in "
            f"{kernel.summary['effects']:,} answers."
        )
    if patch := run.analysis("patch"):
        yield (
            f"Interchange patches were made in {patch.summary['pairs']:,} pairs of games, of the "
            "whole residual stream and of the subspace that encodes h, beside random subspaces."
        )
        if count := (patch.summary["mediation"] or {}).get("permutations"):
            yield (
                f"That subspace was tested against {count} that were fitted to permuted h, each "
                "at a place that it chose on separate pairs."
            )
    if (switching := run.analysis("switching")) and subject_of(switching)["gains"]:
        yield "A weighted mean, a mixture and an HMM were compared by t-tests on held-out games."
    yield (
        "Intervals are 95%, from a bootstrap over games; but they are exact binomial for success "
        "by length, and jackknifed for any kernels or hidden states."
    )
