"""`steer`, `erase`, `knockout` and `intervene`: edit the model as it plays, and fit it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefprobe.fitting import changes, fit_agent
from beliefprobe.fitting.cognitive import MIN_GAMES
from beliefprobe.fitting.resampling import flatten
from beliefprobe.study import defaults
from beliefprobe.study.behaviour import fit
from beliefprobe.study.folder import Analysis, Run, one_of, several_of
from beliefprobe.study.probing import best_layer
from beliefprobe.study.progress import progress
from beliefprobe.study.seating import reload, seat
from beliefprobe.study.sentences import ranges
from beliefprobe.study.workers import run_all
from beliefprobe.tasks import History
from beliefprobe.tasks.game import Deal, deal
from beliefprobe.tasks.targets import SITES, Site

if TYPE_CHECKING:
    from beliefprobe.experiments.latents import Latents
    from beliefprobe.experiments.places import Edits
    from beliefprobe.experiments.play import Player

_RANDOM_DIRECTIONS = 3


@dataclass(frozen=True)
class Condition:
    name: str  # the subject of a sentence, such as "blocking round 1 in layers 4–8"
    edits: "Edits"
    control: bool = False
    dose: float | None = None


def steer(
    run: str | Path | Run,
    *,
    toward: str | Sequence[float] = "A",
    doses: Sequence[float] = defaults.DOSES,
    site: Site = "answer",
    layer: int | None = None,
    seed: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Add the direction that encodes a belief: a button, or a probability for each.

    A dose of 1 is one standard deviation of h along that belief. The controls are random directions
    of the same norm. The other options are those of `intervene`.
    """
    run = Run.open(run).require_complete()
    one_of("site", site, SITES)
    along, belief = _belief(toward, run.settings.game.letters)
    if not len(doses) or not np.isfinite(doses).all():
        raise ValueError("Give at least one dose, each a finite number.")
    from beliefprobe.experiments.interventions import steering
    from beliefprobe.probes.directions import encoding_directions

    layer, latents = best_layer(run, layer), _latents(run, site)
    h, x = latents.values["h"], run.activations(site, layer)
    unit = float((h @ along).std())
    own = unit * along @ encoding_directions(x, h, latents.rounds)
    noise = np.random.default_rng([run.seed(seed), 5]).normal(size=(_RANDOM_DIRECTIONS, len(own)))
    noise *= np.linalg.norm(own) / np.linalg.norm(noise, axis=1, keepdims=True)
    name = f"steering toward {belief} at the {site} token in layer {layer}"
    vectors = {name: own} | {f"random direction {i}": x for i, x in enumerate(noise, 1)}
    conditions = [
        Condition(
            label, steering(dose * vector, site=site, layer=layer), label != name, float(dose)
        )
        for label, vector in vectors.items()
        for dose in sorted(set(doses))
    ]
    # Only at the answer token is the shifted h the one that the answer is made from.
    predicted = run.agent.kappa_f * unit if run.fit["identified"] and site == "answer" else None
    return _compare(
        run, conditions, along=along, more={"predicted": predicted}, seed=seed, **options
    )


