"""Time the HMM's likelihood and gradient beside dynamax, and then the whole of `switching`.

python benchmarks/switching.py [--table motion_estimates.csv]     (needs: pip install dynamax)
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import switchers
from dynamax.hidden_markov_model import hmm_filter, hmm_two_filter_smoother
from jax.scipy.special import i0e
from timing import interleave, show

from beliefprobe import study
from beliefprobe.fitting.observers import angle_trials
from beliefprobe.fitting.strategies import HiddenMarkov
from beliefprobe.fitting.switching import fit_models
from beliefprobe.fitting.threads import one_thread
from beliefprobe.study.workers import run_all
from beliefprobe.tasks import Game, to_table
from beliefprobe.tasks.motion import read_estimates

jax.config.update("jax_enable_x64", True)
X = np.array([0.25, 3.5, 0.5, 1.0, 2.5, 1.0])
CALLS = 200


def dynamax_ways(rows: pd.DataFrame) -> dict[str, Callable[[np.ndarray], tuple]]:
    """The same model, compiled, with the runs padded to one length and mapped over."""
    trials = angle_trials(rows)
    run = trials.chain.run
    step = np.arange(len(run)) - trials.chain.starts[run]

    def padded(values: np.ndarray) -> jax.Array:
        cells = np.zeros((run.max() + 1, step.max() + 1, values.shape[1]))
        cells[run, step] = values
        return jnp.array(cells)

    y, theta = np.radians(rows[["response", "stimulus"]].to_numpy().T)
    cosines, inputs = padded(np.cos([y, y - theta]).T), padded(trials.design.T)
    real, even = padded(np.ones((len(run), 1))), jnp.full(2, 0.5)

    def parts(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        after = x[0] + x[1] * jnp.array([-0.5, 0.5])
        kappa, w = jnp.exp(x[4:]), jax.nn.sigmoid(after + (inputs[:, 1:] @ x[2:4])[..., None])
        emissions = kappa * cosines - real * (jnp.log(2 * jnp.pi * i0e(kappa)) + kappa)
        return jnp.stack([1 - w, w], -1), emissions

    def through_the_filter(x: jax.Array) -> jax.Array:
        return jax.vmap(partial(hmm_filter, even))(*parts(x)).marginal_loglik.sum()

    def from_the_smoother(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        (moves, emissions), pull = jax.vjp(parts, x)
        found = jax.vmap(partial(hmm_two_filter_smoother, even))(moves, emissions)
        [gradient] = pull((found.trans_probs / moves, found.smoothed_probs))
        return found.marginal_loglik.sum(), gradient

    return {
        "dynamax, autodiff of its filter": jax.jit(jax.value_and_grad(through_the_filter)),
        "dynamax, its smoother and Fisher's identity": jax.jit(from_the_smoother),
    }


@one_thread()
def gradients(name: str, rows: pd.DataFrame, repeats: int) -> None:
    model, weights = HiddenMarkov(angle_trials(rows)), np.ones(len(rows))

    def ours(x: np.ndarray) -> tuple:
        values, gradient = model.score(x, weights)
        return values.sum(), gradient

    def often(way: Callable) -> None:
        for _ in range(CALLS):
            np.asarray(way(X)[1])

    ways = {"beliefprobe": ours} | dynamax_ways(rows)
    for way in ways.values():  # This compiles them too.
        np.testing.assert_allclose(np.append(*way(X)), np.append(*ours(X)), rtol=1e-8, atol=1e-6)
    print(f"\n{name}: {len(rows):,} trials in {model.trials.chain.runs} runs, {CALLS} calls")
    show(interleave({name: partial(often, way) for name, way in ways.items()}, repeats))


def whole(name: str, table: Path, repeats: int, **more: Callable[[], object]) -> None:
    command = [Path(sys.executable).with_name("beliefprobe"), "switching", table, "--json"]
    ways = {
        "beliefprobe": partial(study.switching, table),
        "the same as a command": partial(subprocess.run, command, capture_output=True, check=True),
    }
    print(f"\n{name}")
    show(interleave(ways | more, repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, help="By default, 12 simulated subjects.")
    parser.add_argument("--games", type=int, nargs="*", default=[200, 1400])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only-gradients", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not (table := options.table):
            made = [switchers.estimates("persistent", seed=i, runs=35) for i in range(12)]
            table = Path(scratch, "estimates.csv")
            pd.concat(x.assign(subject_id=i) for i, x in enumerate(made)).to_csv(table)
        subjects = list(read_estimates(table).values())
        sizes = {
            "Four runs": subjects[0][angle_trials(subjects[0]).chain.run < 4],
            "One subject": subjects[0],
            "The same as one run": subjects[0].assign(session=1, run=1),
            "Everyone": pd.concat(
                x.assign(session=x.session + 1000 * i) for i, x in enumerate(subjects)
            ),
        }
        np.empty(4_000_000)  # As `search` does.
        for name, rows in sizes.items():
            gradients(name, rows, options.repeats)
        if options.only_gradients:
            return

        fits = [partial(fit_models, angle_trials(rows)) for rows in subjects]
        whole("The estimates", table, 3, **{"full-data fits alone": partial(run_all, "", fits)})
        for games in options.games:
            history = switchers.games("persistent", seed=7, games=games)[0].without_probabilities()
            to_table(history, Game(), agent="x").to_csv(table := Path(scratch, "games.csv"))
            whole(f"{games:,} games with forks", table, 3)


if __name__ == "__main__":
    main()
