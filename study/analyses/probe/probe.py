"""`probe`: decode every stored layer, at each site, for each target."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.stats import Estimate
from beliefprobe.study.analysis import Addition, Analysis, Pictures, ensure
from beliefprobe.study.common.progress import Advance, progress
from beliefprobe.study.common.record import exact
from beliefprobe.study.common.tables import Tables, joined, merged, records, stacked, where
from beliefprobe.study.store.naming import public_name
from beliefprobe.study.store.run import Run

from . import ProbeOptions, text
from .result import OWN, Best, Probes, appearance, headline

if TYPE_CHECKING:
    from beliefprobe.experiments.latents import Latents
    from beliefprobe.probes import Decoding


class ProbeLayers(Analysis[ProbeOptions, Probes]):
    """Each of `own_targets` is a function from `run.targets(site)` to a value for each row. Stored
    probes of other sites and targets are kept. The results of a scikit-learn `estimator` are stored
    apart from the ridge's, on which the claims rest."""

    # In the first, last_and_own could score below its parts. The second had no control by round.
    version, place = 3, 40

    def call(self, options: ProbeOptions) -> Probes:
        run = Run.open(options.run).require_complete()
        options = self.prepare(run, options).but(seed=run.seed(options.seed))
        latest = _latest(options)
        places = product(latest["sites"], latest["targets"]) if options.save else []
        files = {place: _file(options.save, *place, options.hook) for place in places}
        result = self.ensure(run, options)
        result.latest = latest
        for best in result.best:
            if path := files.get((best.site, best.target)):
                _save(run, best, options, path)
                result.saved = [*result.saved, str(path)]
        return result

    def prepare(self, run: Run, options: ProbeOptions) -> ProbeOptions:
        own, belief = options.own_targets or {}, run.known_belief
        if taken := set(own) & set(belief.names):
            raise InputError(f"'{min(taken)}' is a built-in target; give yours another name.")
        if odd := [name for name in own if not (str(name).isidentifier() and callable(own[name]))]:
            raise InputError(f"Target '{odd[0]}' needs a name like my_target, and a function.")
        defaults = belief.defaults
        if options.estimator is not None:
            from beliefprobe.probes.custom import classifies

            if classifies(options.estimator):
                defaults = [name for name in defaults if name in belief.classes]
                if not (defaults or options.targets or own):
                    raise InputError("This task has no classes. Give labels, as own_targets.")
            if options.save:
                raise InputError("Only a ridge probe is saved, as an estimator would be a pickle.")
        given = defaults if options.targets is None else options.targets
        targets = list(map(run.target, dict.fromkeys(given or ([] if own else [""]))))
        return options.but(
            targets=targets, sites=run.sites(options.sites), hook=run.hook(options.hook)
        )

    def folder(self, run: Run, options: ProbeOptions) -> str:
        return run.folder_for(Probes.folder, options.hook, estimator=options.estimator)

    def inputs(self, run: Run, options: ProbeOptions) -> dict[str, Any]:
        return {"controls": run.control_checksums()}

    def parts(self, options: ProbeOptions) -> list[str]:
        return list(map(" ".join, product(*_latest(options).values())))

    def compute(self, run: Run, options: ProbeOptions) -> Addition[Probes]:
        networks, sites = {OWN: run} | run.networks(), run.sites(options.sites)
        with progress("Probing", len(sites) * len(networks) * len(run.manifest.layers)) as advance:
            new = joined("site", {x: _decode(networks, x, options, advance) for x in sites})
        how = {"seed": options.seed, "controls": " ".join(run.controls()), "method": self.version}
        new["best"] = new["best"].assign(**how)

        def join(stored: Probes | None) -> Probes:
            tables = merged(stored.tables, new, ["site", "target"]) if stored else new
            tied = tables["layers"].query("tied").groupby(["site", "target"]).layer.unique()
            best = tables["best"].join(tied.rename("tied_layers"), on=["site", "target"])
            curves = (
                where(tables["layers"], site=x.site, target=x.target) for x in best.itertuples()
            )
            best["appears"] = pd.array(list(map(appearance, curves)), "Int64")
            twins = where(tables["twins"], target="h") if "twins" in tables else None
            found = {
                "best": records(best),
                "accuracy": records(tables.get("best_accuracy")),
                "twins": next(iter(records(twins)), None),
            }
            about = {"beta": run.fit["beta"], "hook": options.hook, "latest": _latest(options)}
            if options.estimator is not None:
                about |= {"estimator": " ".join(repr(options.estimator).split())}
            return Probes.model_validate(about | found | {"tables": tables})

        return join

    def read(self, run: Run) -> Probes | None:
        return next(iter(by_hook(run).values()), None)

    def sentences(self, result: Probes) -> Iterator[str]:
        asked = set(product(*result.latest.values()))
        best = [x for x in result.best if (x.site, x.target) in asked]
        if result.estimator:
            yield f"These probes are {result.estimator}."
        yield from text.describe_probes(
            best, [x for x in result.accuracy if (x.site, x.target) in asked]
        )
        yield from (f"Saved: {path}" for path in result.saved)

    def figures(self, result: Probes, run: Run) -> Pictures:
        from .figures import pictures

        return pictures(by_hook(run))

    def section(self, result: Probes | None, run: Run) -> dict[str, Any]:
        return {"probes": by_hook(run)}

    def measures(self, result: Probes, run: Run) -> dict[str, Estimate | None]:
        found: dict[str, Estimate | None] = {}
        for best in probes.best if (probes := Probes.of(run)) else []:
            found[f"r2.{best.site}.{best.target}"] = best.r2
            if best.r2.low > 0:  # The best of layers that hold nothing is no place.
                found[f"depth.{best.site}.{best.target}"] = exact(run.manifest.depth(best.layer))
            if best.appears is not None:
                found[f"appears.{best.site}.{best.target}"] = exact(best.appears)
        return found

    def methods(self, result: Probes, run: Run) -> list[str]:
        probes = Probes.of(run)
        return [text.describe_method(probes, run.manifest.layers)] if probes else []


