from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from sublang.config.recipe import Finetune
from sublang.errors import SublangError
from sublang.eval.data.splits import Splits
from sublang.eval.kind import find_kind
from sublang.eval.scoring.metrics import Scoring, official_score
from sublang.finetune import runner
from sublang.finetune.tasks.choice import Choice
from sublang.finetune.tasks.classify import Labelled
from sublang.finetune.tasks.ner import Tagged
from sublang.finetune.tasks.nested import Spanned
from sublang.finetune.tasks.qa import Answer, Question
from sublang.finetune.training import collapse, embeddings
from sublang.finetune.training.loop import finetune
from sublang.finetune.training.preparation import prepare
from sublang.finetune.training.steps import Training
from sublang.storage.models import find_model
from tests import tiny

FILLERS, SIGNS = ["the", "of", "and", "is", "with"], ("pain", "fever")
KINDS = ("ner", "qa", "choice", "classify")
TASKS = {
    **{kind: Scoring(kind, find_kind(kind).metrics[0]) for kind in KINDS},
    "unanswerable": Scoring("qa", "f1"),
    "fixed choice": Scoring("choice", "accuracy", choices=SIGNS),
    "multi-label": Scoring("classify", "micro_f1", multilabel=True),
}


def made_up(task, count, seed):
    """Filler words with "pain" or "fever" somewhere among them, which is all there is to learn."""
    random, examples = np.random.default_rng(seed), []
    for number in range(count):
        words, at, which, name = (
            list(random.choice(FILLERS, 20)),
            random.integers(20),
            int(random.integers(2)),
            str(number),
        )
        words[at] = sign = SIGNS[which]
        text, tags = " ".join(words), tuple(f"B-{sign}" if word == sign else "O" for word in words)
        answers = (Answer(sign, text.index(sign)),)
        examples.append(
            {
                "ner": Tagged(name, tuple(words), tags),
                "qa": Question(name, "is it", text, answers),
                "unanswerable": Question(name, "is it", text, answers[:which]),
                "choice": Choice(
                    name, "is it", tuple(np.roll([sign, *words[:at][:1], "of"], which)), which, "the " * 20
                ),
                "fixed choice": Choice(name, "is it", SIGNS, which, text),
                "classify": Labelled(name, text, (sign,)),
                "multi-label": Labelled(name, text, ("a", "b") * which),
            }[task]
        )
    return examples


def splits_of(task):
    return Splits(made_up(task, 96, 0), made_up(task, 20, 1), made_up(task, 30, 2), TASKS[task])


def run(model, splits, seed=0, rate=3e-3, **settings):
    settings = Finetune(**{"epochs": 6, "batch_size": 8, "precision": "fp32", "head_rate": 3, **settings})
    data = prepare("own", splits, find_model(str(model)), settings)
    return finetune(data, settings, rate, seed, "own", lambda row: None)


def flipped(examples):
    return [replace(each, labels=("pain" if each.labels == ("fever",) else "fever",)) for each in examples]


@pytest.mark.parametrize(
    ("family", "task"), [*(("bert", task) for task in TASKS), *(("albert", kind) for kind in KINDS)]
)
@pytest.mark.slow
def test_each_task_is_learnt_through_windows(model_of, family, task):
    splits = splits_of(task)
    assert (
        official_score(splits.scoring, splits.test, run(model_of(family), splits, max_length=16, epochs=8).predictions)
        > 90
    )


@pytest.mark.slow
def test_the_epoch_is_chosen_on_dev_and_test_labels_play_no_part(bert):
    # The better the model learns, the worse it does on this dev set, so the best epoch is an early one.
    dev = flipped(made_up("classify", 40, 1))
    splits = replace(splits_of("classify"), dev=dev, test=dev)
    outcome = run(bert, splits, rate=1e-3, epochs=12, patience=4)
    by_epoch = [row["dev_score"] for row in outcome.log]
    assert official_score(splits.scoring, dev, outcome.predictions) == by_epoch[outcome.best_epoch - 1] == max(by_epoch)
    assert by_epoch[-1] < max(by_epoch) and len(by_epoch) == outcome.best_epoch + 4 < 12
    assert (
        run(bert, replace(splits, test=flipped(dev)), rate=1e-3, epochs=12, patience=4).predictions
        == outcome.predictions
    )


