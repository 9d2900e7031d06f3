import numpy as np
import pytest
import torch
from tiny import distance, plain_pass

from beliefprobe.experiments.muon import Muon
from beliefprobe.experiments.organism import Organism
from beliefprobe.experiments.transcript import Transcripts
from beliefprobe.hooks import Dialogue
from beliefprobe.tasks import Agent, Game, Prompt, simulate
from beliefprobe.tasks.buttons.prompts import ORGANISM_PROMPT, Script
from beliefprobe.tasks.buttons.task import Buttons


@pytest.mark.parametrize(("buttons", "occlusion"), [(4, "uniform"), (3, "none"), (6, "pilot")])
def test_a_lesson_is_the_transcripts_that_play_would_give(buttons, occlusion):
    game = Game(buttons=buttons, min_rounds=4, max_rounds=4, occlusion=occlusion)
    agent = Agent(0.3, 1, 1, (1,) * buttons, (1,) * buttons)
    pupil, history = Organism(agent, Buttons(game), seed=0), simulate(agent, game, games=3)
    transcripts = Transcripts(
        Dialogue(pupil.tokenizer), Script(Prompt.load(ORGANISM_PROMPT), game), game
    )
    taught = pupil.lessons.logprobs(pupil.model, pupil.lessons.tokens(history)).detach()
    for i, by_reply in enumerate(taught):
        facts = zip(history.available[i], history.choices[i], history.outcomes[i], strict=True)
        past = [transcripts.round(t, *x) for t, x in enumerate(facts, 1)]
        queries = [transcripts.decision(past[:t], history.available[i, t])[0] for t in range(4)]
        queries += [transcripts.answer(past[:t])[0] for t in range(1, 5)]
        played = [plain_pass(pupil.model, q.tokens)[1][-1, q.candidates] for q in queries]
        assert distance(by_reply, torch.stack(played)) < 1e-6


def test_the_seed_decides_the_organism():
    def weights(seed):
        pupil = Organism(Agent(0, 0, 0), Buttons(Game(max_rounds=2)), seed=seed)
        list(pupil.train(3))
        return pupil.model.lm_head.weight.detach().numpy()

    assert np.isfinite(weights(0)).all()  # This agent's logits have no variance to divide by.
    assert (weights(0) == weights(0)).all() and (weights(0) != weights(1)).any()


def test_our_muon_equals_torchs_up_to_its_rounding():
    torch.manual_seed(0)
    ours, theirs = ([torch.zeros(x) for x in ((8, 16), (16, 8), (8, 16))] for _ in range(2))
    muon, torchs = Muon(ours), torch.optim.Muon(theirs, lr=0.1, weight_decay=0)
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn_like(one)
        muon.step(0.1)
        torchs.step()
    assert max(map(distance, ours, theirs)) < 0.05
