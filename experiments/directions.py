"""The directions in a run's activations along which h is steered, erased or patched."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from beliefprobe.experiments.latents import Latents
from beliefprobe.probes.directions import Eraser, Subspace, encoding_directions, leace, random_like
from beliefprobe.stats import stream

Activations = Callable[[str, int], np.ndarray]  # (row, d_model), at a site and a layer
Place = tuple[str, int]
_RANDOM_DIRECTIONS = 3


def steering_vectors(
    latents: Latents, x: np.ndarray, along: np.ndarray, *, seed: int
) -> tuple[np.ndarray, float]:
    """(1 + control, fork, d_model): what moves h by one SD `along` a belief, and then random
    vectors of the same norm. Also that SD. Each fork is moved by its own part of the belief."""
    h = latents.values["h"]
    unit = float((h.reshape(-1, len(along)) @ along).std())
    own = unit * along.reshape(latents.forks, -1) @ encoding_directions(x, h, latents.rounds)
    noise = stream(seed, "steering").normal(size=(_RANDOM_DIRECTIONS, 1, own.shape[1]))
    sizes = np.linalg.norm(own, axis=1) * (np.sign(along) if latents.forks > 1 else 1)
    noise = noise / np.linalg.norm(noise, axis=2, keepdims=True) * sizes[:, None]
    return np.vstack([own[None], noise]), unit


def erasers_of(
    sites: Sequence[Latents], activations: Activations, layers: Sequence[int], *, seed: int
) -> tuple[dict[Place, Eraser], dict[Place, Eraser]]:
    """Those of h, and random ones of equal rank."""
    own: dict[Place, Eraser] = {
        (x.site, layer): leace(activations(x.site, layer), x.values["h"], x.rounds)
        for x, layer in product(sites, layers)
    }
    rng = stream(seed, "erasure")
    return own, {place: random_like(eraser, rng) for place, eraser in own.items()}


def subspaces_of(
    sites: Sequence[Latents],
    activations: Activations,
    games: np.ndarray,
    layers: Sequence[int],
    *,
    target: str = "h",
    seed: int,
) -> dict[Place, Subspace]:
    """Those that encode the target in these games. A span has every site, and so all of theirs."""
    found: dict[Place, Subspace] = {}
    for latents, layer in product(sites, layers):
        rows = np.isin(latents.games, games)
        x, y = activations(latents.site, layer)[rows], latents.target(target)[rows]
        labels = latents.rounds[rows], latents.games[rows]
        found[latents.site, layer] = Subspace.encoding(x, y, *labels, seed=seed)
    if len(sites) == len(every := sites[0].belief.task.sites):
        found |= {("span", i): Subspace.joined([found[site, i] for site in every]) for i in layers}
    return found
