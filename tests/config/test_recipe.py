import json
import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sublang.config.recipe import Source
from sublang.config.recipe_files import SHIPPED, load_recipe, phases_of
from sublang.config.typed_yaml import parse_assignment, read_yaml, to_inline_yaml, to_yaml
from sublang.domains.sources import read_source
from sublang.errors import SublangError
from sublang.eval.data.benchmark import load_benchmarks
from sublang.inputs import limits


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


@pytest.mark.parametrize("domain", ["scientific", "medical", "legal"])
def test_each_domain_has_a_full_recipe_and_a_slice_of_its_common_pile_sources(domain):
    full, small = load_recipe(domain), load_recipe(f"{domain}-cpu")
    assert full.domain == small.domain == domain
    shared = [source for source in full.corpus.sources if str(source.dataset).startswith("common-pile/")]
    for whole, part in zip(shared, small.corpus.sources, strict=True):
        assert (part.dataset, part.revision) == (whole.dataset, whole.revision)
        assert part.max_documents < whole.max_documents
    assert load_benchmarks(full.benchmarks) and load_benchmarks(small.benchmarks)


@pytest.mark.parametrize("name", [path.stem for path in SHIPPED.glob("*.yaml")])
def test_what_a_shipped_recipe_takes_from_the_hub_is_pinned_and_credited(name):
    recipe = load_recipe(name)
    for phase in phases_of(recipe):
        for model in filter(None, [phase.model, phase.pretrain.teacher]):
            assert re.fullmatch(r"[\w-]+/[\w-]+@[0-9a-f]{40}", model)
    for source in recipe.corpus.sources:
        if source.dataset:
            assert re.fullmatch("[0-9a-f]{40}", source.revision) and source.licence and source.citation


@pytest.mark.parametrize("domain", ["medical", "legal"])
def test_a_full_recipes_weights_are_percentages(domain):
    """One that was left out would count as 1."""
    assert sum(source.weight for source in load_recipe(domain).corpus.sources) == pytest.approx(100)


@pytest.mark.parametrize(
    ("domain", "dataset", "record", "expected"),
    [
        (
            "medical",
            "MedRAG/pubmed",
            {"id": "pubmed23n0002_0", "title": "Gout.", "content": "It hurt.", "contents": "Gout. It hurt.", "PMID": 7},
            ("7", "Gout.\n\nIt hurt."),
        ),
        (
            "legal",
            "eloukas/edgar-corpus",
            {f"section_{item}": "" for item in [*range(1, 16), "1B", "7A", "9A", "9B"]}
            | {"filename": "1_2018.htm", "section_1A": "Risks.", "section_3": "No suits.", "section_8": "1 2 3"},
            ("1_2018.htm", "Risks.\n\nNo suits."),
        ),
    ],
)
def test_a_shipped_source_reads_a_record_with_its_makers_columns(tmp_path, domain, dataset, record, expected):
    [shipped] = [source for source in load_recipe(domain).corpus.sources if source.dataset == dataset]
    path = write(tmp_path / "train.jsonl", json.dumps(record))
    source = Source(path=path, text_field=shipped.text_field, id_field=shipped.id_field)
    assert [(each.id, each.text) for each in read_source(source, Counter())] == [expected]


def test_extends_merges_and_paths_follow_the_file_that_holds_them(tmp_path, monkeypatch):
    (tmp_path / "a/encoder").mkdir(parents=True)
    parent = "extends: medical-cpu\nname: parent\nmodel: encoder\ncorpus: {sources: [{path: 'notes/*.txt'}]}\n"
    write(tmp_path / "a/parent.yaml", parent + "pretrain: {steps: 7, learning_rate: 1e-5}")
    child = write(tmp_path / "b/child.yaml", "extends: ../a/parent.yaml\npretrain: {steps: 9}\nbenchmarks: [own.yaml]")
    monkeypatch.chdir(tmp_path)
    recipe = load_recipe(child)
    assert (recipe.name, recipe.domain, recipe.model) == ("child", "medical", str(tmp_path / "a/encoder"))
    assert (recipe.pretrain.steps, recipe.pretrain.learning_rate, recipe.pretrain.batch_tokens) == (9, 1e-5, 1024)
    assert [source.path for source in recipe.corpus.sources] == [str(tmp_path / "a/notes/*.txt")]
    assert recipe.benchmarks == [str(tmp_path / "b/own.yaml")]


def test_flags_override_and_their_paths_start_where_the_command_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assignments = ["pretrain.learning_rate=3e-5", "finetune={seeds: 1}", "benchmarks=[]", "corpus.sources.1.unit=line"]
    recipe = load_recipe("medical-cpu", assignments, ["a/*.gz", "b.txt"])
    assert (recipe.pretrain.learning_rate, recipe.finetune.seeds, recipe.finetune.epochs, recipe.benchmarks) == (
        3e-5,
        1,
        4,
        [],
    )
    sources = [(source.path, source.unit) for source in recipe.corpus.sources]
    assert sources == [(str(tmp_path / "a/*.gz"), "file"), (str(tmp_path / "b.txt"), "line")]


