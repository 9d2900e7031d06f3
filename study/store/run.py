"""`Run`: read a run folder. Needs neither the model nor transformers."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.study.common.choosing import numbered, one_of, several_of, window
from beliefprobe.study.common.progress import say
from beliefprobe.study.common.tables import where
from beliefprobe.study.common.text import ranges
from beliefprobe.study.store import earlier, upgrade
from beliefprobe.study.store.checksums import checksum
from beliefprobe.study.store.files import as_json, stamp_of_files
from beliefprobe.study.store.fitted import Fitted
from beliefprobe.study.store.layers import Layers
from beliefprobe.study.store.manifest import RunManifest, read_manifest
from beliefprobe.study.store.parts import Parts
from beliefprobe.study.store.shards import FLIPS, TRACES, Shards
from beliefprobe.study.store.stored import Stored, analysis_folders, provenance_of
from beliefprobe.tasks import Agent, History, Reasoning, from_table
from beliefprobe.tasks.buttons.agents import agent_from
from beliefprobe.tasks.buttons.counterfactuals import digest, order_twins
from beliefprobe.tasks.buttons.history import MISSING, RED
from beliefprobe.tasks.buttons.reasoning import Ending
from beliefprobe.tasks.buttons.targets import CHOOSING, SITES, Site, target_table

if TYPE_CHECKING:
    from beliefprobe.experiments.latents import Latents

HOOKS = ("resid_post", "attn_out", "mlp_out", "z")
NETWORKS = ("irrelevant", "untrained")  # controls that replay the run's games
SHARDED_CONTROLS = (*NETWORKS, "twins", "flips")
SOURCES = (*SITES, "path")  # of attention; `path` is every token of a game, without its forks


class Run:
    """A site's rows are in the order of game and round, in every method."""

    def __init__(self, path: Path, manifest: RunManifest) -> None:
        self.path, self.manifest = path, manifest
        self.settings, self.shards = manifest.settings, Shards(path, sealed=manifest.sealed)
        self.name: str | None = None  # on a page of several runs
        self._read: dict[str, tuple[Any, Stored | None]] = {}  # with their files' stamps
        self._unstored: dict[str, Stored] = {}  # what a read-only folder could not take

    @classmethod
    def open(cls, path: "str | Path | Run") -> Self:
        folder = path.path if isinstance(path, Run) else Path(path)
        if not isinstance(manifest := read_manifest(folder), RunManifest):
            raise FileExistsError(
                f"{folder} holds no games, but a run of `{manifest.settings.experiment}`. In "
                "Python, `Experiment.open` reads it."
            )
        run = cls(folder, manifest)
        if isinstance(path, Run):
            run._unstored = path._unstored
        return run

    def without(self, shards: Collection[Path]) -> Self:
        """The run as it would be if these shards were gone."""
        run = type(self)(self.path, self.manifest)
        run.shards = Shards(self.path, sealed=self.manifest.sealed, without=shards)
        return run

    def __repr__(self) -> str:
        done = f"{len(self.finished)} of {self.settings.games} games"
        return f"Run({str(self.path)!r}: {self.settings.model}, {done})"

    @cached_property
    def finished(self) -> list[int]:
        """The numbers of the games that are stored."""
        return sorted(set(self.shards.readouts.game.tolist())) if len(self.shards) else []

    @property
    def fingerprint(self) -> str:
        """It changes with the run's model, settings and games."""
        return checksum(as_json([self.manifest.model_dump(), self.shards.checksum]))

    def control_checksums(self) -> dict[str, str]:
        """For the `inputs` of an analysis: a control that is recorded again can differ."""
        return {name: self.part(name).shards.checksum for name in self.controls()}

    def seed(self, given: int | None = None) -> int:
        """An analysis takes the run's seed, unless it is given another."""
        return self.settings.seed if given is None else given

    def require_complete(self) -> Self:
        """Refuse a damaged run, and an unfinished one."""
        self.verify(thorough=False)
        return self.require_finished()

    def require_finished(self) -> Self:
        """Short games finish first, so a part of a run is not a fair sample."""
        if len(self.finished) != self.settings.games:
            raise InputError(
                f"{self.path} has {len(self.finished)} of its {self.settings.games} games. "
                "Repeat its `play` or `run` command to finish it."
            )
        return self

    def verify(self, *, thorough: bool = True) -> None:
        """Name any damaged shard, of the run or its controls. If `thorough`, read every byte."""
        for part in (self, *map(self.part, SHARDED_CONTROLS)):
            part.shards.verify(thorough=thorough)

    def require_direct(self) -> Self:
        """Flips, twins and edits compare probabilities, and a sampled thought leaves none."""
        if self.settings.reasoning:
            raise InputError(
                f"{self.path} was played with reasoning, but this needs answers of one token. "
                "Play another run without --reasoning."
            )
        return self

    @cached_property
    def games(self) -> pd.DataFrame:
        """The games table."""
        return self._games()

    def _games(self) -> pd.DataFrame:
        """Under one name, though the model may have moved between two shards."""
        return self.shards.table().assign(agent=self.settings.model)

    @cached_property
    def history(self) -> History:
        silent = self.settings.reasoning is not None
        [history] = from_table(self._games(), self.settings.game, silent=silent).values()
        return history

    @property
    def agent(self) -> Agent:
        """The fitted parameters, with β = 0 if it is not identified."""
        return agent_from(self.fit)

    @property
    def sharpness(self) -> float:
        """The κ for which softmax(κh) is the belief: κ_f, or 1 if β is not identified."""
        return self.agent.kappa_f if self.fitted.identified else 1.0

    @cached_property
    def fit(self) -> dict[str, Any]:
        """The stored fit; if there is none, the cognitive model's alone, which is not stored."""
        if stored := self.stored("fit"):
            return _agent(stored)
        from beliefprobe.fitting import fit_agent

        fitted = fit_agent(self.history, self.settings.game, seed=self.settings.seed)
        return fitted.summary() | {"replayed": self.settings.replay is not None}

    @cached_property
    def fitted(self) -> Fitted:
        """The `fit`, typed."""
        return Fitted.parse(upgrade.fit(self.fit), f"The fit of {self.path} is damaged")

    def readouts(self, site: str) -> pd.DataFrame:
        """game, round and mass: the probability that the buttons' tokens had together."""
        rows = self.shards.rows(one_of("site", site, SOURCES))
        return rows[["game", "round", "mass"]].sort_values(["game", "round"], ignore_index=True)

    def targets(self, site: Site) -> pd.DataFrame:
        """game, round, h_A.., p_A.., logp_A.., pbar_A.., dh_A.., policy_A.., entropy, map_A..."""
        one_of("site", site, SITES)
        return target_table(self.history, self.settings.game, self.agent, site)

    def latents(self, site: Site) -> "Latents":
        """The `targets` as arrays, with the probes for them."""
        from beliefprobe.experiments.latents import Latents

        return Latents(self.history, self.settings.game, self.agent, site)

    def states(self, site: Site) -> pd.DataFrame:
        """game, round, evidence: the posterior that the choice there followed the evidence."""
        if not (stored := self.stored("switching")):
            raise InputError(f"{self.path} has no states. Run `switching` on it first.")
        rows = where(stored.tables["states"], site=one_of("site", site, CHOOSING))
        return rows[["game", "round", "evidence"]].reset_index(drop=True)

    @property
    def hooks(self) -> list[str]:
        """The hook points that this run stored."""
        return [HOOKS[0], *self.settings.hooks]

    def hook(self, name: str) -> str:
        """The short name of a hook point that this run stored."""
        if (hook := hook_named(name)) not in self.hooks:
            raise InputError(f"{self.path} has no {hook}. Play a new run with --hook {hook}.")
        return hook

    def layer(self, layer: int) -> int:
        """The number of a layer that this run stored."""
        if numbered("layer", layer, self.manifest.subject.layers) not in self.manifest.layers:
            raise InputError(
                f"{self.path} stored layers {ranges(self.manifest.layers)}, not {layer}."
            )
        return int(layer)

    def window(self, layers: str | Sequence[int] | None) -> list[int]:
        """Stored layers, as `--layers` gives them. By default, all."""
        given = self.manifest.layers if layers is None else layers
        return list(map(self.layer, window("layer", given, self.manifest.subject.layers)))

    def sites(self, sites: Sequence[str] | None = None) -> list[Site]:
        """Sites whose activations this run stored. By default, all."""
        wanted = several_of("site", self.settings.sites if sites is None else sites, SITES)
        if absent := [site for site in wanted if site not in self.settings.sites]:
            raise InputError(f"{self.path} has no activations at the {absent[0]} token.")
        return wanted

    def activations(
        self, site: Site, layer: int, *, hook: str = "resid_post", head: int | None = None
    ) -> np.ndarray:
        """(row, d_model) float32: the output of one block, before any final norm.

        `hook` picks a point inside it. z is (row, head, d_head), or (row, d_head) for one `head`.
        """
        at = self.manifest.layers.index(self.layer(layer))
        [x] = self.shards.layer(self.sites([site])[0], [self.hook(hook)], at)
        if head is not None and (x.ndim < 3 or head not in range(x.shape[1])):
            heads = f"it has heads 0 to {x.shape[1] - 1}" if x.ndim == 3 else "only z has heads"
            raise InputError(f"There is no head {head} in {hook}; {heads}.")
        return x if head is None else x[:, int(head)]

    def layers(self, site: Site, *, hook: str = "resid_post") -> Layers:
        """The `activations` of every stored layer, each read from disk when it is asked for."""
        return Layers(partial(self.activations, site, hook=hook), self.manifest.layers)

    def traces(self, site: Site) -> pd.DataFrame:
        """What a reasoning model wrote: game, round, text, tokens, ending, choice, and stages."""
        site = self.traced(site)
        rows = self.shards.table(TRACES).query("site == @site").drop(columns="site")
        return rows.sort_values(["game", "round"], ignore_index=True)

    @cached_property
    def replies(self) -> dict[str, Any]:
        """How many traces ended in each way, and how long they were."""
        traces = pd.concat(map(self.traces, CHOOSING))
        counts = {name: int((traces.ending == name).sum()) for name in get_args(Ending)}
        counts["thoughtless"] = int(sum(at[0] == at[-1] for at in traces.positions))
        return counts | {"median_tokens": float(traces.tokens.median())}

    def stage(self, site: Site, stage: int) -> Layers:
        """Like `layers`, at one stage of the traces. Stage 0 is before the thought."""
        site = self.traced(site)
        if stage not in range(self.reasoning.stages + 1):
            raise InputError(
                f"There is no stage {stage}; this run has 0 to {self.reasoning.stages}."
            )

        def read(layer: int) -> np.ndarray:
            at = self.manifest.layers.index(self.layer(layer))
            return self.shards.layer(self.sites([site])[0], ["trace"], at, int(stage))[0]

        return Layers(read, self.manifest.layers)

    @property
    def reasoning(self) -> Reasoning:
        if not self.settings.reasoning:
            raise InputError(f"{self.path} has no traces. Play a new run with --reasoning.")
        return self.settings.reasoning

    def traced(self, site: Site) -> Site:
        if self.reasoning and site not in CHOOSING:
            raise InputError(f"There are no traces at '{site}'; only at {' and '.join(CHOOSING)}.")
        return site

    def attention(self, source: str, layer: int) -> tuple[np.ndarray, np.ndarray]:
        """Attention by span, (row, head, span); and uniform attention's, (row, span).

        Span 0 is the rules, span t is round t, and the last is the final question.
        """
        if layer not in (layers := self.manifest.subject.attention_layers):
            raise InputError(f"Layer {layer} has no attention; these do: {layers}.")
        source = one_of("source", source, SOURCES)
        received, uniform = self.shards.layer(source, ["received", "uniform"], layers.index(layer))
        return received, uniform

    def tokens(self, site: Site, game: int, round: int) -> list[int]:
        """The ids up to and including the token that was read."""
        rows = self.shards.rows(one_of("site", site, SITES))
        found = rows.index[(rows.game == game) & (rows["round"] == round)]
        if found.empty:
            raise InputError(f"Game {game} has no {site} readout in round {round}.")
        return self.shards.tokens(found[0])

    def texts(self, game: int) -> dict[tuple[str, int], np.ndarray]:
        """The `tokens` of all of one game's readouts, by site and round."""
        if game not in self.finished:
            raise InputError(f"{self.path} has no game {game}.")
        return {key: x for key, x in self.shards.texts(game).items() if key[0] in SITES}

    def seen(self, game: int, rounds: int) -> list[str]:
        """A game's first presses and outcomes, such as "A RED"."""
        history, letters = self.history, self.settings.game.letters
        [index] = np.flatnonzero(history.games == game)
        colours = {RED: "RED", MISSING: "nothing"}
        return [
            f"{letters[press]} {colours.get(outcome, 'GREEN')}" if press >= 0 else "no press"
            for press, outcome in zip(
                history.choices[index, :rounds], history.outcomes[index, :rounds], strict=True
            )
        ]

    def part(self, name: str) -> Self:
        """The folder of a control, finished or not. Controls store no attention."""
        subject = self.manifest.subject.model_copy(update={"attention_layers": []})
        manifest = self.manifest.model_copy(update={"subject": subject})
        return type(self)(self.path / "controls" / name, manifest)

    def control(self, name: str) -> Self | None:
        """`untrained`, `irrelevant` or `twins`, to read like a run. None until it is finished."""
        part = self.part(one_of("control", name, (*NETWORKS, "twins")))
        games = order_twins(self.history) if name == "twins" else self.history
        if not 0 < len(games.games) <= len(part.finished):
            return None
        if digest(part.history) != digest(games):
            raise InputError(f"{part.path} is of other games. Delete it, and repeat `controls`.")
        return part

    def flips(self) -> pd.DataFrame:
        """game, flipped, round, effect."""
        shards = self.part("flips").shards
        if not len(shards):
            return pd.DataFrame({"game": [], "flipped": [], "round": [], "effect": []})
        return shards.table(FLIPS).sort_values(["game", "flipped", "round"], ignore_index=True)

    def controls(self) -> list[str]:
        """The names for which `control` has something."""
        return [name for name in (*NETWORKS, "twins") if self.control(name)]

    def networks(self) -> dict[str, Self]:
        """The finished controls that were shown this run's own games."""
        return {name: other for name in NETWORKS if (other := self.control(name))}

    @property
    def attended(self) -> Parts:
        """Attention in every form, in the final questions of the first games."""
        return Parts(self.path / "controls/attention", sealed=self.manifest.sealed)

    def folder_for(self, name: str, hook: str | None = None) -> str:
        """The name of the folder of an analysis."""
        return (
            name if self.hook(hook or HOOKS[0]) == HOOKS[0] else f"{name}-{self.hook(hook or '')}"
        )

    def stored(self, folder: str) -> Stored | None:
        """What an analysis stored there. None if nothing, or if what it rests on has changed."""
        stamp = stamp_of_files(self.path / folder)
        if folder not in self._read or self._read[folder][0] != stamp:
            self._read[folder] = stamp, Stored.read(self.path / folder)
        found = self._unstored.get(folder) or self._read[folder][1]
        rests_on = found.provenance.rests_on if found else {}
        return found if all(_same(x, self.basis(need)) for need, x in rests_on.items()) else None

    def basis(self, name: str) -> float | str | None:
        """What other analyses rely on in this one: a fit's β, or else a hash of the result."""
        return self.fit["beta"] if name == "fit" else _basis(name, self.stored(name))

    def store(self, folder: str, new: Stored) -> None:
        """What it replaces moves to earlier/, and so does whatever rested on that."""
        if earlier.is_read_only(self.path):
            say(f"{self.path} is read-only, so the result of `{folder}` is not stored there.")
            self._unstored[folder] = new
        else:
            with earlier.updating(self.path):
                if Run.open(self.path).settings.games != self.settings.games:
                    raise InputError(
                        f"Games were added to {self.path} meanwhile. Repeat `{folder}`."
                    )
                new.write(self.path / folder, outdating=self._resting_on(folder, new))
        if folder == "fit":
            for cached in ("fit", "fitted"):
                vars(self).pop(cached, None)

    def _resting_on(self, name: str, new: Stored) -> list[Path]:
        """The folders of the analyses that rest on another result of that name than the new one."""
        basis, found = _basis(name, new), []
        for folder in analysis_folders(self.path):
            with suppress(InputError):  # A damaged one is refused when it is read.
                if not _same(provenance_of(folder).rests_on.get(name, basis), basis):
                    found.append(folder)
        return found


def hook_named(name: str) -> str:
    """TransformerLens's `attn.hook_z` is `z`."""
    return one_of("hook", name.removeprefix("attn.").removeprefix("hook_"), HOOKS)


def _basis(name: str, stored: Stored | None) -> float | str | None:
    if stored and name == "fit":
        return _agent(stored)["beta"]
    return checksum(as_json([stored.summary, stored.provenance.model_dump()])) if stored else None


def _agent(fit: Stored) -> dict[str, Any]:
    return next(iter(fit.summary["agents"].values()))


def _same(one: Any, other: Any) -> bool:
    """Another machine or version finds the same β to a few digits fewer than it stores."""
    numbers = isinstance(one, float) and isinstance(other, float)
    return abs(one - other) < 1e-4 if numbers else one == other
