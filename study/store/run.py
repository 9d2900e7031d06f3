"""`Run`: read a run folder. Needs neither the model nor transformers."""

from collections.abc import Collection, Sequence
from functools import cached_property, partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.study import results
from beliefprobe.study.choosing import numbered, one_of, several_of, window
from beliefprobe.study.layers import Layers
from beliefprobe.study.manifest import Manifest
from beliefprobe.study.progress import say
from beliefprobe.study.results import ANALYSES, ON_THE_FIT
from beliefprobe.study.sentences import ranges
from beliefprobe.study.shards import FLIPS, TRACES, Shards
from beliefprobe.study.tables import Analysis, read_analysis, where
from beliefprobe.tasks import Agent, History, Reasoning, from_table
from beliefprobe.tasks.buttons.agents import agent_from
from beliefprobe.tasks.buttons.counterfactuals import digest, order_twins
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

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self.settings, self.shards = manifest.settings, Shards(path, sealed=manifest.sealed)
        self._unstored: dict[Path, Analysis] = {}  # what a read-only folder could not take

    @classmethod
    def open(cls, path: "str | Path | Run") -> Self:
        if not isinstance(path, Run):
            return cls(Path(path), Manifest.read(Path(path)))
        run = cls.open(path.path)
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

    def _repr_html_(self) -> str | None:
        if len(self.finished) < self.settings.games:
            return None
        with pd.option_context("display.max_colwidth", None):
            return f"<p>{escape(repr(self))}</p>{self.claims()[['verdict', 'sentence']].to_html()}"

    def claims(self) -> pd.DataFrame:
        """The ladder, a row for each rung."""
        from beliefprobe.study.claims import ladder

        rungs = {name: x.summary() for name, x in ladder(self.require_complete()).items()}
        return pd.DataFrame.from_dict(rungs, orient="index")

    @cached_property
    def finished(self) -> list[int]:
        """The numbers of the games that are stored."""
        return sorted(set(self.shards.readouts.game.tolist())) if len(self.shards) else []

    def seed(self, given: int | None = None) -> int:
        """An analysis takes the run's seed, unless it is given another."""
        return self.settings.seed if given is None else given

    def require_complete(self) -> Self:
        """Refuse a damaged run, and an unfinished one: short games finish first, so that is not a
        fair sample."""
        self.verify(thorough=False)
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
        return self.agent.kappa_f if self.fit["identified"] else 1.0

    @cached_property
    def fit(self) -> dict[str, Any]:
        """The stored fit; if there is none, the cognitive model's alone, which is not stored."""
        if stored := self.analysis("fit"):
            return next(iter(stored.summary["agents"].values()))
        from beliefprobe.fitting import fit_agent

        fitted = fit_agent(self.history, self.settings.game, seed=self.settings.seed)
        return fitted.summary() | {"replayed": self.settings.replay is not None}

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
        if not (stored := self.analysis("switching")):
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
        site = self._traced(site)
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
        site = self._traced(site)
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

    def _traced(self, site: Site) -> Site:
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

    def analysis(self, name: str, *, hook: str = "resid_post") -> Analysis | None:
        """What the command of that name stored. None if nothing, or if a refit outdated it."""
        folder = self._folder(name, hook)
        found = self._unstored.get(folder) or read_analysis(folder, f"`{name}`")
        if found and name in ON_THE_FIT and not _same_beta(found.summary["beta"], self.fit["beta"]):
            return None
        return found

    def store(self, name: str, analysis: Analysis, *, hook: str = "resid_post") -> None:
        """What it replaces or outdates moves to earlier/."""
        folder = self._folder(name, hook)
        if results.is_read_only(self.path):
            say(f"{self.path} is read-only, so the result of `{name}` is not stored there.")
            self._unstored[folder] = analysis
            return
        with results.updating(self.path):
            if Manifest.read(self.path).settings.games != self.settings.games:
                raise InputError(f"Games were added to {self.path} meanwhile. Repeat `{name}`.")
            outdated = self._outdated_by(analysis) if name == "fit" else []
            results.store(folder, analysis, outdating=outdated)

    def _outdated_by(self, fit: Analysis) -> list[Path]:
        [agent] = fit.summary["agents"].values()
        folders = results.analysis_folders(self.path, ON_THE_FIT)
        stored = {x: read_analysis(x, "its command") for x in folders}
        return [
            folder
            for folder, found in stored.items()
            if found and not _same_beta(found.summary["beta"], agent["beta"])
        ]

    def _folder(self, name: str, hook: str) -> Path:
        one_of("analysis", name, ANALYSES)
        return self.path / (name if self.hook(hook) == HOOKS[0] else f"{name}-{self.hook(hook)}")


def hook_named(name: str) -> str:
    """TransformerLens's `attn.hook_z` is `z`."""
    return one_of("hook", name.removeprefix("attn.").removeprefix("hook_"), HOOKS)


def _same_beta(one: float | None, other: float | None) -> bool:
    """Another machine or version finds the same optimum to a few digits fewer than it stores."""
    return one == other if one is None or other is None else abs(one - other) < 1e-4
