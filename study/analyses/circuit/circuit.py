"""`circuit`: half the games rank the parts, and the other half score sets of them."""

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
from beliefprobe.tasks.episodes import MIN_PAIRS, MIN_TESTED

from . import CircuitOptions
from .order import order_effects
from .result import ENOUGH, SHOWN, Circuit
from .text import describe_circuit

if TYPE_CHECKING:
    from beliefprobe.experiments.circuits.flips import Flips
    from beliefprobe.experiments.circuits.screening import Screened

_SCORED = r"^(layer|head|share|role)$|^attributed|^patched"  # the columns that the JSON has


class FindCircuit(Analysis[CircuitOptions, Circuit]):
    """It needs the model, but none of the run's activations."""

    place, writes_report = 62, True

    def prepare(self, run: Run, options: CircuitOptions) -> CircuitOptions:
        if run.require_direct().manifest.execution.path != "tree":
            raise InputError(
                "`circuit` needs the token tree, and this run's model takes the plain path. "
                "`patch --hook z` patches heads without it."
            )
        lag = run.settings.game.max_rounds - 1 if options.lag is None else options.lag
        limits.check_count("lag", lag, run.task.least_lag, MAX_ROUNDS)
        limits.check_count("pairs", options.pairs, MIN_PAIRS, limits.GAMES)
        if options.games:
            limits.check_count("games", options.games, MIN_GAMES, limits.NEW_GAMES)
        pairs = min(options.pairs, max(MIN_PAIRS, run.settings.games // 2))
        return options.but(lag=lag, pairs=pairs)

    def inputs(self, run: Run, options: CircuitOptions) -> dict[str, Any]:
        return {"floor": run.fitted.floor}

    def compute(self, run: Run, options: CircuitOptions) -> Circuit:
        from beliefprobe.experiments.circuits import faithfulness, screening
        from beliefprobe.experiments.circuits.flips import Flips

        player = seat(run, reload(run, options), batch_size=options.batch_size, mass=False)
        seed, how = run.seed(options.seed), {"lag": options.lag, "swap": not player.aligned}

        def flips(games: Any, seed: int) -> Flips:
            pairs = run.task.pairs(games, options.pairs, seed=seed, **how)  # type: ignore[arg-type]
            return Flips(player, run.belief, pairs, progress, options.batch_size)

        first, second = run.halves
        choosing, scoring, again = flips(first, seed), flips(second, seed), flips(second, seed + 1)
        screened = screening.screen(choosing)
        effect, parts = (
            mean_of_few(screened.whole, seed),
            _parts(choosing, screened, options.exact, seed),
        )
        reason = _obstacle(run, effect, len(scoring))
        parts["share"] = np.nan if reason else parts.attributed / effect.value
        heads = screening.strongest_first(parts[parts["head"].notna()])
        tables = _details(choosing, screened, heads[:SHOWN], seed)

        smallest = inside = None
        if not reason:
            ranking = (
                parts.patched.fillna(parts.attributed)
                .abs()
                .sort_values(ascending=False, kind="stable")
                .index
            )
            sets = [
                faithfulness.Faithfulness(x, ranking.to_numpy(), seed) for x in (scoring, again)
            ]
            tables["faithfulness"] = curve = sets[0].curve(ENOUGH)
            inside = ranking[: curve["size"][curve.carried >= ENOUGH].min()]
            smallest = sets[1].score(len(inside)) | {
                "parts": records(parts.loc[inside, ["layer", "head"]])
            }
        order = order_effects(run, player, options, inside)
        tables |= order.tables
        parts["in_circuit"] = parts.index.isin(() if inside is None else inside)
        tables["parts"] = parts.reset_index(drop=True)

        patched = heads[heads.patched.notna()]
        mlps = screening.strongest_first(parts[parts["head"].isna()])
        return Circuit.model_validate(
            {"pairs": len(choosing), "held_out": len(scoring), "lag": options.lag, "seed": seed}
            | {"effect": effect, "noise": choosing.noise(), "tables": tables}
            | {"correlation": faithfulness.correlation(patched.attributed, patched.patched)}
            | {
                "heads": records(heads.filter(regex=_SCORED)),
                "mlps": records(mlps.filter(regex=_SCORED)),
            }
            | {"edges": records(tables["edges"].dropna(subset="patched"))}
            | {"faithfulness": records(tables.get("faithfulness"))}
            | {"circuit": smallest, "no_circuit": reason, **order.found}
        )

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
            "patching, with the secant of each softmax in place of its gradient, and the strongest "
            "were patched exactly."
        )
        if result.circuit:
            yield (
                f"Sets of them were scored in {result.held_out:,} pairs of other games, with all "
                "other heads and MLPs given their outputs in the counterfactual game."
            )


def _obstacle(run: Run, effect: Estimate, pairs: int) -> str | None:
    """Why no circuit is looked for. An untrained network's answers also move a little, and always
    in the same way, so a clear effect is not enough."""
    if not run.fitted.evidence_gain.low > run.fitted.floor:
        return "The answers are not shown to use the evidence."
    if pairs < MIN_TESTED:
        return f"That needs {MIN_TESTED} pairs of held-out games, and there are {pairs}."
    if effect.low <= 0 <= effect.high:
        return "These flips have no clear mean effect. Try more --pairs, or a smaller --lag."
    return None


def _parts(flips: "Flips", screened: "Screened", count: int, seed: int) -> pd.DataFrame:
    """A row for each head and MLP, whose label is its index among the parts. So many heads are
    patched, and a quarter as many MLPs."""
    from beliefprobe.experiments.circuits import screening
    from beliefprobe.experiments.circuits.roles import ROLES

    table = screening.labelled(flips.parts).assign(
        **screening.means("attributed", screened.attributed, seed),
        role=np.take(ROLES, abs(screened.by_role.mean(0)).argmax(0)),
    )[1:]
    ranked = screening.strongest_first(table)
    is_mlp = ranked["head"].isna()
    chosen = [*ranked.index[~is_mlp][:count], *ranked.index[is_mlp][: count // 4]]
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
