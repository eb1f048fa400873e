"""Soft labels, and the student that learns from them."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from sublang.config.finetuning import Finetune, SelfTraining
from sublang.eval.scoring.metrics import official_score
from sublang.finetune.predictions import Input
from sublang.finetune.training.loop import finetune
from sublang.finetune.training.phases import masked
from sublang.finetune.training.preparation import prepare
from sublang.finetune.training.self_training import load_soft_labels, save_soft_labels, student_epochs, student_phases
from sublang.storage.models import find_model
from tests.finetune.test_loop import made_up, splits_of

TASKS = ["ner", "qa", "unanswerable", "classify", "multi-label"]
SETTINGS = Finetune(batch_size=8, precision="fp32", head_rate=3, max_length=48)


def prepared(model, task, **changes):
    return prepare("own", replace(splits_of(task), **changes), find_model(str(model)), SETTINGS)


def sure_labels(task, examples):
    """Returns the soft labels of a teacher whose logits are all but certain of the gold answers."""
    outputs = [[] for _ in examples]
    for item in task.encode(examples, Counter()):
        logits = np.full((item.reads, len(task.labels)), -10.0)
        if task.head == "span":
            logits[item.targets[0], [0, 1]] = 10
        else:
            logits += 20 * task.softened(item.targets)
        outputs[item.example].append((item, logits))
    return list(map(task.soft_label, outputs))


def as_passages(examples):
    return [Input(each.id, each.texts[0], each.texts[1] if len(each.texts) > 1 else None) for each in examples]


@pytest.mark.parametrize("task", TASKS)
def test_a_sure_teachers_labels_give_the_gold_loss_under_another_tokenizer(model_of, task, tmp_path):
    teacher, student = (prepared(model_of(family), task).task for family in ("roberta", "bert"))
    examples = made_up(task, 8, 3)
    save_soft_labels(sure_labels(teacher, examples), tmp_path / "labels.npz")
    labels = [student.agreed_label([each, each]) for each in load_soft_labels(tmp_path / "labels.npz")]
    gold = student.encode(examples, Counter())
    unlabelled = student.encode(list(map(student.passage_example, as_passages(examples))), Counter())
    logits = torch.randn(
        sum(item.reads for item in gold), len(student.labels), generator=torch.Generator().manual_seed(0)
    )
    forms = (
        [item.targets for item in gold],
        [student.softened(item.targets) for item in gold],
        [student.with_soft_label(item, labels[item.example]).targets for item in unlabelled],
    )
    losses = [float(student.loss(logits, gold, torch.from_numpy(np.concatenate(each)))) for each in forms]
    assert losses == pytest.approx([losses[0]] * 3, rel=1e-4)


def test_teachers_are_averaged_and_sharpened(bert):
    one, other = np.array([[0.9, 0.1]]), np.array([[0.3, 0.7]])
    for task in ("classify", "multi-label"):
        assert prepared(bert, task).task.agreed_label([one, other]) == pytest.approx(np.array([[9, 4]]) / 13)
    spans = [np.array([[0, 4, 0.9], [5, 9, 0.1]]), np.array([[5, 9, 0.7], [0, 4, 0.3]])]
    assert prepared(bert, "qa").task.agreed_label(spans) == pytest.approx(np.array([[0, 4, 9 / 13], [5, 9, 4 / 13]]))


def test_a_rare_label_above_its_cutoff_is_taught_as_present(bert):
    data = prepared(bert, "multi-label")
    data.task.set_cutoff(0.1, "cutoff")
    (label,) = data.task.soft_label([(data.train[0], np.log([[0.2 / 0.8, 0.05 / 0.95]]))])
    assert label[0] > 0.5 > label[1]


def test_masking_hides_its_share_and_no_special_token(bert):
    data, random = prepared(bert, "ner"), np.random.default_rng(0)
    vocabulary = data.task.vocabulary
    before, after = (
        np.concatenate([masked(item, vocabulary, rate, random).rows[0].ids for item in data.train])
        for rate in (0, 0.15)
    )
    assert set(after[before != after]) == {vocabulary.mask_id} and not vocabulary.special[before[before != after]].any()
    assert (before != after).sum() / (~vocabulary.special[before]).sum() == pytest.approx(0.15, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["ner", "qa", "classify"])
def test_a_student_learns_from_passages_what_its_few_labels_cannot_teach(bert, task):
    data, unlabelled = prepared(bert, task, train=made_up(task, 4, 2)), made_up(task, 160, 3)
    own = SelfTraining(epochs=5, mask_rate=0.05, gold_epochs=1)
    phases = student_phases(data, SETTINGS, own, as_passages(unlabelled), [sure_labels(data.task, unlabelled)])
    outcome = finetune(data, SETTINGS, 3e-3, 0, "own", lambda row: None, phases)
    assert [row["step"] for row in outcome.log] == [21, 42, 63, 84, 105, 106]
    assert official_score(data.splits.scoring, data.splits.test, outcome.predictions) > 90


def test_a_student_with_little_text_takes_more_passes():
    assert [student_epochs(SelfTraining(), steps) for steps in (1, 88, 150, 194, 5000)] == [5, 5, 3, 2, 2]
    assert student_epochs(SelfTraining(epochs=1), 10) == 1
