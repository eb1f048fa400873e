from dataclasses import replace

import numpy as np
import pytest

from sublang.domains.recipe import Finetune
from sublang.eval.benchmark import Benchmark, Splits
from sublang.eval.examples import Answer, Labelled, Question, Tagged
from sublang.finetune import predict
from sublang.finetune.loop import finetune, prepare
from sublang.models import find_model

FILLERS = ["the", "of", "and", "is", "with"]


def made_up(kind, count, seed):
    """Filler words with "pain" or "fever" somewhere among them, which is all there is to learn."""
    random, examples = np.random.default_rng(seed), []
    for number in range(count):
        words, at, sign = list(random.choice(FILLERS, 20)), random.integers(20), str(random.choice(["pain", "fever"]))
        words[at] = sign
        text, tags = " ".join(words), tuple(f"B-{sign}" if word == sign else "O" for word in words)
        examples.append(
            {
                "ner": Tagged(str(number), tuple(words), tags),
                "qa": Question(str(number), "is it", text, (Answer(sign, text.index(sign)),)),
                "classify": Labelled(str(number), text, (sign,)),
            }[kind]
        )
    return examples


def run(model, kind, splits=None, seed=0, **settings):
    splits = splits or Splits(made_up(kind, 96, 0), made_up(kind, 20, 1), made_up(kind, 30, 2))
    settings = Finetune(**{"epochs": 6, "batch_size": 8, "learning_rate": 3e-3, "precision": "fp32", **settings})
    benchmark = Benchmark(name="own", kind=kind, train="-", test="-")
    return finetune(
        prepare(benchmark, splits, find_model(str(model)), settings), settings, seed, "own", lambda row: None
    )


@pytest.mark.parametrize("kind", ["ner", "qa", "classify"])
@pytest.mark.parametrize("family", ["bert", "albert"])
def test_each_task_is_learnt_through_windows(model_of, family, kind):
    outcome = run(model_of(family), kind, max_length=16)
    assert len(outcome.predictions) == 30
    assert min(outcome.scores.overall.values()) > 90


def test_the_epoch_is_chosen_on_dev_and_test_labels_play_no_part(bert):
    def flipped(examples):
        return [replace(each, labels=("pain" if each.labels == ("fever",) else "fever",)) for each in examples]

    # The better the model learns, the worse it does on this dev set, so the best epoch is an early one.
    train, dev = made_up("classify", 96, 0), flipped(made_up("classify", 40, 1))
    outcome = run(bert, "classify", Splits(train, dev, dev), learning_rate=1e-3)
    by_epoch = [row["dev_score"] for row in outcome.log]
    assert outcome.scores.overall["macro_f1"] == max(by_epoch) == by_epoch[outcome.best_epoch - 1] > by_epoch[-1]
    assert (
        run(bert, "classify", Splits(train, dev, flipped(dev)), learning_rate=1e-3).predictions == outcome.predictions
    )


def test_a_seed_fixes_the_outcome(bert):
    first, again, other = (run(bert, "ner", seed=seed, epochs=1).log for seed in (0, 0, 1))
    assert first == again != other


def test_a_batch_in_several_passes_trains_as_in_one(model_of, monkeypatch):
    """ModernBERT has no dropout, so nothing else differs."""
    whole = run(model_of("modernbert"), "ner", epochs=2).log
    monkeypatch.setattr(predict, "PASS_TOKENS", {"cpu": 60, "cuda": 60})
    split = run(model_of("modernbert"), "ner", epochs=2).log
    assert [row["loss"] for row in split] == pytest.approx([row["loss"] for row in whole], rel=1e-3)
