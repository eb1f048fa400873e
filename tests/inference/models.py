"""Tiny task models that have learnt something, each trained once in a process."""

from dataclasses import replace
from functools import cache

import numpy as np

from sublang.eval.data.splits import Splits
from sublang.eval.scoring.metrics import Scoring
from sublang.finetune.saved import save_task_model
from sublang.finetune.tasks.retrieve import Query
from sublang.storage.models import find_model
from tests import tiny
from tests.finetune.test_loop import FILLERS, run, splits_of

WORDS = [word for word in sorted(tiny.wordpiece().get_vocab()) if word.isalpha() and len(word) > 4][:24]


def queries(seed):
    """Each of twelve words asks for a word that it has nothing in common with, so that only training can tell."""
    random = np.random.default_rng(seed)

    def passage(word):
        return " ".join(random.permutation([word, word, *random.choice(FILLERS, 3)]))

    pairs = zip(WORDS[:12], WORDS[12:], strict=True)
    return [Query(asked, asked, (passage(word), passage(word))) for asked, word in pairs]


def retrieval_splits():
    train = [each for seed in range(8) for each in queries(seed)]
    return Splits(train, queries(8), queries(9), Scoring("retrieve", "ndcg_at_10"))


def with_unknown_words(splits):
    """Teaches a tagger that the unknown token is no entity. Otherwise its tag would be luck."""
    train = [replace(each, words=("\u200b", *each.words), tags=("O", *each.tags)) for each in splits.train[::4]]
    return replace(splits, train=[*splits.train, *train])


@cache
def trained(base, task):
    """The folder, the test examples, and the predictions that were scored for them."""
    splits = retrieval_splits() if task == "retrieve" else splits_of(task)
    if task == "ner":
        splits = with_unknown_words(splits)
    own = {"instruction": "the question ", "epochs": 20, "patience": None} if task == "retrieve" else {}
    outcome = run(base, splits, max_length=24, **own)
    save_task_model(outcome.model, outcome.task, find_model(str(base)), folder := base.with_name(f"{base.name} {task}"))
    return folder, splits.test, outcome.predictions
