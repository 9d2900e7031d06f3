"""Where can the cognitive model's latents be read? One site's layers, against the baselines."""

from collections.abc import Iterable, Sequence

import numpy as np

from beliefprobe import probes
from beliefprobe.tasks import Agent, Game, History
from beliefprobe.tasks.targets import Site, baseline_features, latents, readouts


def decode_latents(
    layers: Iterable[np.ndarray],
    history: History,
    game: Game,
    agent: Agent,
    *,
    site: Site,
    targets: Sequence[str],
    device: str,
    seed: int,
) -> probes.Decoding:
    """Each layer is (row, d_model), in the order of `readouts`."""
    games, columns = np.nonzero(readouts(history, site))
    values = latents(history, game, agent, site)
    return probes.decode(
        layers,
        {name: values[name] for name in targets},
        games,
        rounds=columns + 1,
        baselines=baseline_features(history, site),
        device=device,
        seed=seed,
    )
