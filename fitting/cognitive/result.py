"""What a fit gives: the parameters, and whether β means anything."""

from dataclasses import dataclass
from typing import Any, Literal

from scipy.special import entr

from beliefprobe.fitting.cognitive.adequacy import Shortfall
from beliefprobe.fitting.cognitive.gate import Gate
from beliefprobe.fitting.cognitive.memories import Candidate, Comparison
from beliefprobe.fitting.cognitive.performance import Performance
from beliefprobe.fitting.likelihood.logit import PENALTY
from beliefprobe.fitting.likelihood.refits import Refitted
from beliefprobe.stats import Estimate, flatten
from beliefprobe.stats.bootstrap import estimate, interval
from beliefprobe.tasks import Agent
from beliefprobe.tasks.buttons.agents import agent_from
from beliefprobe.tasks.buttons.memories import SHAPES


@dataclass(frozen=True)
class Leak:
    """Whether a fitted β means anything. It is asked once the gate is passed."""

    identified: bool = False
    confounded: bool = False  # whether a habit outweighs the evidence. Then the rest is unknown.
    shortfall: Shortfall | None = None
    width: float | None = None  # of β's interval
    # A model bends β to absorb what it lacks. A perfect Bayesian comes out as forgetful if its
    # presses are sticky, or if it lapses. These two say whether the order really matters:
    from_answers: Estimate | None = None  # β without the presses, and beside a habit
    order_effect: Estimate | None = None  # see `order_beyond_counts`
    order_needed: float | None = None  # of `order_effect`, if β is small
    spurious: bool = False  # whether the effect of order is shown to fall short of that

    @property
    def misfit(self) -> bool:
        """Whether the answers use the evidence, but not as a memory with this β would."""
        return self.spurious or (self.shortfall is not None and self.shortfall.shown)

    def summary(self) -> dict[str, Any]:
        found, shown = self.shortfall, self.identified
        estimates = {
            "shortfall": found.share if found else None,
            "beta_from_answers": self.from_answers if shown else None,
            "order_effect": self.order_effect if shown else None,
        }
        return flatten(estimates) | {
            "identified": self.identified,
            "confounded": self.confounded,
            "misfit": self.misfit,
            "shortfall_rival": found and found.rival,
            "shortfall_margin": found and found.margin,
            "beta_width": self.width,
            "order_needed": self.order_needed,
            "spurious": self.spurious,
        }


@dataclass(frozen=True)
class Fit:
    """Where β is not identified, the memory is the exact observer's, and the rest is fitted to it.

    A task without presses has no parameters for them, and an ideal observer has no β."""

    refitted: Refitted
    gate: Gate
    leak: Leak
    fitted_to: Literal["probabilities", "choices"]
    games: int
    memory: str | None = None
    candidate: Candidate | None = None  # if the memory is not the paper's as `Logit` fits it
    memories: Comparison | None = None
    performance: Performance | None = None
    occlusion: bool = False  # whether any button was ever occluded: if not, θ means nothing

    @property
    def identified(self) -> bool:
        return self.leak.identified

    @property
    def misfit(self) -> bool:
        return self.leak.misfit

    @property
    def kind(self) -> dict[str, Any]:
        """The keys of the summary that say which model the parameters are of."""
        return {
            "memory": self.memory,
            "saturating": bool(self.candidate and self.candidate.saturating),
        }

    @property
    def agent(self) -> Agent:
        return self.agent_with(self.refitted.values)

    def agent_with(self, values: dict[str, Any]) -> Agent:
        """The same kind of agent, with a refit's parameters."""
        return agent_from(values | self.kind)

    @property
    def beta(self) -> Estimate | None:
        return self._estimate("beta") if self.identified else None

    @property
    def beta_se(self) -> float | None:
        return float(self.refitted.samples["beta"].std(ddof=1)) if self.beta else None

    def summary(self) -> dict[str, Any]:
        """Plain values for JSON, with None for a parameter that is not identified."""
        values, samples = self.refitted.values, self.refitted.samples
        estimates = {
            "beta": self.beta,
            **{x: self._estimate(x) for x in ("kappa_s", "kappa_f", *SHAPES.values())},
            "log_theta": self._estimate("log_theta") if self.occlusion else None,
            "evidence_gain": self.gate.gain,
        }
        biases: dict[str, Any] = {}
        for name in filter(values.__contains__, ("omega_s", "omega_f")):
            biases |= {name: values[name], f"{name}_interval": interval(samples[name]).tolist()}
            entropy = estimate(entr(values[name]).sum(), entr(samples[name]).sum(1))
            estimates[name.replace("omega", "bias_entropy")] = entropy
        return {
            **self.leak.summary(),
            **self.kind,
            "memories": self.memories.summary() if self.memories else {},
            "beta_se": self.beta_se,
            **flatten(estimates),
            **biases,
            **(self.performance.summary() if self.performance else {}),
            "rival": self.gate.rival,
            "floor": self.gate.floor,
            "fitted_to": self.fitted_to,
            "games": self.games,
            "penalty": PENALTY,
        }

    def _estimate(self, name: str) -> Estimate | None:
        return self.refitted.estimate(name) if name in self.refitted.values else None