@pytest.mark.parametrize(("class_weights", "label"), [(False, "common"), (True, "rare"), (None, "rare")])
@pytest.mark.slow
def test_class_weights_make_a_rare_class_count(bert, class_weights, label):
    """One text bears both labels, three to one, so only the weights can tip the balance."""
    train = [Labelled(str(n), "pain" if n < 16 else "of", ("rare" if n < 4 else "common",)) for n in range(96)]
    splits = Splits(train, train[-1:], train[:1], TASKS["classify"])
    assert run(bert, splits, class_weights=class_weights, batch_size=32, epochs=10).predictions == [label]


def test_an_untrained_classifier_starts_from_the_classes_shares(bert):
    train = [Labelled(str(n), "pain", ("rare" if n < 4 else "common",)) for n in range(16)]
    splits = Splits(train, train[-1:], train[:1], TASKS["classify"])
    outcome = run(bert, splits, class_weights=False, epochs=1, rate=1e-12, calibrate=False)
    assert outcome.model.classifier.bias.softmax(0).tolist() == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(
    ("kind", "example", "shares"),
    [
        ("ner", Tagged("0", ("pain",) * 8, ("B-x", "I-x", "I-x", *"OOOOO")), [[5, 1, 2]]),
        ("nested", Spanned("0", ("pain",) * 8, ((0, 2, "x"), (0, 3, "x"))), [[6, 1, 1], [5, 1, 2]]),
    ],
)
def test_an_untrained_tagger_starts_from_the_tags_shares(bert, kind, example, shares):
    splits = Splits([example], [example], [example], Scoring(kind, "f1"))
    bias = run(bert, splits, epochs=1, rate=1e-12, calibrate=False).model.classifier.bias.detach()
    assert bias.reshape(-1, 3).softmax(1).numpy() == pytest.approx(np.array(shares) / 8)


def test_a_small_training_set_gets_more_epochs(bert):
    assert len(run(bert, splits_of("classify"), epochs=None, train_size=8, patience=None).log) == 20


