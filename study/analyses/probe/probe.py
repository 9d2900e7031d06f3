"""`probe`: where in a stored run's layers each latent can be read, beside its controls."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.study import defaults
from beliefprobe.study.behaviour import fit_if_absent
from beliefprobe.study.choosing import several_of
from beliefprobe.study.folder import Run
from beliefprobe.study.layers import Layers
from beliefprobe.study.naming import public_name
from beliefprobe.study.progress import Advance, counted, progress
from beliefprobe.study.results import updating
from beliefprobe.study.sentences import find
from beliefprobe.study.tables import Analysis, Tables, joined, records, stacked
from beliefprobe.tasks.buttons.targets import TARGETS, Site

if TYPE_CHECKING:
    from beliefprobe.experiments.latents import Latents, OwnTarget
    from beliefprobe.probes import Decoding

OWN = "activations"
METHOD = 2  # In the first, last_and_own could score below the baselines that it contains.
HEADLINE: tuple[Site, str] = ("answer", "h")  # Fixed, so that nothing is picked after the fact.


def probe(
    run: str | Path | Run,
    *,
    sites: Sequence[Site] | None = None,
    targets: Sequence[str] = defaults.TARGETS,
    own_targets: "Mapping[str, OwnTarget] | None" = None,
    hook: str = "resid_post",
    save: str | Path | None = None,
    device: str = "auto",
    seed: int | None = None,
) -> dict[str, Any]:
    """Probe every stored layer for the targets at the sites. Fits the run first, if need be.

    Each of `own_targets` is a function from `run.targets(site)` to a value for each row. `save` is
    a folder for the best layers' estimators. Stored probes of other sites and targets are kept.
    """
    run, wanted = Run.open(run).require_complete(), _targets(targets, own_targets or {})
    sites, hook, seed = run.sites(sites), run.hook(hook), run.seed(seed)
    files = {
        (site, name): _file(save, site, name, hook) for site in sites for name in wanted if save
    }
    fit_if_absent(run)
    options: dict[str, Any] = {"device": device, "seed": seed}
    networks = {OWN: run} | run.networks()
    with progress("Probing", len(sites) * len(networks) * len(run.manifest.layers)) as advance:
        results = {site: _decode(networks, site, hook, wanted, advance, options) for site in sites}
    tables = joined("site", results)
    tables["best"] = tables["best"].assign(
        seed=seed, controls=" ".join(run.controls()), method=METHOD
    )
    for best in records(tables["best"]) if save else ():
        _save(run, best, hook, wanted[best["target"]], files[best["site"], best["target"]], options)

    with updating(run.path):
        if stored := run.analysis("probe", hook=hook):
            for name, old in stored.tables.items():
                kept = old[~(old.site.isin(sites) & old.target.isin(wanted))]
                tables[name] = pd.concat([kept, tables.get(name)], ignore_index=True)
        summary = {"beta": run.fit["beta"], "hook": hook, **_summary(tables)}
        summary["latest"] = {"sites": sites, "targets": list(wanted)}
        run.store("probe", Analysis(summary, tables), hook=hook)
    return summary | ({"saved": [str(path) for path in files.values()]} if save else {})


def headline(run: Run) -> dict[str, Any] | None:
    """The stored row of `best` on which the claims rest."""
    stored, (site, target) = run.analysis("probe"), HEADLINE
    return find(stored.summary["best"], site=site, target=target) if stored else None


def best_layer(run: Run, layer: int | None, *, device: str = "auto") -> int:
    """The layer that was given, or else the best for h at the answer token, probed if need be."""
    if layer is not None:
        return run.layer(layer)
    if headline(run) is None:
        from beliefprobe.probes.design import TooFewGamesError

        try:
            probe(run, sites=HEADLINE[:1], targets=HEADLINE[1:], device=device)
        except TooFewGamesError as error:
            raise TooFewGamesError(f"{error} Without one, name the layer yourself.") from error
    return (headline(run) or {})["layer"]


def _targets(known: Sequence[str], own: Mapping[str, Any]) -> dict[str, Any]:
    if taken := set(own) & set(TARGETS):
        raise InputError(f"'{min(taken)}' is a built-in target; give yours another name.")
    if odd := [name for name in own if not (str(name).isidentifier() and callable(own[name]))]:
        raise InputError(f"Target '{odd[0]}' needs a name like my_target, and a function.")
    names = several_of("target", known, TARGETS) if known or not own else []
    return {name: name for name in names} | dict(own)


def _file(folder: str | Path, site: str, target: str, hook: str) -> Path:
    path = Path(folder, f"{site}-{target}-{hook}.safetensors")
    if path.exists() or Path(folder).is_file():
        raise FileExistsError(f"{path if path.exists() else folder} exists. Choose another folder.")
    return path


def _units(layers: Layers, advance: Advance) -> Iterator[np.ndarray]:
    """What gets a probe of its own: each layer, or each head of each layer."""
    for x in counted(layers, advance):
        yield from x.swapaxes(0, 1) if x.ndim == 3 else [x]


def _decode(
    networks: dict[str, Run], site: Site, hook: str, targets: Any, advance: Advance, options: Any
) -> Tables:
    run = networks[OWN]
    latents, layers = run.latents(site), run.manifest.layers
    heads = run.activations(site, layers[0], hook=hook).shape[1] if hook == "z" else 1
    numbers = np.add.outer(np.multiply(layers, heads), range(heads)).ravel()
    units = {name: _units(x.layers(site, hook=hook), advance) for name, x in networks.items()}
    decoding = latents.decode(units.pop(OWN), targets, controls=units, numbers=numbers, **options)
    tables = {"layers": decoding.layers, "best": decoding.best, "rounds": decoding.rounds}
    if classified := decoding.classified:
        tables |= {"accuracy": classified.layers, "best_accuracy": classified.best}
    for table in tables.values() if hook == "z" else ():
        table["layer"], table["head"] = divmod(table.layer, heads)
    if hook == "resid_post" and site == HEADLINE[0] and HEADLINE[1] in targets:
        tables |= _headline(latents, decoding, networks, options)
    return tables


def _save(run: Run, best: dict[str, Any], hook: str, target: Any, path: Path, options: Any) -> None:
    """One estimator from all games, at the place of a row of `best`."""
    place = {"site": best["site"], "hook": hook, "layer": best["layer"], "head": best.get("head")}
    model = public_name(run.settings.model)
    about = place | {"target": best["target"], "model": model, "beta": run.agent.beta}
    latents, x = run.latents(best["site"]), run.activations(**place)
    path.parent.mkdir(parents=True, exist_ok=True)
    latents.fit(x, best["target"], target, about=about, **options).save(path)


def _headline(
    latents: "Latents", decoding: "Decoding", networks: dict[str, Run], options: dict[str, Any]
) -> Tables:
    """More on the probe that the claims rest on: its beliefs, learning curve and order twins."""
    from beliefprobe import probes

    (site, target), run = HEADLINE, networks[OWN]
    kappa = run.sharpness
    beliefs, curves = {"fitted": latents.beliefs(latents.values[target], kappa=kappa)}, {}
    best = decoding.best.set_index("target").layer[target]
    for name in [name for name in (OWN, "untrained") if name in networks]:
        fitted, layers = decoding.probes[name][target], networks[name].layers(site)
        h = fitted.predict(layers, latents.games, latents.rounds)
        beliefs[name] = latents.beliefs(h, kappa=kappa)
        layer = int(best if name == OWN else np.bincount(fitted.layers).argmax())
        curve = probes.learning_curve(latents.sample(layers[layer], target), **options)
        curves[name] = curve.assign(layer=layer)
    beliefs["fitted"] = beliefs["fitted"].loc[beliefs[OWN].index]
    tables = {"beliefs": stacked("network", beliefs), "learning": stacked("network", curves)}
    if twins := run.control("twins"):
        own = decoding.probes[OWN][target], run.layers(site)
        if found := latents.twins(*own, twins.history, twins.layers(site), seed=options["seed"]):
            tables["twins"] = pd.DataFrame([found])
    return {name: table.assign(target=target) for name, table in tables.items()}


def _summary(tables: Tables) -> dict[str, Any]:
    tied = tables["layers"].query("tied").groupby(["site", "target"]).layer.unique()
    best = tables["best"].join(tied.rename("tied_layers"), on=["site", "target"])
    return {
        "best": records(best),
        "accuracy": records(tables.get("best_accuracy")),
        "twins": next(iter(records(tables.get("twins"))), None),
    }
