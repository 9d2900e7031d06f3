"""`circuit`: a third of the games ranks the parts, a third sizes the circuit, a third scores it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beliefprobe.errors import InputError
from beliefprobe.fitting.cognitive.fit import MIN_GAMES
from beliefprobe.stats import Estimate
from beliefprobe.stats.bootstrap import mean_of_few
from beliefprobe.study.analysis import Analysis, Pictures
from beliefprobe.study.common import limits
from beliefprobe.study.common.progress import progress
from beliefprobe.study.common.record import exact
from beliefprobe.study.common.tables import Tables, records
from beliefprobe.study.record.loading import reload, seat
from beliefprobe.study.store.run import Run
from beliefprobe.tasks.buttons.game import MAX_ROUNDS
from beliefprobe.tasks.episodes import MIN_PAIRS, NoPairsError

from . import CircuitOptions
from .order import order_effects
from .result import ENOUGH, SHOWN, Circuit
from .text import describe_circuit

if TYPE_CHECKING:
    from beliefprobe.experiments.circuits.flips import Flips
    from beliefprobe.experiments.circuits.screening import Screened
    from beliefprobe.experiments.seat import Seat

_STEPS = 3  # each with games of its own


class FindCircuit(Analysis[CircuitOptions, Circuit]):
    """It needs the model, but none of the run's activations."""

    place, writes_report = 62, True

    def prepare(self, run: Run, options: CircuitOptions) -> CircuitOptions:
        if run.require_direct().manifest.execution.path != "tree":
            raise InputError(
                "`circuit` needs the token tree, and this run's model takes the plain path. "
                "`patch --hook z` patches heads without it."
            )
        least = run.task.least_lag
        lag = max(least, run.settings.game.max_rounds // 2) if options.lag is None else options.lag
        limits.check_count("lag", lag, least, MAX_ROUNDS)
        limits.check_count("pairs", options.pairs, MIN_PAIRS, limits.GAMES)
        if options.games:
            limits.check_count("games", options.games, MIN_GAMES, limits.NEW_GAMES)
        if run.settings.games < _STEPS * MIN_PAIRS:
            raise InputError(
                f"`circuit` needs {_STEPS * MIN_PAIRS} games; {run.path} has {run.settings.games}."
            )
        return options.but(lag=lag, pairs=min(options.pairs, -(-run.settings.games // _STEPS)))

    def inputs(self, run: Run, options: CircuitOptions) -> dict[str, Any]:
        return {"floor": run.fitted.floor}

    def compute(self, run: Run, options: CircuitOptions) -> Circuit:
        from beliefprobe.experiments.circuits import faithfulness, screening

        player = seat(run, reload(run, options), batch_size=options.batch_size, mass=False)
        seed, (choosing, *held_out) = run.seed(options.seed), _thirds(run, player, options)
        screened = screening.screen(choosing)
        parts = _parts(choosing, screened, options.exact, seed)
        best_known = parts.patched.fillna(parts.attributed).abs()
        ranked = parts.loc[best_known.sort_values(ascending=False, kind="stable").index]
        tables = _details(
            choosing, screened, ranked.dropna(subset=["head", "patched"])[:SHOWN], seed
        )

        effect, smallest, inside = mean_of_few(screened.whole, seed), None, None
        if not (reason := _why_no_circuit(run, effect, min(map(len, held_out)))):
            sizing, scoring = (
                faithfulness.Faithfulness(x, ranked.index.to_numpy(), seed) for x in held_out
            )
            tables["faithfulness"] = curve = sizing.curve(ENOUGH)
            inside = ranked.index[: curve["size"][curve.carried >= ENOUGH].min()]
            members = records(parts.loc[inside, ["layer", "head"]])
            smallest = scoring.score(len(inside)) | {"parts": members, "pairs": len(scoring.flips)}
        parts["share"] = np.nan if reason else parts.attributed / effect.value
        parts["in_circuit"] = parts.index.isin([] if inside is None else inside)
        order = order_effects(run, player, options, inside)

        listed = screening.strongest_first(parts.drop(columns="in_circuit"))
        heads, mlps = listed[listed["head"].notna()], listed[listed["head"].isna()]
        patched = heads.dropna(subset="patched")
        found = {
            "pairs": len(choosing),
            "held_out": len(held_out[0]),
            "lag": options.lag,
            "seed": seed,
            "effect": effect,
            "noise": choosing.noise(),
            "correlation": faithfulness.correlation(patched.attributed, patched.patched),
            "heads": records(heads),
            "mlps": records(mlps),
            "edges": records(tables["edges"].dropna(subset="patched")),
            "faithfulness": records(tables.get("faithfulness")),
            "circuit": smallest,
            "no_circuit": reason,
            "tables": {"parts": parts.reset_index(drop=True), **tables, **order.tables},
        }
        return Circuit.model_validate(found | order.found)

    def sentences(self, result: Circuit) -> Iterator[str]:
        return describe_circuit(result)

    def figures(self, result: Circuit, run: Run) -> Pictures:
        from .figures import pictures

        return pictures(result)

    def measures(self, result: Circuit, run: Run) -> dict[str, Estimate | None]:
        found = result.circuit
        return {
            "circuit.size": exact(len(found.parts)) if found else None,
            "circuit.carried": found.carried if found else None,
        }

    def methods(self, result: Circuit, run: Run) -> Iterator[str]:
        yield (
            f"Heads and MLPs were screened in {result.pairs:,} pairs of games by attribution "
            "patching, by the larger of two estimates: one from plain gradients, and one with "
            "the secant of each softmax and norm. "
            "The strongest were patched exactly."
        )
        if result.circuit:
            yield (
                f"The circuit's size was chosen in {result.held_out:,} pairs of other games. It "
                f"was scored in {result.circuit.pairs:,} more, with all other heads and MLPs given "
                "their outputs in the counterfactual game."
            )


def _thirds(run: Run, player: "Seat", options: CircuitOptions) -> list["Flips"]:
    """`patch` makes up for colours of unequal length by swapping two. That shifts the tokens
    between them, and a head that only notices the shift would pass for part of the circuit."""
    from beliefprobe.experiments.circuits.flips import Flips

    if not player.aligned:
        raise NoPairsError(
            "`circuit` needs a flip to leave all other tokens in place, but this tokenizer gives "
            "the colours, or symbols, unequal numbers of tokens. Play a run in which they have "
            'equally many: a --prompt file can name other colours, as in green = "blue". Or use '
            "`patch --hook z`."
        )
    how: dict[str, Any] = {"lag": options.lag, "swap": False, "seed": run.seed(options.seed)}
    thirds = (run.history.take(np.arange(i, run.settings.games, _STEPS)) for i in range(_STEPS))
    pairs = (run.task.pairs(games, options.pairs, **how) for games in thirds)
    return [Flips(player, run.belief, x, progress, options.batch_size) for x in pairs]


def _why_no_circuit(run: Run, effect: Estimate, pairs: int) -> str | None:
    """Why no circuit is looked for. An untrained network's answers also move a little, and always
    in the same way, so a clear effect is not enough."""
    if not run.fitted.evidence_gain.low > run.fitted.floor:
        return "The answers are not shown to use the evidence."
    if pairs < MIN_GAMES:
        return f"That needs {MIN_GAMES} pairs from each third of the games, and one has {pairs}."
    if effect.low <= 0 <= effect.high:
        return "These flips have no clear mean effect. Try more --pairs, or a smaller --lag."
    return None


def _parts(flips: "Flips", screened: "Screened", count: int, seed: int) -> pd.DataFrame:
    """A row for each head and MLP, whose label is its index among the parts. So many heads are
    patched, and as many MLPs."""
    from beliefprobe.experiments.circuits import screening
    from beliefprobe.experiments.circuits.roles import ROLES

    table = screening.labelled(flips.parts).assign(
        **screening.means("attributed", screened.attributed, seed),
        role=np.take(ROLES, abs(screened.by_role.mean(0)).argmax(0)),
    )[1:]
    ranked = screening.strongest_first(table)
    is_mlp = ranked["head"].isna()
    chosen = [*ranked.index[~is_mlp][:count], *ranked.index[is_mlp][:count]]
    patched = screening.means("patched", screening.patch_each(flips, chosen), seed)
    return table.join(pd.DataFrame(patched, chosen))


def _details(flips: "Flips", screened: "Screened", heads: pd.DataFrame, seed: int) -> Tables:
    from beliefprobe.experiments.circuits import gaze, screening

    roles = {flips.parts[i]: role for i, role in heads.role.items()}
    return {
        "roles": screening.by_role_and_lag(flips, screened),
        "edges": screening.edges(flips, list(roles), exact=SHOWN, seed=seed),
        "attention": gaze.attention_of(flips, roles),
    }