def test_a_seed_fixes_the_outcome(bert):
    first, again, other = (run(bert, splits_of("ner"), seed=seed, epochs=1).log for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("task", ["ner", "multi-label"])
@pytest.mark.slow
def test_a_batch_or_a_document_in_several_passes_trains_as_in_one(model_of, monkeypatch, task):
    """ModernBERT has no dropout, so nothing else differs."""
    whole = run(model_of("modernbert"), splits_of(task), epochs=2, max_length=16, train_size=16).log
    monkeypatch.setattr(runner, "PASS_TOKENS", {"cpu": 20, "cuda": 20})
    split = run(model_of("modernbert"), splits_of(task), epochs=2, max_length=16, train_size=16).log
    assert [row["loss"] for row in split] == pytest.approx([row["loss"] for row in whole], rel=1e-3)


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_training_only_the_used_rows_gives_the_same_weights(model_of, monkeypatch, family):
    def weights():
        return run(model_of(family), splits_of("ner"), epochs=2, weight_decay=1.0, train_size=24).model.state_dict()

    ours = weights()
    monkeypatch.setattr(embeddings, "has_fast_path", lambda config: False)
    whole = weights()
    assert list(ours) == list(whole)
    # A key's bias has no effect, so its gradient is rounding noise, which Adam magnifies.
    for name in (name for name in whole if not name.endswith(("key.bias", "k_lin.bias"))):
        torch.testing.assert_close(ours[name], whole[name], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("sound_steps", "patient_steps"), [(0, 24), (12, 1000)])
def test_a_seed_that_collapses_starts_again_at_half_the_rate(bert, monkeypatch, capsys, sound_steps, patient_steps):
    """At the full rate, the step here wipes out the last norm, as a collapse does.

    If the outputs have varied before, the watch need not wait.
    """
    step, rates = Training.step, []

    def harmful(self, task, batch, rate):
        rates.append(rate)
        loss = step(self, task, batch, rate)
        self.model.bert.encoder.layer[-1].output.LayerNorm.weight.data.mul_(rate < 2.5e-3 or len(rates) <= sound_steps)
        return loss

    monkeypatch.setattr(Training, "step", harmful)
    monkeypatch.setattr(collapse, "_PATIENT_STEPS", patient_steps)
    splits = splits_of("ner")
    outcome = run(bert, splits, rate=4e-3, epochs=4)
    assert (outcome.restarts, len(rates), max(rates[24:])) == (1, 24 + 48, 2e-3)
    assert "after epoch 2 it gives all of dev the same output" in capsys.readouterr().err
    assert official_score(splits.scoring, splits.test, outcome.predictions) > 90


def test_a_loss_that_stays_infinite_is_an_error_after_the_restarts(bert, capsys):
    with pytest.raises(SublangError, match=r"Lower finetune\.learning_rate"):
        run(bert, splits_of("ner"), rate=1e8, epochs=1)
    assert capsys.readouterr().err.count("so it starts again") == 2


def trained(bert, steps=1, **settings):
    """Returns a training, its weights at the start, and its weights after each step."""
    settings = Finetune(precision="fp32", weight_decay=0, **settings)
    data = prepare("own", splits_of("classify"), find_model(str(bert)), settings)
    training, history = Training(data, settings, 0, np.arange(1, data.task.vocabulary.size)), []
    training.start_phase(steps)
    for step in range(steps + 1):
        if step:
            training.step(training.task, data.train[:8], 1e-2)
        with training.after_epoch() as weights:
            history.append(weights())
    return training, history


def test_each_layer_learns_at_a_share_of_the_next_ones_rate(bert):
    # AdamW's first step moves every weight that has a gradient by the rate.
    _, (before, after) = trained(bert, layer_decay=0.5)
    names = ["embeddings.LayerNorm.bias", *(f"encoder.layer.{n}.output.dense.bias" for n in (0, 1))]
    moved = [float((after[f"bert.{name}"] - before[f"bert.{name}"]).abs().max()) for name in names]
    assert moved == pytest.approx([2.5e-3, 5e-3, 1e-2], rel=1e-2)


def test_averaging_scores_the_mean_of_the_last_epochs_and_leaves_training_as_it_was(bert):
    (_, plain), (_, averaged) = trained(bert, 3), trained(bert, 3, average_epochs=2)
    for name, mean in averaged[-1].items():
        torch.testing.assert_close(mean, (plain[-1][name] + plain[-2][name]) / 2)


@pytest.mark.parametrize(("epochs", "averaged"), [(9, 1), (10, 3)])
def test_by_default_only_a_run_of_many_epochs_is_averaged(bert, epochs, averaged):
    (_, plain), (_, found) = trained(bert, epochs, average_epochs=1), trained(bert, epochs)
    torch.testing.assert_close(
        found[-1], {name: sum(e[name] for e in plain[-averaged:]) / averaged for name in plain[0]}
    )


def test_the_mlm_loss_trains_the_encoder_towards_its_own_head(bert):
    def masked_loss(weights):
        model = transformers.AutoModelForMaskedLM.from_pretrained(bert, tie_word_embeddings=True).eval()
        model.cls.predictions.decoder.weight = torch.nn.Parameter(model.cls.predictions.decoder.weight.detach().clone())
        model.load_state_dict(weights, strict=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(bert)
        ids = tokenizer([each.text for each in splits_of("classify").dev], return_tensors="pt")["input_ids"]
        hidden = (torch.arange(ids.shape[1]) % 6 == 1).expand_as(ids)
        return model(
            ids.masked_fill(hidden, tokenizer.mask_token_id), labels=ids.masked_fill(~hidden, -100)
        ).loss.item()

    plain, joint = (trained(bert, 15, mlm_weight=weight)[1][-1] for weight in (0, 1))
    assert plain.keys() == joint.keys() and masked_loss(joint) < masked_loss(plain) - 0.5


def test_the_mlm_loss_needs_a_head(tmp_path):
    with pytest.raises(SublangError, match="has no trained MLM head"):
        trained(tiny.save_model(tmp_path, kind="AutoModel"), mlm_weight=1)


@pytest.mark.parametrize("patience", [1, None])
def test_progress_gives_the_epoch_and_the_scores_and_says_when_it_stops_early(bert, capsys, patience):
    outcome = run(bert, splits_of("classify"), rate=0.3, epochs=5, patience=patience, restarts=0)
    said, last = capsys.readouterr().err, outcome.log[-1]
    assert f"epoch {last['epoch']} of 5, loss {last['loss']:.3f}, dev {last['dev_score']:.1f}" in said
    assert ("stopped early" in said) == (last["epoch"] < 5) == bool(patience)