@pytest.mark.parametrize("name", [path.stem for path in SHIPPED.glob("*.yaml")])
def test_a_resolved_recipe_reads_back_unchanged(tmp_path, name):
    recipe = load_recipe(name)
    assert load_recipe(write(tmp_path / "recipe.yaml", recipe.to_yaml())) == recipe


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pretrain:\n  learnig_rate: 1", r'r.yaml:3: pretrain.learnig_rate: unknown key. Did you mean "learning_rate"'),
        ("mask_rate: 0.2", r'r.yaml:2: mask_rate: unknown key. Did you mean "pretrain.mask_rate"'),
        ("corpus:\n  sources:\n    - pth: x", r'r.yaml:4: corpus.sources.0.pth: unknown key. Did you mean "path"'),
        ("pretrain: {precision: bf61}", r'"bf61" is not a choice. Did you mean "bf16"'),
        ("pretrain: {steps: yes}", r"pretrain.steps: got True. The value should be a valid integer"),
        ("pretrain: {zero_stage: 4}", r"pretrain.zero_stage: got 4. .* less than or equal to 3"),
        ("pretrain: {learning_rate: .nan}", r"pretrain.learning_rate: got nan"),
        ("pretrain: {batch_tokens: 32}", r"r.yaml:2: pretrain: batch_tokens \(32\) is less than max_length"),
        ("pretrain: 3", r"pretrain: got 3. The value should be a block"),
        ("corpus: {sources: [{path: a, dataset: b}]}", r"corpus.sources.0: give either"),
        ("seed: 1\nseed: 2", r"r.yaml:3: seed is already set at .*r.yaml:2"),
        ("seed: [1", r"r.yaml:2: not valid YAML"),
        ("format: 2", r"format: got 2"),
    ],
)
def test_a_mistake_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(SublangError, match=message):
        load_recipe(write(tmp_path / "r.yaml", f"extends: demo\n{text}"))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("pretrain.step=3", r'--set pretrain.step=3: pretrain.step: unknown key. Did you mean "steps"'),
        ("pretain.steps=3", r'--set pretain.steps=3: pretain: unknown key. Did you mean "pretrain"'),
        ("pretrain.steps", "expected KEY=VALUE"),
        ("corpus.sources.4.path=x", "corpus.sources is a list of 1"),
        ("model.name=x", "model has no keys"),
    ],
)
def test_a_wrong_assignment_is_refused(assignment, message):
    with pytest.raises(SublangError, match=message):
        load_recipe("demo", [assignment])


def test_unknown_and_circular_recipes_are_refused(tmp_path):
    with pytest.raises(SublangError, match='Did you mean "medical-cpu"'):
        load_recipe("medicl-cpu")
    write(tmp_path / "a.yaml", "extends: b.yaml")
    with pytest.raises(SublangError, match=r"a.yaml:1: extends: b.yaml leads back"):
        load_recipe(write(tmp_path / "b.yaml", "extends: a.yaml"))


@pytest.mark.parametrize("name", ["1e-4", "3E5", "null", "no", "2024-01-01", "1_000", "0x1F", "1:30"])
def test_a_recipe_whose_name_looks_like_another_type_runs_again_from_its_folder(tmp_path, name):
    content = "extends: demo\nsweep: {variants: {1e-4: {seed: 1}}}"
    recipe = load_recipe(write(tmp_path / f"{name}.yaml", content))
    assert (recipe.name, list(recipe.sweep.variants)) == (name, ["1e-4"])
    assert load_recipe(write(tmp_path / "run/recipe.yaml", recipe.to_yaml())) == recipe


@given(st.text("01eE.+-_:x #'\"\n\t\x7f\x85\x9f\xa0\u2028\u2029\ufeff\ufffe😀", max_size=6))
def test_any_string_that_is_written_to_yaml_reads_back(text):
    value = {"a": text, "b": [text, 1e-4], text: {}}
    assert parse_assignment(f"key={to_yaml(value)}")[1] == value
    assert parse_assignment(f"key={to_inline_yaml(value)}")[1] == value


def test_too_many_values_are_refused_before_any_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "YAML_VALUES", 100)
    assert len(read_yaml(Path(write(tmp_path / "a.yaml", "".join(f"k{n}: 1\n" for n in range(100))))).values) == 100
    monkeypatch.setattr("yaml.compose", None)
    with pytest.raises(SublangError, match=r"a.yaml:101: the settings have over 100 values"):
        load_recipe(write(tmp_path / "a.yaml", "seed:\n" + "- 1\n" * 200))


@pytest.mark.parametrize("switch", ["true", "false"])
def test_a_key_can_be_set_within_a_section_that_is_given_as_a_switch(tmp_path, switch):
    recipe = write(tmp_path / "a.yaml", f"extends: demo\nfinetune: {{self_training: {switch}}}\n")
    assert load_recipe(recipe, ["finetune.self_training.epochs=3"]).finetune.self_training.epochs == 3
    with pytest.raises(SublangError, match=r"finetune\.calibrate"):
        load_recipe(recipe, ["finetune.calibrate=true", "finetune.calibrate.epochs=3"])
