"""The directions in a run's activations along which h is steered, erased or patched."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from beliefprobe.experiments.latents import Latents
from beliefprobe.probes.directions import Eraser, Subspace, encoding_directions, leace, random_like
from beliefprobe.stats import stream
from beliefprobe.tasks.buttons.targets import SITES, Site

Activations = Callable[[Site, int], np.ndarray]  # (row, d_model), at a site and a layer
Place = tuple[str, int]
_RANDOM_DIRECTIONS = 3


def steering_vectors(
    latents: Latents, x: np.ndarray, along: np.ndarray, *, seed: int
) -> tuple[np.ndarray, float]:
    """The vector that moves h by one SD `along` a belief, and then random ones of the same norm.
    Also that SD."""
    h = latents.values["h"]
    unit = float((h @ along).std())
    own = unit * along @ encoding_directions(x, h, latents.rounds)
    noise = stream(seed, "steering").normal(size=(_RANDOM_DIRECTIONS, len(own)))
    noise *= np.linalg.norm(own) / np.linalg.norm(noise, axis=1, keepdims=True)
    return np.vstack([own, noise]), unit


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
    seed: int,
) -> dict[Place, Subspace]:
    """Those that encode h in these games. A span has all three sites, and so all of theirs."""
    found: dict[Place, Subspace] = {}
    for latents, layer in product(sites, layers):
        rows = np.isin(latents.games, games)
        x, h = activations(latents.site, layer)[rows], latents.values["h"][rows]
        labels = latents.rounds[rows], latents.games[rows]
        found[latents.site, layer] = Subspace.encoding(x, h, *labels, seed=seed)
    if len(sites) == len(SITES):
        found |= {("span", i): Subspace.joined([found[site, i] for site in SITES]) for i in layers}
    return found
