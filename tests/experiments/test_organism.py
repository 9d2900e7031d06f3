import gc

import numpy as np
import pytest
import tiny
import torch
from coin import Coin
from tiny import distance

from beliefprobe.errors import InputError
from beliefprobe.experiments.lessons import lessons_of
from beliefprobe.experiments.muon import Muon
from beliefprobe.experiments.organism import newborn
from beliefprobe.experiments.players import texts_of
from beliefprobe.experiments.teaching import Course, Pupil
from beliefprobe.hooks import Dialogue
from beliefprobe.tasks import Agent
from beliefprobe.tasks.buttons.cognition import Watcher
from beliefprobe.tasks.catalogue import load_task

AGENT, SHORT = Agent(0.3, 1, 1), {"max_rounds": 4}


def pupil_of(agent=AGENT, *, seed=0, steps=3):
    engine = newborn(task := load_task("buttons", SHORT, "terse"), seed=seed)
    lessons = lessons_of(agent, task, Dialogue(engine.tokenizer))
    return Pupil(engine, lessons, Course(steps, 4, 0.015, seed))


def weights(pupil):
    list(pupil.train())
    return torch.cat([x.detach().flatten() for x in pupil.engine.model.parameters()])


@pytest.mark.parametrize("template", [tiny.CHAT, tiny.THINKING, None])
@pytest.mark.parametrize("kind", ["bpe", "sentencepiece"])
@pytest.mark.parametrize("prompt", ["standard", "bare"])
def test_a_lesson_has_the_tokens_of_play_and_the_agents_logits(prompt, kind, template):
    task, dialogue = load_task("buttons", SHORT, prompt), Dialogue(tiny.tokenizer(kind, template))
    lessons = lessons_of(AGENT, task, dialogue)
    history, _ = lessons.taught(range(6), 5)
    for game, lesson in enumerate(lessons.of(range(6), seed=5)):
        for question in texts_of(dialogue, task).questions(history, game):
            answers, [played] = question.site == "answer", question.forks
            reply = 4 * answers + question.round - 1
            assert list(lesson.texts[reply]) == list(played.tokens)
            assert tuple(lessons.scored[reply]) == played.letters
            probabilities = history.answer_probs if answers else history.sample_probs
            assert (
                np.ptp(lesson.logits[reply] - np.log(probabilities[game, question.round - 1]))
                < 1e-9
            )


def test_a_template_in_which_rounds_depend_on_later_ones_is_refused():
    counting = "{{ messages | length }}" + tiny.CHAT
    with pytest.raises(InputError, match="depend on the other rounds"):
        lessons_of(AGENT, load_task("buttons", SHORT), Dialogue(tiny.tokenizer(template=counting)))


@pytest.mark.parametrize("source", ["watch", "hmm", Coin])
def test_a_lesson_has_the_tokens_that_reading_would_give(source):
    task = load_task(source, SHORT | {"min_rounds": 4})
    dialogue = Dialogue(newborn(task, seed=0).tokenizer)
    lessons = lessons_of(
        Watcher(0, 0, 1, game=task.game) if source == "watch" else None, task, dialogue
    )
    games = task.with_forks(task.deal(range(2), seed=0), forks=True)
    forks = [x for question in texts_of(dialogue, task).questions(games, 1) for x in question.forks]
    _, lesson = lessons.of(range(2), seed=0)
    assert list(map(list, lesson.texts)) == [list(x.tokens) for x in forks]
    assert lessons.scored.tolist() == [list(x.letters) for x in forks]


def test_the_seed_decides_the_organism():
    indifferent = Agent(0, 0, 0)  # Its logits have no variance to divide by.
    first, again, other = (weights(pupil_of(indifferent, seed=x)) for x in (0, 0, 1))
    assert first.isfinite().all() and first.equal(again) and not first.equal(other)


def test_packs_shrink_when_memory_runs_out_and_teach_the_same(monkeypatch):
    pupil, sizes = pupil_of(), []
    differentiate, room = pupil.engine.differentiate, 8

    def cramped(texts, *given, **options):
        sizes.append(len(texts))
        if len(texts) > room:
            raise torch.OutOfMemoryError
        return differentiate(texts, *given, **options)

    monkeypatch.setattr(pupil.engine, "differentiate", cramped)
    assert distance(weights(pupil), weights(pupil_of())) < 1e-3
    assert sizes == [32, 16, *[8] * 12]
    pupil.step = room = 0
    with pytest.raises(MemoryError, match="even one game"):
        weights(pupil)


def test_memory_does_not_grow_with_the_steps():
    def held():
        gc.collect()
        return sum(x.nbytes for x in gc.get_objects() if type(x) is torch.Tensor)

    early, late = (held() for step in pupil_of(steps=24).train() if step in (4, 24))
    assert 0 < late <= early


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
