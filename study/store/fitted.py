"""An agent's fit, typed. A run's targets rest on it. See docs/behaviour.md for each key."""

from typing import Any, Literal

from beliefprobe.stats import Estimate
from beliefprobe.study.common.record import Record


class Parameters(Record):
    """The cognitive model's. If β is not identified, the others are fitted with β held at 0."""

    identified: bool
    beta: Estimate | None
    memory: str | None = "evidence"  # None for a task's ideal observer, which has no β
    kappa_s: Estimate | None  # A weight without an interval is infinite.
    kappa_f: Estimate
    omega_s: list[Estimate] = []  # Those two are absent if the model does not press.
    omega_f: list[Estimate]
    evidence_gain: Estimate
    floor: float
    confounded: bool = False
    spurious: bool = False
    misfit: bool = False
    shortfall: Estimate | None = None
    shortfall_rival: str | None = None
    shortfall_margin: float | None = None
    beta_width: float | None = None


class Change(Record):
    """Of the `Parameters`, paired by game. None where two fits cannot be compared."""

    beta: Estimate | None
    kappa_s: Estimate | None
    kappa_f: Estimate | None
    omega_s: list[Estimate] = []
    omega_f: list[Estimate]


class AfterRounds(Record):
    rounds: int
    success: Estimate
    ideal_success: float
    optimal_success: float | None


class Performance(Record):
    success: Estimate | None = None
    ideal_success: Estimate | None = None
    invalid: Estimate | None = None
    invalid_answer: Estimate | None = None
    inference_loss: Estimate | None = None
    sampling_loss: Estimate | None = None
    optimal_success: Estimate | None = None
    biased_red: Estimate | None = None
    fair_red: Estimate | None = None
    success_by_rounds: list[AfterRounds] = []
    scored_games: int = 0
    occluded: float = 0
    available_known: bool = True
    occlusion_fits: bool = True
    rates_fit: bool = True


class Rival(Record):
    parameters: int
    adequate: bool
    train_nll: Estimate | None
    test_nll: Estimate | None
    gain: Estimate | None
    press_gain: Estimate | None
    answer_gain: Estimate | None


class Statistic(Record):
    observed: float
    predicted: Estimate
    reproduced: bool


class Predictive(Record):
    """The real agent beside its fitted twin. Shares and curves are `observed` and `predicted`."""

    sampled: bool
    checks: dict[str, Statistic]
    press_shares: dict[str, list[Any]]
    answer_shares: dict[str, list[Any]]
    press_curves: dict[str, list[Any]]
    answer_curves: dict[str, list[Any]]


class Example(Record):
    """One game. Its latents dh, p, h and policy are (round, button)."""

    game: str
    choices: list[str | None]
    outcomes: list[str | None]


class Tried(Record):
    """One memory, as it was fitted to the answers."""

    beta: float
    saturating: bool
    explained: Estimate  # in held-out games, of all that a bias leaves
    chosen: bool


class Responses(Record):
    """A watcher's, to a button's own colours and to the others'."""

    own: Estimate
    others: Estimate
    ratio: Estimate
    ideal: Estimate
    verdict: Literal["tracks", "infers"] | None


class Fitted(Parameters, Performance):
    games: int
    fitted_to: str
    rival: str
    log_theta: Estimate | None
    beta_from_answers: Estimate | None
    order_effect: Estimate | None = None
    order_needed: float | None = None
    bias_entropy_s: Estimate | None = None
    bias_entropy_f: Estimate | None = None
    saturating: bool = False
    red_share: Estimate | None = None
    pseudo_count: Estimate | None = None
    memories: dict[str, Tried] = {}  # if the answers use the evidence
    responses: Responses | None = None
    explained: Estimate | None = None  # by an ideal observer
    replayed: bool = False
    untested: bool = False  # whether it is of a release that did not test β against the rivals

    # A run that has not been fitted has only the cognitive model, and none of these.
    rivals: dict[str, Rival] = {}
    preferred: str = ""
    preferred_weights: dict[str, Any] | None = None
    train_nll: Estimate | None = None
    test_nll: Estimate | None = None
    habit: bool = False
    beta_s: Estimate | None = None
    beta_f: Estimate | None = None
    beta_f_minus_s: Estimate | None = None
    kappa_s_start: Estimate | None = None
    kappa_s_slope: Estimate | None = None
    profile: dict[str, list[float]] = {}
    predictive: Predictive | None = None
    example: Example | None = None

    @property
    def fits_poorly(self) -> bool:
        """Whether it gives a β, although a rival predicts the choices reliably better."""
        own = self.rivals.get("fitted memory") or self.rivals.get("cognitive")
        return self.identified and own is not None and not own.adequate
