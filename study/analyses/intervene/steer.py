"""`steer`, `erase`, `knockout` and `intervene`: edit the model as it plays, and fit it again."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefprobe.errors import InputError
from beliefprobe.study import defaults, limits
from beliefprobe.study.choosing import window
from beliefprobe.study.folder import Run
from beliefprobe.study.probing import best_layer
from beliefprobe.study.refitting import Condition, play_and_refit
from beliefprobe.study.sentences import listed
from beliefprobe.tasks.buttons.targets import SITES, Site

if TYPE_CHECKING:
    from beliefprobe.experiments.places import Edits

_RANDOM_DIRECTIONS = 3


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
    run = Run.open(run).require_complete().require_direct()
    run.sites([site])
    along, belief = _belief(toward, run.settings.game.letters)
    if not len(doses) or not np.isfinite(doses).all():
        raise InputError("Give at least one dose, each a finite number.")
    limits.check_count("The number of doses", len(doses), 1, limits.DOSES)
    from beliefprobe.experiments.interventions import steering
    from beliefprobe.probes.directions import encoding_directions

    layer, latents = best_layer(run, layer), run.latents(site)
    direct = _feeds_logits(run, [layer], [site])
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
    return play_and_refit(
        run, conditions, along=along, more={"predicted": predicted, **direct}, seed=seed, **options
    )


def erase(
    run: str | Path | Run,
    *,
    layers: str | Sequence[int] | None = None,
    sites: Sequence[Site] | None = None,
    seed: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Erase h with LEACE, by default from its best layer onward, beside random erasure."""
    run = Run.open(run).require_complete().require_direct()
    if layers is None:
        layers = run.manifest.layers[run.manifest.layers.index(best_layer(run, None)) :]
    sites, layers = run.sites(sites), run.window(layers)
    direct = _feeds_logits(run, layers, sites)
    from beliefprobe.experiments.interventions import erasure
    from beliefprobe.probes.directions import leace, random_like

    erasers: dict[Any, Any] = {}
    rng = np.random.default_rng([run.seed(seed), 6])
    for site in sites:
        latents = run.latents(site)
        for layer in layers:
            erasers[site, layer] = leace(
                run.activations(site, layer), latents.values["h"], latents.rounds
            )
    where = "at every site" if len(sites) == len(SITES) else f"at the {' and '.join(sites)} token"
    randoms = {place: random_like(eraser, rng) for place, eraser in erasers.items()}
    conditions = [
        Condition(f"erasing h {where} in {listed('layer', layers)}", erasure(erasers)),
        Condition("erasing random subspaces of equal rank", erasure(randoms), control=True),
    ]
    return play_and_refit(run, conditions, more=direct, seed=seed, **options)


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
    run = Run.open(run).require_complete().require_direct()
    attending, most = run.manifest.subject.attention_layers, run.settings.game.max_rounds
    if not attending:
        raise InputError(f"{run.path} has no attention weights, so none can be blocked.")
    layers = window("layer", attending if layers is None else layers, run.manifest.subject.layers)
    if heads is not None:
        heads = window("head", heads, run.attention("answer", attending[0])[0].shape[1])
    near = (abs(round) + step for step in (2, -2, 1, -1))
    matched = int(np.sign(round)) * next((n for n in near if 0 < n <= most), 0)
    other = matched if control_round is None else control_round
    for option, number in (("--round", round), ("--control-round", other)):
        if not 0 < abs(number) <= most:
            raise InputError(
                f"There is no round {number}. {option} takes 1 to {most}, or −1 to −{most}."
            )
    if other == round:
        raise InputError("The control must be another round.")
    from beliefprobe.experiments import interventions

    def condition(number: int) -> Condition:
        which = f"round {number}" if number > 0 else f"round {-number} from the end"
        where = listed("layer", layers) + (f", {listed('head', heads)}" if heads else "")
        name = f"blocking {'the last round' if number == -1 else which} in {where}"
        edits = interventions.knockout(number, layers=layers, heads=heads)
        return Condition(name, edits, control=number != round)

    return play_and_refit(run, [condition(round), condition(other)], **options)


def intervene(
    run: str | Path | Run, name: str, edits: "Edits", control: "Edits", **options: Any
) -> dict[str, Any]:
    """Your own edits, and their matched control: functions from a game's `Places` to `hooks` edits.

    The model plays `games` new games without them. Those are then replayed under each; or, if
    `free`, played again from the same deals. The options for loading are those of `controls`.
    """
    conditions = [Condition(name, edits), Condition("the matched edit", control, control=True)]
    return play_and_refit(Run.open(run).require_complete().require_direct(), conditions, **options)


def _feeds_logits(run: Run, layers: Sequence[int], sites: Sequence[str]) -> dict[str, bool]:
    """After the last layer, a token's state reaches nothing but that token's own logits."""
    last = run.manifest.subject.layers - 1
    if list(layers) == [last] and list(sites) == ["outcome"]:
        raise InputError(f"Nothing reads layer {last} at the outcome token. Choose an earlier one.")
    return {"last_layer": last in layers and list(sites) != ["outcome"]}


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
            or abs(belief.sum() - 1) > 0.02
        ):
            raise InputError(
                f"Steer toward one of {', '.join(letters)}, or toward {len(letters)} unequal "
                f"probabilities that sum to 1, separated by commas; not '{toward}'."
            )
        logits, name = np.log(belief), f"({', '.join(f'{p:g}' for p in belief)})"
    logits = logits - logits.mean()
    return logits / np.linalg.norm(logits), name
