import json

import pytest
import torch
import transformers

from sublang import prediction
from sublang.domains.vocabulary import Vocabulary
from sublang.eval.metrics import Scoring
from sublang.finetune.export import save_task_model
from sublang.finetune.tasks.classify import Classification
from sublang.models import find_model
from tests import tiny
from tests.finetune.test_loop import run, splits_of


@pytest.fixture(scope="module")
def tagger(bert, tmp_path_factory):
    """It has learnt that "pain" and "fever" are entities, in windows of 24 tokens."""
    outcome, folder = run(bert, splits_of("ner"), max_length=24), tmp_path_factory.mktemp("tagger")
    save_task_model(outcome.model, outcome.task, find_model(str(bert)), folder)
    return folder


def test_entities_have_offsets_into_documents_of_any_length(tagger, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(prediction, "_CHARACTERS", 100)
    texts = ["the\u200b  Fever of\r\n\r\nThe pain is", "  ", "of the and " * 500 + "pain", "with the"]
    source = tiny.write_jsonl(
        tmp_path / "notes.jsonl", [{"id": f"n{at}", "text": text} for at, text in enumerate(texts)]
    )
    found = [json.loads(line) for line in cli("predict", tagger, source).out.splitlines()]
    assert [each["id"] for each in found] == ["n0", "n1", "n2", "n3"]
    entities = [[(one["start"], one["end"], one["text"], one["label"]) for one in each["entities"]] for each in found]
    assert entities == [[(6, 11, "Fever", "fever"), (22, 26, "pain", "pain")], [], [(5500, 5504, "pain", "pain")], []]


def test_the_score_is_the_stock_models_probability(tagger, cli, tmp_path):
    (tmp_path / "note.txt").write_text(text := "the pain is with")
    (entity,) = json.loads(cli("predict", tagger, tmp_path / "note.txt").out)["entities"]
    (expected,) = transformers.pipeline("token-classification", str(tagger), device=torch.device("cpu"))(text)
    assert entity["score"] == pytest.approx(expected["score"], abs=0.01)


def test_a_model_that_is_not_for_entities_is_refused(bert, cli, tmp_path):
    (tmp_path / "note.txt").write_text("the pain")
    assert "Give the model/ folder" in cli("predict", bert, tmp_path / "note.txt", status=2).err
    task = Classification((), Scoring("classify", "accuracy"), Vocabulary.load(bert), 24, "ab")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(bert)
    save_task_model(model, task, find_model(str(bert)), tmp_path / "model")
    assert "only NER models predict" in cli("predict", tmp_path / "model", tmp_path / "note.txt", status=2).err
