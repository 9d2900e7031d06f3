"""What `switching` says of agents and networks whose truth is known.

python benchmarks/switching_truth.py [estimates] [games] [impostors] [probes] [organism]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import switchers
from planted import Planted
from sklearn.metrics import roc_auc_score

from beliefprobe import study
from beliefprobe.experiments.latents import Latents
from beliefprobe.experiments.lessons import PlayLessons
from beliefprobe.experiments.organism import newborn
from beliefprobe.experiments.states import by_state
from beliefprobe.experiments.teaching import Course, Pupil
from beliefprobe.fitting import point_fit
from beliefprobe.fitting.beliefs.players import Remembered
from beliefprobe.fitting.cognitive.recovery import PLANTED
from beliefprobe.fitting.likelihood.models import MODELS, Term, own_choices, red_and_green_weights
from beliefprobe.fitting.likelihood.models import Strategy as Single
from beliefprobe.fitting.switching.observers import switching_in_estimates
from beliefprobe.fitting.switching.players import switching_in_games
from beliefprobe.hooks import Dialogue
from beliefprobe.study.analyses.switching.result import Switcher
from beliefprobe.study.analyses.switching.text import describe_subject
from beliefprobe.study.common.cores import run_all
from beliefprobe.tasks import Agent, Game, History, simulate
from beliefprobe.tasks.buttons.cognition import before, increments, posterior
from beliefprobe.tasks.buttons.memories import memory
from beliefprobe.tasks.buttons.prompts import ORGANISM_PROMPT
from beliefprobe.tasks.buttons.task import Buttons
from beliefprobe.tasks.catalogue import load_task
from beliefprobe.tasks.motion import read_estimates

GAME = Game()
# Single strategies that no model of `fit` contains.
_SHARED = {"log_theta": 3.0, "beta": 0.1, "repeat_decay": 0.4}
UNLISTED = {
    "logits linear in p": Single(
        lambda seen: [Term("p", posterior(seen.dh))], _SHARED | {"p_s": 3.0, "p_f": 5.0}
    ),
    "habit, RED and GREEN weights": Single(
        lambda seen: own_choices(seen) + red_and_green_weights(seen),
        _SHARED
        | {"repeat_s": 1.0, "repeat_f": 0.5, "red_s": 1.5, "red_f": 2.0}
        | {"green_s": -0.3, "green_f": -0.8},
    ),
}


def _verdict(summary: dict, kind: str, states: np.ndarray) -> dict[str, bool | float]:
    """`states` is (run, trial), with NaN past a run's end."""
    right, stay = switchers.KINDS[kind], summary["states"]["evidence"]["stay_interval"]
    truth = np.nanmean(states[:, 1:][states[:, :-1] == 1]) if kind != "blending" else None
    return {
        "held out": summary["preferred"] == right,
        "BIC": min(switchers.KINDS.values(), key=lambda x: summary["models"][x]["bic"]) == right,
        "switches": summary["switches"],
        "stay is covered": np.nan if truth is None else stay[0] <= truth <= stay[1],
    }


def estimates(kind: str, seed: int) -> dict:
    table = switchers.estimates(kind, seed=seed)
    summary, _ = switching_in_estimates(read_estimates(table)[kind], seed=seed)
    return _verdict(summary, kind, table.state.to_numpy().reshape(summary["runs"], -1))


def games(kind: str, seed: int) -> dict:
    history, weights = switchers.games(kind, seed=seed, games=200)
    summary, _ = switching_in_games(history.without_probabilities(), GAME, seed=seed)
    return _verdict(summary, kind, np.where(history.played, weights[0], np.nan))


def impostors(name: str, seed: int) -> dict:
    agent = UNLISTED.get(name) or Single(MODELS[name], PLANTED[name] | {"log_theta": 3.0})
    history = simulate(agent, GAME, games=400, seed=seed).without_probabilities()
    summary, _ = switching_in_games(history, GAME, seed=seed)
    return {"beats the blend": summary["preferred"] != "wm", "switches": summary["switches"]}


