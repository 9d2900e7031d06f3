"""Does an agent blend its bias with the evidence, switch between them, or stay in each a while?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from beliefprobe.errors import check_seed
from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.fitting.switching.dwelling import dwelling
from beliefprobe.fitting.switching.search import Fitted, Peak, held_out, search
from beliefprobe.fitting.switching.strategies import HiddenMarkov, Mixture, Trials, WeightedMean
from beliefprobe.stats import paired, stream
from beliefprobe.stats.folds import training_sets

MODELS = ("wm", "pm", "hmm")  # from the simplest
SHUFFLED = "shuffled"  # the HMM, fitted again with the trials of each run in a random order
GAINS = (("pm", "wm"), ("hmm", "pm"), ("hmm", "wm"), (SHUFFLED, "pm"), ("hmm", SHUFFLED))
MIN_RESPONSES = 20
MAX_FOLDS = 100  # With more runs, leaving each out would take time that grows as their square.
# Nats in all. Where a state is never used the models coincide, and differ only by their rounding.
_LEAST_GAIN = 1.0
_LEAST_PERSISTENCE = 0.05


@one_thread()
def fit_models(trials: Trials, *, seed: int = 0) -> dict[str, Fitted]:
    """The three models, fitted to all the trials."""
    check_seed(seed)
    rng = stream(seed, "switching starts")
    fits = {"wm": search(WeightedMean(trials), rng), "pm": search(Mixture(trials), rng)}
    return fits | {"hmm": _persisting(HiddenMarkov(trials), fits["pm"], rng)}


def _persisting(model: HiddenMarkov, mixture: Fitted, rng: np.random.Generator) -> Fitted:
    """One of the starts is the mixture: but for any even start, an HMM without inertia."""
    return search(model, rng, also=[model.like(mixture.x)])


def _training_sets(responses: np.ndarray, grouped: bool, rng: np.random.Generator) -> np.ndarray:
    """(fold, run). There are none if a fold would be fitted to a scrap, such as an aborted run."""
    runs = np.flatnonzero(responses)
    few = not grouped and len(runs) <= MAX_FOLDS
    sets = 1 - np.eye(len(runs)) if few else training_sets(len(runs), rng)
    training = np.ones((len(sets), len(responses)))
    training[:, runs] = sets
    return training if (training @ responses).min() >= responses.sum() / 3 else training[:0]


@dataclass(frozen=True)
class Switching:
    trials: Trials
    fits: dict[str, Fitted]  # the MODELS, and SHUFFLED
    training: np.ndarray  # (fold, run)
    folds: dict[str, list[Peak]]

    @classmethod
    @one_thread()
    def of(cls, trials: Trials, *, grouped: bool = False, seed: int = 0) -> Self:
        """Each run is left out by itself, unless they are `grouped` into five folds."""
        fits, rng = fit_models(trials, seed=seed), stream(seed, "switching folds")
        shuffled = HiddenMarkov(trials, trials.chain.shuffled(rng))
        fits[SHUFFLED] = _persisting(shuffled, fits["pm"], rng)
        training = _training_sets(trials.chain.by_run(trials.responded), grouped, rng)
        return cls(trials, fits, training, {name: x.without(training) for name, x in fits.items()})

    @cached_property
    def responses(self) -> np.ndarray:
        """(run,)."""
        return self.trials.chain.by_run(self.trials.responded)

    @cached_property
    def held_out(self) -> dict[str, np.ndarray]:
        """Each model's log-likelihood of each run, from the fit that has not seen it."""
        return {name: held_out(peaks, self.training) for name, peaks in self.folds.items() if peaks}

    @cached_property
    def hmm(self) -> HiddenMarkov:
        return HiddenMarkov(self.trials)

    @cached_property
    def posterior(self) -> np.ndarray:
        """(trial,): the HMM's probability of the evidence state, given the whole run."""
        return self.hmm.smooth(self.fits["hmm"].x).evidence.clip(0, 1)

    def gain(self, model: str | np.ndarray, over: str | np.ndarray) -> dict[str, Any]:
        """Held-out nats per response, with their paired test over runs. A model other than those
        here is given by its `held_out`."""
        gains = np.subtract(*(self.held_out[x] if isinstance(x, str) else x for x in (model, over)))
        test = paired(gains, self.responses)
        return test | {"reliable": bool(test["low"] > 0 and gains.sum() > _LEAST_GAIN)}

    @cached_property
    def preferred(self) -> str:
        """The simplest model that the best does not reliably beat. Without folds, by BIC."""
        if not self.held_out:
            return min(MODELS, key=lambda name: self.fits[name].bic())
        best = max(MODELS, key=lambda name: self.held_out[name].sum())
        return next(name for name in MODELS if not self.gain(best, name)["reliable"])

    @cached_property
    def states(self) -> dict[str, Any]:
        return dwelling(self.hmm, self.fits["hmm"].x, self.folds["hmm"], self.training)

    @cached_property
    def reading(self) -> str:
        """What the three models show. Persistence is only one way for the HMM to win."""
        if self.preferred == "wm":
            better = self.held_out and all(self.gain("wm", x)["reliable"] for x in MODELS[1:])
            return "blend is better" if better else "not shown"
        if self.preferred == "pm":
            return "mixes"
        if self.held_out and not self.gain("hmm", SHUFFLED)["reliable"]:
            return "runs differ"
        low, high = self.states["persistence_interval"] or [self.states["persistence"] or 0] * 2
        if low > _LEAST_PERSISTENCE or high < -_LEAST_PERSISTENCE:
            return "persists" if low > 0 else "alternates"
        return "linked"

    def summary(self, objection: str | None = None) -> dict[str, Any]:
        """Plain values for JSON. An `objection` is a reading that overrules any states."""
        switches = self.preferred != "wm"
        return {
            **{name: self.fits[name].log_likelihood for name in MODELS},
            "responses": int(self.responses.sum()),
            "missing": int((~self.trials.responded).sum()),
            "runs": len(self.responses),
            "folds": len(self.training),
            "models": {name: self._model(name) for name in self.fits},
            "gains": {f"{a}_over_{b}": self.gain(a, b) for a, b in GAINS if self.held_out},
            "preferred": self.preferred,
            "reading": (objection if switches else None) or self.reading,
            "switches": switches and not objection,
            "states": self.states,
        }

    def _model(self, name: str) -> dict[str, Any]:
        fit, n = self.fits[name], float(self.responses.sum())
        return {
            "log_likelihood": fit.log_likelihood,
            "free_parameters": fit.model.free_parameters,
            "aic": 2 * (fit.model.free_parameters - fit.log_likelihood),
            "bic": fit.bic(),
            "held_out_nll": -float(self.held_out[name].sum()) / n if self.held_out else None,
            "starts": fit.starts,
            "hits": fit.hits,
            "settled": fit.settled,
            "parameters": fit.model.parameters(fit.x),
        }


def untested(value: float, *, reliable: bool) -> dict[str, Any]:
    """Stands for a `gain` where there are no folds."""
    return {"value": value, "low": None, "high": None, "reliable": reliable}


def together(subjects: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """From their summaries: the totals, and each gain's paired test over subjects."""
    tested = [x["gains"] for x in subjects if x["gains"]]

    def gain(name: str) -> dict[str, Any]:
        values = np.array([gains[name]["value"] for gains in tested])
        return paired(values, np.ones(len(values))) | {"positive": int((values > 0).sum())}

    return {
        **{name: sum(x[name] for x in subjects) for name in MODELS},
        **{
            score: {name: sum(x["models"][name][score] for x in subjects) for name in MODELS}
            for score in ("aic", "bic")
        },
        "tested": len(tested),
        "gains": {f"{a}_over_{b}": gain(f"{a}_over_{b}") for a, b in GAINS if len(tested) > 1},
    }
