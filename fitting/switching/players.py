"""Switching in the game, with the checks that keep other behaviour from passing for it.

Wherever the cognitive model is wrong about a choice, a bias state can take the blame. So a habit,
or another use of the evidence, also lets the mixture beat the blend.
"""

from typing import Any

import numpy as np
import pandas as pd

from beliefprobe.errors import check_seed
from beliefprobe.fitting.cognitive.gate import FLOOR, weigh_evidence
from beliefprobe.fitting.cognitive.predictive import sampled
from beliefprobe.fitting.likelihood.choices import Choices
from beliefprobe.fitting.likelihood.held_out import hold_out
from beliefprobe.fitting.likelihood.logit import Logit
from beliefprobe.fitting.likelihood.models import MODELS, Term, cognitive
from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.fitting.switching.buttons import Buttons, as_choices, button_trials
from beliefprobe.fitting.switching.comparison import Switching, untested
from beliefprobe.fitting.switching.dwelling import STATES
from beliefprobe.stats import flatten, means, stream
from beliefprobe.tasks import Game, History
from beliefprobe.tasks.buttons.cognition import posterior
from beliefprobe.tasks.buttons.targets import CHOOSING

SURE = 0.8  # the posterior from which a choice counts as made in a state
_APART = 0.25  # between the leanings of two real states
# A policy that levels off as the evidence grows is the nearest thing to a mixture.
_RIVALS = MODELS | {"levelling off": lambda seen: [*cognitive(seen), Term("p", posterior(seen.dh))]}


@one_thread()
def switching_in_games(
    history: History, game: Game, *, habit: bool = False, replayed: bool = False, seed: int = 0
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The summary; and each choice's site, game, round and posterior of the `evidence` state.

    The models are of single choices. If the recorded ones cannot have been drawn from the agent's
    probabilities, as in a replay, others are.
    """
    check_seed(seed)
    recorded, rng = Choices.of(history, game), stream(seed, "switching checks")
    redrawn = recorded.soft and (replayed or not sampled(history))
    chosen = as_choices(history, rng if redrawn else None)
    found = Switching.of(button_trials(chosen, game, habit=habit), grouped=True, seed=seed)

    gates = (weigh_evidence(recorded, x, floor=FLOOR, seed=seed) for x in recorded.phases[::-1])
    uses_evidence = any(gate.gain.low > FLOOR for gate in gates)
    rival = _rival(found, Choices.of(chosen, game))
    leanings = {}
    if recorded.soft:
        leanings = _leanings(found, Buttons(history, recorded.seen, habit=habit), rng)
    bias, evidence = (leanings.get(state) for state in STATES)
    objections = {
        "no evidence": not uses_evidence,
        "single strategy": not rival["reliable"],
        "sampling luck": bias and evidence and evidence.value - bias.value < _APART,
    }
    summary = found.summary(next((name for name, holds in objections.items() if holds), None))
    summary |= {"data": "games", "uses_evidence": uses_evidence, "rival": rival, "habit": habit}
    summary["fitted_to"] = "draws from the probabilities" if redrawn else "choices"
    if not uses_evidence:  # Then not even the blend has anything to weigh.
        summary["reading"] = "no evidence"
    for state, leaning in leanings.items():
        summary["states"][state] |= flatten({"leaning": leaning})
    rows = dict(zip(CHOOSING, map(np.nonzero, (history.played, history.asked)), strict=True))
    places = [
        pd.DataFrame({"site": site, "game": history.games[i], "round": t + 1})
        for site, (i, t) in rows.items()
    ]
    return summary, pd.concat(places, ignore_index=True).assign(evidence=found.posterior)


def sure(evidence: np.ndarray) -> dict[str, np.ndarray]:
    """By state: which choices count as made in it, from the evidence state's posterior."""
    return dict(zip(STATES, [evidence <= 1 - SURE, evidence >= SURE], strict=True))


def _rival(found: Switching, choices: Choices) -> dict[str, Any]:
    """The best single strategy, and the preferred model's gain over it."""
    if not len(found.training):
        return {"name": "none could be tested", **untested(0.0, reliable=False)}
    scores = {}
    for name, model in _RIVALS.items():
        losses = hold_out(Logit.of(choices, model), found.training).losses
        scores[name] = -choices.by_phase(losses).sum(0)
    best = max(scores, key=lambda name: scores[name].sum())
    return {"name": best, **found.gain(found.preferred, scores[best])}


def _leanings(found: Switching, probabilities: Buttons, rng: np.random.Generator) -> dict[str, Any]:
    """How far the agent's own probabilities follow the evidence, on each state's choices.

    Choices cannot tell an agent with two states from one whose every policy is the same mixture.
    The first leans 0 and 1; the second leans alike on both, as only luck tells its choices apart.
    """
    along, length = probabilities.leaning(found.fits["hmm"].x[found.hmm.own])
    by_run, states = found.trials.chain.by_run, sure(found.posterior).items()
    return means({x: (by_run(along * rows), by_run(length * rows)) for x, rows in states}, rng)