def by_hook(run: Run) -> dict[str, Probes]:
    return {hook: found for hook in run.hooks if (found := Probes.of(run, hook))}


def best_layer(run: Run, layer: int | None, *, device: str = "auto") -> int:
    """The layer that was given, or else the best for h at the answer token, probed if need be."""
    from beliefprobe.probes.design import TooFewGamesError

    if layer is not None:
        return run.layer(layer)
    ensure(run, "fit", keep=True)
    if best := headline(run):
        return best.layer
    try:
        ensure(run, "probe", sites=run.task.answer_site, targets="h", device=device)
    except TooFewGamesError as error:
        raise TooFewGamesError(f"{error} Without one, name the layer yourself.") from error
    return best_layer(run, None)


def _latest(options: ProbeOptions) -> dict[str, list[str]]:
    return {"sites": options.sites or [], "targets": list(_targets(options))}


def _targets(options: ProbeOptions) -> dict[str, Any]:
    return {name: name for name in options.targets or []} | (options.own_targets or {})


def _file(folder: str | Path, site: str, target: str, hook: str) -> Path:
    path = Path(folder, f"{site}-{target}-{hook}.safetensors")
    if path.exists() or Path(folder).is_file():
        raise FileExistsError(f"{path if path.exists() else folder} exists. Choose another folder.")
    return path


def _solving(options: ProbeOptions) -> dict[str, Any]:
    return {"device": options.device, "seed": options.seed}


def _decode(networks: dict[str, Run], site: str, options: ProbeOptions, advance: Advance) -> Tables:
    run, hook, targets = networks[OWN], options.hook, _targets(options)
    latents, solving = run.latents(site), _solving(options)
    layers = {name: x.layers(site, hook=hook).counted(advance) for name, x in networks.items()}
    decoding = latents.decode(
        layers.pop(OWN), targets, controls=layers, estimator=options.estimator, **solving
    )
    tables = {"layers": decoding.layers, "best": decoding.best, "rounds": decoding.rounds}
    if classified := decoding.classified:
        tables |= {"accuracy": classified.layers, "best_accuracy": classified.best}
    if hook == "resid_post" and site == run.task.answer_site and options.estimator is None:
        tables |= _twins(latents, decoding, run, options)
        tables |= _headline(latents, decoding, networks, solving) if "h" in targets else {}
    return tables


def _save(run: Run, best: Best, options: ProbeOptions, path: Path) -> None:
    """One estimator from all games, at that place."""
    place: dict[str, Any] = {
        "site": best.site,
        "hook": options.hook,
        "layer": best.layer,
        "head": best.head,
    }
    model, target = public_name(run.settings.model), _targets(options)[best.target]
    about = place | {"target": best.target, "model": model, "beta": run.fit["beta"] or 0.0}
    latents, x = run.latents(best.site), run.activations(**place)
    path.parent.mkdir(parents=True, exist_ok=True)
    latents.fit(x, best.target, target, about=about, **_solving(options)).save(path)


def _headline(
    latents: "Latents", decoding: "Decoding", networks: dict[str, Run], options: dict[str, Any]
) -> Tables:
    """More on the probe for h: its beliefs and its learning curve."""
    from beliefprobe import probes

    beliefs, curves = {"fitted": latents.beliefs(latents.values["h"])}, {}
    best = decoding.best.set_index("target").layer["h"]
    for name in [name for name in (OWN, "untrained") if name in networks]:
        fitted, layers = decoding.probes[name]["h"], networks[name].layers(latents.site)
        beliefs[name] = latents.beliefs(fitted.predict(layers, latents.games, latents.rounds))
        layer = int(best if name == OWN else np.bincount(fitted.layers).argmax())
        curve = probes.learning_curve(latents.sample(layers[layer], "h"), **options)
        curves[name] = curve.assign(layer=layer)
    tables = {"learning": stacked("network", curves)}
    if (ideal := beliefs["fitted"]) is not None and (own := beliefs[OWN]) is not None:
        tables["beliefs"] = stacked("network", beliefs | {"fitted": ideal.loc[own.index]})
    return {name: table.assign(target="h") for name, table in tables.items()}


def _twins(latents: "Latents", decoding: "Decoding", run: Run, options: ProbeOptions) -> Tables:
    if not (twins := run.control("twins")):
        return {}
    both, rows = (run.layers(latents.site), twins.history, twins.layers(latents.site)), []
    for target in options.targets or []:
        probe, seed = decoding.probes[OWN][target], run.seed(options.seed)
        if found := latents.twins(probe, *both, target=target, seed=seed):
            rows.append(found | {"target": target})
    return {"twins": pd.DataFrame(rows)} if rows else {}