def erase(
    run: str | Path | Run,
    *,
    layers: str | Sequence[int] | None = None,
    sites: Sequence[Site] = SITES,
    seed: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Erase h with LEACE, by default from its best layer onward, beside random erasure."""
    run, sites = Run.open(run).require_complete(), several_of("site", sites, SITES)
    window = run.window(f"{best_layer(run, None)}-" if layers is None else layers)
    from beliefprobe.experiments.interventions import erasure
    from beliefprobe.probes.directions import leace, random_like

    erasers, rng = {}, np.random.default_rng([run.seed(seed), 6])
    for site in sites:
        latents = _latents(run, site)
        for layer in window:
            erasers[site, layer] = leace(
                run.activations(site, layer), latents.values["h"], latents.rounds
            )
    where = "at every site" if len(sites) == len(SITES) else f"at the {' and '.join(sites)} token"
    randoms = {place: random_like(eraser, rng) for place, eraser in erasers.items()}
    conditions = [
        Condition(f"erasing h {where} in {_listed('layer', window)}", erasure(erasers)),
        Condition("erasing random subspaces of equal rank", erasure(randoms), control=True),
    ]
    return _compare(run, conditions, seed=seed, **options)


def knockout(
    run: str | Path | Run,
    *,
    round: int = 1,
    control_round: int | None = None,
    layers: str | Sequence[int] | None = None,
    heads: Sequence[int] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Block attention to a round, with −1 for the last. The control is two rounds further in."""
    run = Run.open(run).require_complete()
    attending, most = run.manifest.subject.attention_layers, run.settings.game.max_rounds
    if not attending:
        raise ValueError(
            f"{run.settings.model} gave no attention weights, so it has none to block."
        )
    window = run.window(attending if layers is None else layers)
    heads = run.heads(heads) if heads is not None else None
    other = round + 2 * int(np.sign(round)) if control_round is None else control_round
    for option, number in (("--round", round), ("--control-round", other)):
        if not 0 < abs(number) <= most:
            raise ValueError(
                f"There is no round {number}. {option} takes 1 to {most}, or −1 to −{most}."
            )
    if other == round:
        raise ValueError("The control must be another round.")
    from beliefprobe.experiments import interventions

    def condition(number: int) -> Condition:
        which = f"round {number}" if number > 0 else f"the round {-number} from the end"
        where = _listed("layer", window) + (f", {_listed('head', heads)}" if heads else "")
        name = f"blocking {'the last round' if number == -1 else which} in {where}"
        edits = interventions.knockout(number, layers=window, heads=heads)
        return Condition(name, edits, control=number != round)

    return _compare(run, [condition(round), condition(other)], **options)


def intervene(
    run: str | Path | Run, name: str, edits: "Edits", control: "Edits", **options: Any
) -> dict[str, Any]:
    """Your own edits, and their matched control: functions from a game's `Places` to `hooks` edits.

    The model plays `games` new games without them. Those are then replayed under each; or, if
    `free`, played again from the same deals. The options for loading are those of `controls`.
    """
    conditions = [Condition(name, edits), Condition("its control", control, control=True)]
    return _compare(Run.open(run).require_complete(), conditions, **options)


def _compare(
    run: Run,
    conditions: Sequence[Condition],
    *,
    along: np.ndarray | None = None,
    more: dict[str, Any] | None = None,
    games: int = defaults.NEW_GAMES,
    free: bool = False,
    batch_size: int | None = None,
    seed: int | None = None,
    **loading: Any,
) -> dict[str, Any]:
    if games < MIN_GAMES:
        raise ValueError(f"A refit needs at least {MIN_GAMES} games.")
    if run.analysis("fit") is None:
        fit(run)
    seed, game, engine = run.seed(seed), run.settings.game, reload(run, **loading)
    # New games, as the run's own chose the layer and the directions.
    first = int(run.history.games.max()) + 1
    dealt = deal(game, range(first, first + games), seed=seed)
    seated = partial(seat, run, engine, batch_size=batch_size)
    clean, noisy, *edited = _histories(seated, dealt, [x.edits for x in conditions], free=free)
    refit = partial(fit_agent, game=game, seed=seed, floor=run.fit["floor"])
    before, *fits = run_all("Refitting", [partial(refit, x) for x in (clean, *edited)])

    rows = []
    for condition, history, after in zip(conditions, edited, fits, strict=True):
        row = {key: value for key, value in vars(condition).items() if key != "edits"}
        row |= {"fit": changes.parameters(after), "change": changes.changes(before, after)}
        row |= {"distance": None if free else changes.logit_distance(clean, history)}
        if along is not None:
            row |= flatten({"shift": changes.logit_shift(clean, history, along, seed=seed)})
        rows.append(row)
    result = {"name": conditions[0].name, "games": games, "free": free, "seed": seed}
    result |= {"noise": changes.logit_distance(clean, noisy), "before": changes.parameters(before)}
    result |= {"conditions": rows, **(more or {})}
    if len(fits) == 2:
        result["over_control"] = changes.changes(fits[1], fits[0])

    stored = run.analysis("interventions")
    kept = (
        [x for x in stored.summary["results"] if (x["name"], x["free"]) != (result["name"], free)]
        if stored
        else []
    )
    run.store("interventions", Analysis({"beta": run.fit["beta"], "results": [*kept, result]}, {}))
    return result


def _histories(seated: Any, dealt: Deal, conditions: list["Edits"], *, free: bool) -> list[History]:
    """Without edits, under a nudge that shows the dtype's noise, and under each condition."""
    from beliefprobe.experiments.interventions import nudge, replay_under

    player: Player = seated()
    for edits in conditions:
        player.check(edits)
    clean = _play(player, dealt)
    replayed = [nudge(player.engine.sample.resid.dtype), *([] if free else conditions)]
    parts = []
    with progress("Intervening", len(dealt.games)) as advance:
        for part in replay_under(player, clean, replayed):
            parts.append(part)
            advance(len(part[0].games))
    played = [_play(seated(edits=edits), dealt) for edits in conditions if free]
    return [clean, *map(History.join, zip(*parts, strict=True)), *played]


def _play(player: "Player", dealt: Deal) -> History:
    histories = []
    with progress("Playing", len(dealt.games)) as advance:
        for finished in player.play(dealt):
            histories += [played.history for played in finished]
            advance(len(finished))
    return History.join(sorted(histories, key=lambda history: history.games[0]))


def _latents(run: Run, site: Any) -> "Latents":
    from beliefprobe.experiments.latents import Latents

    return Latents(run.history, run.settings.game, run.agent, site)


def _belief(toward: str | Sequence[float], letters: str) -> tuple[np.ndarray, str]:
    """The unit vector in h from no belief toward this one, and its name."""
    if isinstance(toward, str) and toward.upper() in list(letters):
        logits, name = np.eye(len(letters))[letters.index(toward.upper())], toward.upper()
    else:
        try:
            belief = np.array(toward.split(",") if isinstance(toward, str) else toward, dtype=float)
        except ValueError:
            belief = np.zeros(0)
        if (
            belief.shape != (len(letters),)
            or not ((belief > 0) & (belief < 1)).all()
            or not np.ptp(belief)
        ):
            raise ValueError(
                f"Steer toward one of {', '.join(letters)}, or toward {len(letters)} unequal "
                f"probabilities between 0 and 1, separated by commas; not '{toward}'."
            )
        logits, name = np.log(belief), f"({', '.join(f'{p:g}' for p in belief)})"
    logits = logits - logits.mean()
    return logits / np.linalg.norm(logits), name


def _listed(kind: str, numbers: Sequence[int]) -> str:
    return f"{kind}{'s' * (len(numbers) > 1)} {ranges(numbers)}"
