"""How close are attributions to the exact patches of all heads, and those to TransformerLens's?

python benchmarks/attribution.py RUN... [--pairs 20]
"""

import argparse

import numpy as np
import torch

from beliefprobe import study
from beliefprobe.experiments.circuits.flips import Flips, text_pair
from beliefprobe.experiments.circuits.screening import labelled, patch_each, screen
from beliefprobe.hooks.circuits.parts import KINDS, Port
from beliefprobe.study.options import Reloading
from beliefprobe.study.record.loading import reload, seat

HEADER = (
    "| Model | Task | Heads | Pairs | Correlation; by plain gradients | Without the 5 strongest "
    "| Pair by pair | Largest difference from TransformerLens |\n" + "|---" * 8 + "|"
)


def correlations(flips: Flips) -> tuple[list[str], list[int]]:
    """The cells of a row, and the heads' indices from the strongest on."""
    heads = np.flatnonzero([x.head is not None for x in flips.parts])
    exact = patch_each(flips, heads)
    both = [screen(flips, secant=x).attributed[:, heads] for x in (True, False)]
    order = np.argsort(-abs(exact.mean(0)))
    views = (lambda x: x.mean(0), lambda x: x.mean(0)[order[5:]], np.ravel)
    cells = [
        "; ".join(f"{np.corrcoef(view(x), view(exact))[0, 1]:.3f}" for x in both) for view in views
    ]
    return cells, heads[order].tolist()


@torch.no_grad()
def apart_from_lens(run: study.Run, flips: Flips, heads: list[int]) -> float:
    """In one text: patches of the five strongest heads, and of the paths from the strongest head
    of the last layer but one into every query, key and value of the last."""
    from transformer_lens import patching

    real, other = (x[:1] for x in flips.forks[0])
    [batch] = flips.player.engine.interchanges([pair := text_pair(real, other)])
    strongest, letters = sorted(flips.parts[i] for i in heads[:5]), list(pair.candidates)
    ours = [batch.patched(np.array([x == y for y in flips.parts]))[0, 0] for x in strongest]
    bridge = study.to_lens(run, run.finished[0]).bridge.eval()
    tokens = [torch.tensor(x[0].tokens, device=bridge.cfg.device)[None] for x in (real, other)]
    own, source = (bridge.run_with_cache(x)[1] for x in tokens)

    def metric(logits: torch.Tensor) -> torch.Tensor:
        return logits[0, -1, letters].log_softmax(0)[0]

    setter, cells = patching.layer_head_vector_patch_setter, labelled(strongest).astype(int)
    theirs = [
        patching.generic_activation_patch(
            bridge, tokens[0], source, metric, setter, "z", index_df=cells
        )
    ]
    last = bridge.cfg.n_layers - 1
    start = next(flips.parts[i] for i in heads if flips.parts[i].layer == last - 1)
    for kind in KINDS:
        paths = patching.get_act_patch_direct_path(
            bridge, tokens[0], source, own, metric, *start, kind, False
        )
        theirs.append(paths[last])
        ports = (Port(last, kind, head) for head in range(paths.shape[1]))
        ours += [batch.path_patched(start, port)[0, 0] for port in ports]
    return float((torch.stack(ours) - torch.cat(theirs)).abs().max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--no-lens", action="store_true", help="as for an adapter")
    options = parser.parse_args()
    print(HEADER)
    for run in map(study.Run.open, options.runs):
        player, lag = seat(run, reload(run, Reloading())), run.settings.game.max_rounds // 2
        pairs = run.task.pairs(run.halves[1], options.pairs, lag=lag, swap=False, seed=0)
        cells, heads = correlations(flips := Flips(player, run.belief, pairs))
        print(f"| {run.settings.model} | {run.task.name} | {len(heads)} | {len(flips)} | ", end="")
        print(" | ".join(cells), end=" | ", flush=True)
        print(
            "" if options.no_lens else f"{apart_from_lens(run, flips, heads):.1g}", "|", flush=True
        )


if __name__ == "__main__":
    main()
