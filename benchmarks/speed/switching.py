"""The HMM's likelihood and gradient, beside dynamax's two ways to them."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from dynamax.hidden_markov_model import hmm_filter, hmm_two_filter_smoother
from jax.scipy.special import i0e
from timing import OURS, Case, Way

from beliefprobe.fitting.likelihood.threads import one_thread
from beliefprobe.fitting.switching.observers import angle_trials
from beliefprobe.fitting.switching.strategies import HiddenMarkov
from beliefprobe.tasks.motion import read_estimates

sys.path.append(str(Path(__file__).parents[1]))
import switchers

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
        "dynamax's filter": jax.jit(jax.value_and_grad(through_the_filter)),
        "its smoother": jax.jit(from_the_smoother),
    }


def cases(_device: object, *, large: bool) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "estimates.csv")
        switchers.estimates("persistent", seed=0, runs=400 if large else 40).to_csv(table)
        [rows] = read_estimates(table).values()
    model, weights = HiddenMarkov(angle_trials(rows)), np.ones(len(rows))

    def ours(x: np.ndarray) -> tuple:
        values, gradient = model.score(x, weights)
        return values.sum(), gradient

    @one_thread()
    def often(way: Callable) -> None:
        np.empty(4_000_000)  # As `search` does.
        for _ in range(CALLS):
            np.asarray(way(X)[1])

    ways = {OURS: ours} | dynamax_ways(rows)
    for way in ways.values():  # This compiles them too.
        np.testing.assert_allclose(np.append(*way(X)), np.append(*ours(X)), rtol=1e-8, atol=1e-6)
    timed = {name: Way(partial(often, way)) for name, way in ways.items()}
    yield Case(f"{CALLS} HMM gradients", f"{len(rows):,} trials", timed)