def probes(truth: str, seed: int) -> dict:
    """One planted layer holds h always, or at half strength or not at all in the bias state."""
    history, weights = switchers.games("persistent", seed=seed)
    _, states = switching_in_games(history.without_probabilities(), GAME, seed=seed)
    agent, left = point_fit(history, GAME), {"always": 1, "half": 0.5, "absent": 0}[truth]
    signal = Planted("accumulator", history, GAME, beta=agent.beta, noise=0, seed=seed)(history)
    gain = left + (1 - left) * weights[1][history.asked][:, None]
    layer = gain * signal + np.random.default_rng(seed).normal(0, 1.5, signal.shape)
    evidence = states.query("site == 'answer'").evidence.to_numpy()
    found, _ = by_state(
        Latents(Remembered(Buttons(GAME), agent), history, "answer"), [layer], evidence, seed=seed
    )
    return {x: found["reading"] == x for x in ("unused", "weaker", "not found", "undetermined")}


def attends(history: History) -> np.ndarray:
    """(game, round): false while the last button to be offered alone was A or B."""
    alone = np.where(history.available.sum(2) == 1, history.available.argmax(2), np.nan)
    return ~(pd.DataFrame(alone).ffill(axis=1).to_numpy() < 2)


TEACHER = Agent(beta=0.2, kappa_s=2.5, kappa_f=3.0, log_theta=4.0)


class Switched(PlayLessons):
    def taught(self, games: range, seed: int) -> tuple[History, np.ndarray]:
        history, _ = super().taught(games, seed)
        h = memory(increments(GAME, history.choices, history.outcomes), beta=TEACHER.beta)
        gate = attends(history)[..., None]
        presses = TEACHER.sample_logits(gate * before(h), history.available)
        return history, np.hstack([presses, TEACHER.answer_logits(gate * h)])


def organism(folder: Path, seed: int) -> None:
    """A network that was taught to ignore the evidence after a cue that no fit is told of."""
    task, course = load_task("buttons", GAME, ORGANISM_PROMPT), Course(1500, 16, 0.015, seed)
    engine = newborn(task, seed=course.deals)
    pupil = Pupil(engine, Switched(TEACHER, task, Dialogue(engine.tokenizer)), course)
    list(pupil.train())
    print(f"It follows its teacher with an R² of {pupil.fidelity(500):.3f} in the worst round.")
    options = {"tokenizer": engine.tokenizer, "prompt": ORGANISM_PROMPT, "games": 400, "seed": seed}
    result = study.run(engine.model.eval(), folder, **options)
    [subject], run = result["switching"]["subjects"].values(), study.Run.open(folder)
    print(*describe_subject(Switcher(**subject)), sep="\n")
    truth = attends(run.history)
    area = roc_auc_score(truth[run.history.asked], run.states("answer").evidence)
    stays = [(truth[:, 1:] == x)[(truth[:, :-1] == x) & run.history.played[:, 1:]] for x in (0, 1)]
    print(
        f"True stays: {stays[0].mean():.2f}, {stays[1].mean():.2f}. The posterior's AUC: {area:.2f}"
    )


STUDIES = {
    "estimates": (estimates, list(switchers.KINDS), 100),
    "games": (games, list(switchers.KINDS), 50),
    "impostors": (impostors, [*PLANTED, *UNLISTED], 4),
    "probes": (probes, ["always", "half", "absent"], 20),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=[*STUDIES, "organism"])
    parser.add_argument("--repeats", type=int)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--out", type=Path, help="Keep the organism's run there.")
    options = parser.parse_args()
    for name in options.studies:
        if name == "organism":
            with tempfile.TemporaryDirectory() as scratch:
                organism(options.out or Path(scratch), options.seed)
            continue
        trial, kinds, repeats = STUDIES[name]
        planted = kinds * (options.repeats or repeats)
        jobs = [partial(trial, kind, options.seed + i) for i, kind in enumerate(planted)]
        rows = pd.DataFrame(run_all(name, jobs), dtype=float).groupby(planted, sort=False)
        print(f"\n{name}, {len(planted) // len(kinds)} of each\n{rows.mean().round(2)}", flush=True)


if __name__ == "__main__":
    main()
