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
from beliefprobe.study.common.record import only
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
from beliefprobe.tasks import Agent, Reasoning
from beliefprobe.tasks.buttons.history import MISSING, RED
from beliefprobe.tasks.buttons.reasoning import Ending
from beliefprobe.tasks.buttons.targets import CHOOSING
from beliefprobe.tasks.catalogue import BUILT_IN, load_task, name_of_task, settings_of
from beliefprobe.tasks.protocol import Task

if TYPE_CHECKING:
    from beliefprobe.experiments.latents import Latents
    from beliefprobe.fitting.protocol import Belief

HOOKS = ("resid_post", "attn_out", "mlp_out", "z")
NETWORKS = ("irrelevant", "untrained")  # controls that replay the run's games
SHARDED_CONTROLS = (*NETWORKS, "twins", "flips")
_REDEALT = 20  # games, by which a changed task shows


class Run:
    """A site's rows are in the order of game, round and fork, in every method."""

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
    def task(self) -> Task:
        """A task of the user's own comes without its code, until that is given to `attach`."""
        return self.settings.as_task()

    def attach(self, source: Any) -> None:
        """Make the run able to deal new games of its task, or say what is in the way."""
        task, name = self.task, self.settings.task
        if source is not None and name not in BUILT_IN:
            task = load_task(source, settings_of(self.settings.game))
        elif source is not None and name_of_task(source) != name:
            raise InputError(f"{self.path} is a run of the task {name}.")
        if not self.deals_as(task):
            raise InputError(
                f"The task, or its agent's file, has changed since {self.path} was played."
            )
        self.task = task

    def deals_as(self, task: Task) -> bool:
        """Whether that task gives the stored games again."""
        if (task.game, task.prompt) != (self.settings.game, self.settings.prompt):
            return False
        some = (
            self.history.take(np.arange(len(self.finished))[:_REDEALT]) if self.finished else None
        )
        return not some or task.reproduces(some, seed=self.settings.seed)

    @cached_property
    def history(self) -> Any:
        """The games as arrays: a `History`, in a task of the buttons."""
        return self.task.from_table(self._games())

    @property
    def belief(self) -> "Belief":
        """The fitted model of the answers, whose latents are the `targets`."""
        from beliefprobe.fitting.beliefs import belief_model

        return belief_model(self.task).belief(self.fit)

    @property
    def known_belief(self) -> "Belief":
        """For checking options: the `belief` if it needs no fitting, and else the ideal one."""
        from beliefprobe.fitting.beliefs import belief_model

        return self.belief if self.stored("fit") else belief_model(self.task).ideal()

    @property
    def agent(self) -> Agent:
        """The fitted parameters, with β = 0 if it is not identified."""
        if not (agent := getattr(self.belief, "agent", None)):
            raise InputError(f"The task {self.settings.task} has an ideal observer, and no agent.")
        return agent

    @cached_property
    def fit(self) -> dict[str, Any]:
        """The stored fit; if there is none, the cognitive model's alone, which is not stored."""
        if stored := self.stored("fit"):
            return _agent(stored)
        from beliefprobe.fitting.beliefs import belief_model
        from beliefprobe.fitting.cognitive.gate import FLOOR

        fitted = belief_model(self.task).fit(self.history, seed=self.settings.seed, floor=FLOOR)
        return fitted.summary() | {"replayed": self.settings.replay is not None}

    @cached_property
    def fitted(self) -> Fitted:
        """The `fit`, typed."""
        return Fitted.parse(upgrade.fit(self.fit), f"The fit of {self.path} is damaged")

    @property
    def sources(self) -> list[str]:
        """Of attention: each site, and `path`, which is every token of a game without its forks."""
        return [*self.task.sites, "path"]

    def readouts(self, site: str) -> pd.DataFrame:
        """game, round, any `button`, and mass: the probability of the scored tokens together."""
        rows = self.shards.rows(one_of("site", site, self.sources))[["game", "round", "mass"]]
        rows = rows.sort_values(["game", "round"], kind="stable", ignore_index=True)
        if forks := self.task.forks(site):
            rows.insert(2, "button", np.resize(list(forks), len(rows)))
        return rows

    def targets(self, site: str) -> pd.DataFrame:
        """game, round, h_A.., p_A.., and so on. With forks: game, round, button, h, p.."""
        return self.belief.table(self.history, one_of("site", site, self.task.sites))

    def latents(self, site: str) -> "Latents":
        """The `targets` as arrays, with the probes for them."""
        from beliefprobe.experiments.latents import Latents

        return Latents(self.belief, self.history, site)

    @property
    def halves(self) -> tuple[Any, Any]:
        """The games that give subspaces and readouts, and those that are patched."""
        every = np.arange(self.settings.games)
        return self.history.take(every[::2]), self.history.take(every[1::2])

    def subspace(self, site: str, layer: int, *, target: str = "h") -> np.ndarray:
        """(column, d_model): the directions that `patch` swaps. Each row is how that layer moves
        with one column of the target, in half of the games. They need not be independent."""
        from beliefprobe.experiments.directions import subspaces_of

        site, layer = one_of("site", site, [*self.task.sites, "span"]), self.layer(layer)
        latents = list(map(self.latents, self.sites(self.task.sites if site == "span" else [site])))
        games = self.require_finished().halves[0].games
        found = subspaces_of(
            latents, self.activations, games, [layer], target=target, seed=self.seed()
        )
        return found[site, layer].directions

    def measured_as(self, other: "Run") -> Self:
        """This run's model and activations, with the answers and the fit of a run of the same
        games. So both have the same targets, and a patch is held to the same prediction."""
        view = type(self)(self.path, self.manifest)
        view.task, view.history, view.fit = self.task, other.history, other.fit
        return view

    def target(self, name: str) -> str:
        """The name of a latent that this run's belief knows."""
        self.known_belief.latent(name, self.history.take([0]), self.task.answer_site)
        return name

    def states(self, site: str) -> pd.DataFrame:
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

    def sites(self, sites: Sequence[str] | None = None) -> list[str]:
        """Sites whose activations this run stored. By default, all."""
        wanted = several_of(
            "site", self.settings.sites if sites is None else sites, self.task.sites
        )
        if absent := [site for site in wanted if site not in self.settings.sites]:
            raise InputError(f"{self.path} has no activations at the {absent[0]} token.")
        return wanted

    def activations(
        self, site: str, layer: int, *, hook: str = "resid_post", head: int | None = None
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

    def layers(self, site: str, *, hook: str = "resid_post") -> Layers:
        """The `activations` of every stored layer, each read from disk when it is asked for."""
        return Layers(partial(self.activations, site, hook=hook), self.manifest.layers)

    def traces(self, site: str) -> pd.DataFrame:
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

    def stage(self, site: str, stage: int) -> Layers:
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

    def traced(self, site: str) -> str:
        if self.reasoning and site not in CHOOSING:
            raise InputError(f"There are no traces at '{site}'; only at {' and '.join(CHOOSING)}.")
        return site

    def attention(self, source: str, layer: int) -> tuple[np.ndarray, np.ndarray]:
        """Attention by span, (row, head, span); and uniform attention's, (row, span).

        Span 0 is the rules, span t is round t, and the last is the final question.
        """
        if layer not in (layers := self.manifest.subject.attention_layers):
            raise InputError(f"Layer {layer} has no attention; these do: {layers}.")
        source = one_of("source", source, self.sources)
        received, uniform = self.shards.layer(source, ["received", "uniform"], layers.index(layer))
        return received, uniform

    def tokens(self, site: str, game: int, round: int, button: str | None = None) -> list[int]:
        """The ids up to and including the token that was read, on any `button`'s fork."""
        rows, forks = self.shards.rows(one_of("site", site, self.task.sites)), self.task.forks(site)
        found = rows.index[(rows.game == game) & (rows["round"] == round)]
        if found.empty:
            raise InputError(f"Game {game} has no {site} readout in round {round}.")
        return self.shards.tokens(
            found[forks.index(one_of("button", button, forks)) if button else 0]
        )

    def texts(self, game: int) -> dict[tuple[str, int], np.ndarray]:
        """The `tokens` of all of one game's readouts, by site and round."""
        if game not in self.finished:
            raise InputError(f"{self.path} has no game {game}.")
        return {key: x for key, x in self.shards.texts(game).items() if key[0] != "path"}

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
        part = type(self)(self.path / "controls" / name, manifest)
        part.task = self.task
        return part

    def control(self, name: str) -> Self | None:
        """`untrained`, `irrelevant` or `twins`, to read like a run. None until it is finished."""
        part = self.part(one_of("control", name, (*NETWORKS, "twins")))
        games = self.task.twins(self.history) if name == "twins" else self.history
        if not 0 < len(games.games) <= len(part.finished):
            return None
        if self.task.digest(part.history) != self.task.digest(games):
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

    def folder_for(
        self, name: str, hook: str | None = None, target: str = "h", estimator: Any = None
    ) -> str:
        """The folder of an analysis that is stored apart for each hook, target or estimator."""
        parts = [x for x in (hook_named(hook or HOOKS[0]), target) if x not in (HOOKS[0], "h")]
        if estimator is not None:
            parts += [type(estimator).__name__, checksum(repr(estimator).encode())[:8]]
        return "-".join([name, *parts])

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
        return _fitted_basis(self.fit) if name == "fit" else _basis(name, self.stored(name))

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
        return _fitted_basis(_agent(stored))
    return checksum(as_json([stored.summary, stored.provenance.model_dump()])) if stored else None


def _fitted_basis(fit: dict[str, Any]) -> float | None:
    """An ideal observer has no β, and only its weight changes what it predicts."""
    return fit["kappa_f"] if fit["identified"] and fit["beta"] is None else fit["beta"]


def _agent(fit: Stored) -> dict[str, Any]:
    return only(fit.summary["agents"])


def _same(one: Any, other: Any) -> bool:
    """Another machine or version finds the same β to a few digits fewer than it stores."""
    numbers = isinstance(one, float) and isinstance(other, float)
    return abs(one - other) < 1e-4 if numbers else one == other
