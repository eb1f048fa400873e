import json
import os
import pickle
import shutil
import signal
import subprocess
import time
import tracemalloc

import numpy as np
import pytest

from sublang.config.recipe import Corpus, Source
from sublang.config.recipe_files import load_recipe
from sublang.domains import executors, store
from sublang.domains.corpus import Inputs, read_shard, shard_files
from sublang.domains.curation import shards
from sublang.domains.curation.filtering import CorpusFilter
from sublang.domains.executors import Executor
from sublang.domains.store import open_split
from sublang.domains.tokenizer.fertility import GENERAL_SAMPLE
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.errors import SublangError
from sublang.pretrain.data.feed import Feed
from sublang.pretrain.engine.world import join
from tests import tiny

TEXTS = tiny.made_up_texts(60)


def reasons(corpus):
    return {line["id"]: (line["reason"], line.get("matches")) for line in corpus.dropped}


def source(folder, name, texts, **settings):
    records = [{"id": f"{name}{at}", "text": text} for at, text in enumerate(texts)]
    return {"path": str(tiny.write_jsonl(folder / f"{name}.jsonl", records)), **settings}


def test_the_split_is_by_document_whatever_the_order_and_drops_are_counted(tmp_path):
    held = []
    for name, texts in (("forward", tiny.TEXTS), ("backward", tiny.TEXTS[::-1])):
        corpus = tiny.build(tmp_path / name, [*texts, " ", None, "short"], heldout=0.1, clean={"min_characters": 9})
        assert (corpus.stats["read"], corpus.stats["dropped"], corpus.stats["heldout"]) == (
            43,
            {"empty": 2, "too_short": 1},
            4,
        )
        held.append({each.text for each in corpus.kept if each.heldout})
    assert held[0] == held[1] and len(held[0]) == 4


def test_one_document_cannot_be_split(tmp_path):
    with pytest.raises(SublangError, match=r"1 duplicate.*unit=paragraph"):
        tiny.build(tmp_path, ["only one", "only  one"])


def test_duplicates_are_dropped_across_sources_and_name_their_original(tmp_path):
    half = " ".join(TEXTS[2].split()[:60] + tiny.made_up_texts(1, 60, seed=1))
    copies = [TEXTS[0].replace(" ", "\n"), TEXTS[1].upper() + " one more", half, "***", "+++"]
    sources = [source(tmp_path, "a", TEXTS), source(tmp_path, "b", copies)]
    assert reasons(tiny.build(tmp_path / "on", sources=sources)) == {
        "b0": ("duplicate", "a0"),
        "b1": ("near_duplicate", "a1"),
    }
    assert not tiny.build(tmp_path / "off", sources=sources, dedup={"exact": False, "near": None}).dropped


def test_leaks_are_dropped_and_boilerplate_stays(tmp_path):
    item, pieces, clause, copied, grazed = tiny.made_up_texts(5, 30, seed=2)
    (article,) = tiny.made_up_texts(1, 2000, seed=3)
    texts = [
        f"{TEXTS[0]} {item.upper().replace(' ', ', ')}",
        f"{TEXTS[1]} {' '.join(pieces.split()[:18])}",  # a third of its runs each
        f"{TEXTS[2]} {' '.join(pieces.split()[12:])}",
        " ".join(article.split()[:150]),  # the abstract of a long item
        "Too short for a run.",
        f"{TEXTS[3]} {' '.join(grazed.split()[:15])}",
        *(f"{text} {clause}" for text in TEXTS[10:30]),
        *[f"{TEXTS[4]} {copied}"] * 12,  # many copies do not make it boilerplate
    ]
    items = {item: "item", pieces: "pieces", copied: "copied", grazed: "grazed", article: "article"}
    items[f"{clause} and what the court made of it"] = "clause"
    corpus = tiny.build(tmp_path, texts, Inputs(items | {"too short for a run": "short"}))
    leaks = {int(name): item for name, (reason, item) in reasons(corpus).items() if reason == "contaminated"}
    assert leaks == {0: "item", 1: "pieces", 2: "pieces", 3: "article", 4: "short", 26: "copied"}
    assert corpus.stats["kept"] == 21


@pytest.mark.parametrize("action", ["drop", "cut"])
@pytest.mark.parametrize(
    ("words", "documents", "stays"),
    [(11, 1, False), (6, 2, False), (11, 15, False), (30, 15, False), (6, 15, True), (4, 1, True)],
)
def test_a_whole_test_sentence_goes_though_it_is_short_or_recurs(tmp_path, action, words, documents, stays):
    """Only a stock phrase stays, or one so short that it is there by chance."""
    (item,) = tiny.made_up_texts(1, words, seed=2)
    texts = [f"{text}. {item}. So it ends." if at < documents else text for at, text in enumerate(TEXTS[:20])]
    corpus = tiny.build(tmp_path, texts, Inputs({item: "item"}), decontaminate={"action": action})
    assert sum(item in document.text for document in corpus.kept) == documents * stays
    assert len(corpus.kept) == (20 if stays or action == "cut" else 20 - documents)


@pytest.mark.slow
def test_under_folds_no_labelled_text_stays_in_the_corpus(cli, workdir, bert):
    labelled = tiny.made_up_texts(30, 20, seed=5)
    tiny.write_jsonl(
        workdir / "rows.jsonl", [{"text": text, "label": "ab"[at % 2]} for at, text in enumerate(labelled)]
    )
    (workdir / "task.yaml").write_text("name: task\nkind: classify\ntrain: rows.jsonl\ntest_share: 0.2\n")
    corpus = {"sources": [source(workdir, "a", [*TEXTS, *labelled])]}
    recipe = tiny.write_recipe(workdir, bert, corpus=corpus, benchmarks=["task.yaml"])
    left = []
    for folds in ("null", 3):
        cli("run", recipe, "--out", "run", "--until", "corpus", f"--set=finetune.folds={folds}")
        left.append(sum(document.text in labelled for document in tiny.read_corpus(workdir / "run/corpus")))
    assert left[0] > 15 and left[1] == 0


@pytest.mark.slow
def test_a_recipes_benchmarks_are_kept_out_by_default_and_may_lend_their_training_text(cli, workdir, bert):
    benchmark = str(tiny.DEMO / "qa.yaml")
    train, dev, test = (
        {json.loads(line)["context"] for line in (tiny.DEMO / f"qa.{split}.jsonl").read_text().splitlines()}
        for split in ("train", "dev", "test")
    )
    sources = [source(workdir, "a", [*TEXTS, *dev, *test]), {"benchmark": benchmark}]
    recipe = tiny.write_recipe(
        workdir, bert, corpus={"sources": sources, "heldout": 0.5, "clean": {"min_characters": 20}}
    )
    cli("run", recipe, "--out", "run", "--until", "corpus")
    kept = list(tiny.read_corpus(workdir / "run/corpus"))
    assert {each.text for each in kept if each.source == 0} == set(TEXTS)
    assert {
        each.text for each in kept if each.source == 1 and not each.heldout
    } == train  # every split asks the same questions
    cli("run", recipe, "--out", "run", "--until", "corpus", "--set", "corpus.decontaminate.enabled=false")
    assert dev | test < {each.text for each in tiny.read_corpus(workdir / "run/corpus")}


def test_a_benchmark_kept_out_ahead_can_be_added_without_a_new_corpus(cli, workdir, bert):
    (workdir / "recipes").mkdir()
    benchmark = os.path.relpath(tiny.DEMO / "qa.yaml", workdir / "recipes")
    leaked = {json.loads(line)["context"] for line in (tiny.DEMO / "qa.test.jsonl").read_text().splitlines()}
    corpus = {"sources": [source(workdir, "a", [*TEXTS, *leaked])], "decontaminate": {"benchmarks": [benchmark]}}
    command = ("run", tiny.write_recipe(workdir / "recipes", bert, corpus=corpus), "--out", "run", "--until", "corpus")
    cli(*command)
    assert {each.text for each in tiny.read_corpus(workdir / "run/corpus")} == set(TEXTS)
    scored = ("--set", f"benchmarks=[{tiny.DEMO / 'qa.yaml'}]", "--set", "corpus.decontaminate.benchmarks=[]")
    assert "corpus: reused" in cli(*command, *scored).err


def test_two_benchmarks_of_one_name_are_both_kept_out(cli, workdir, bert):
    for at, name in enumerate(("scored", "further")):
        for split, first in (("train", 20), ("test", 4 * at)):
            rows = [{"text": text, "label": "ab"[n % 2]} for n, text in enumerate(TEXTS[first : first + 4])]
            tiny.write_jsonl(workdir / f"{name}.{split}.jsonl", rows)
        files = f"train: {name}.train.jsonl, dev: {name}.test.jsonl, test: {name}.test.jsonl"
        (workdir / f"{name}.yaml").write_text(f"{{name: own, kind: classify, {files}}}")
    corpus = {"sources": [source(workdir, "a", TEXTS)], "decontaminate": {"benchmarks": ["further.yaml"]}}
    recipe = tiny.write_recipe(workdir, bert, corpus=corpus, benchmarks=["scored.yaml"])
    cli("run", recipe, "--out", "run", "--until", "corpus")
    assert {each.text for each in tiny.read_corpus(workdir / "run/corpus")} == set(TEXTS[8:])


def test_selection_keeps_the_documents_most_like_the_sample(tmp_path):
    like = source(tmp_path, "like", tiny.TEXTS[:15])
    everyday = GENERAL_SAMPLE.read_text().split("\n\n")
    corpus = tiny.build(tmp_path, [*everyday, *TEXTS[:16], *tiny.TEXTS[15:]], select={"like": like, "keep": 0.4})
    assert corpus.stats["dropped"] == {"not_selected": 30}
    assert {each.text for each in corpus.kept} < set(tiny.TEXTS)


def test_documents_that_share_a_stock_paragraph_with_a_test_set_take_no_more_memory(tmp_path, monkeypatch):
    peaks, drop, stock = [], CorpusFilter.drop_contaminated, " ".join(TEXTS[:2])

    def measured(corpus_filter, benchmarks):
        tracemalloc.start()
        drop(corpus_filter, benchmarks)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    monkeypatch.setattr(CorpusFilter, "drop_contaminated", measured)
    monkeypatch.setattr(shards, "SHARD_DOCUMENTS", 100)
    for count in (200, 1000):
        texts = [f"Case {number}. {stock}" for number in range(count)]
        assert not tiny.build(
            tmp_path / str(count), texts, Inputs({f"{stock} So held.": "a test"}), dedup={"near": None}
        ).dropped
    assert (peaks[1] - peaks[0]) / 800 < 100


def prepared(cli, workdir, bert, corpus):
    recipe = tiny.write_recipe(workdir, bert, {"batch_tokens": 512}, corpus=corpus)
    cli("run", recipe, "--out", "run", "--until", "tokenizer")
    return load_recipe(str(recipe))


@pytest.mark.parametrize(("weights", "shares"), [((3, None), [0.6, 0.2, 0.2]), ((None, None), [0.2, 0.6, 0.2])])
@pytest.mark.slow
def test_batches_follow_the_weights_or_the_sizes_and_heldout_loss_is_the_domains(cli, workdir, bert, weights, shares):
    def words(word, count):
        return [f"{word} " * (40 + at % 7) for at in range(count)]

    sources = [
        source(workdir, word, words(word, n), weight=w)
        for word, n, w in zip(("pain", "fever"), (70, 210), weights, strict=True)
    ]
    general = {"source": source(workdir, "the", words("the", 300)), "share": 0.2}
    recipe = prepared(
        cli, workdir, bert, {"sources": sources, "general": general, "dedup": {"exact": False, "near": None}}
    )
    vocabulary = Vocabulary.load(bert)
    feed = Feed(workdir / "run/tokens", vocabulary, recipe.corpus, recipe.pretrain, 0, join())
    ids = [vocabulary.backend.token_to_id(word) for word in ("pain", "fever", "the")]
    labels = np.concatenate([micro.labels for step in range(1, 200) for micro in feed.step(step).micro_batches])
    assert [(labels == each).mean() for each in ids] == pytest.approx(shares, abs=0.03)
    assert 2 in open_split(workdir / "run/tokens", "heldout").sources
    assert ids[2] not in np.concatenate([micro.labels for micro in feed.heldout()])


@pytest.mark.slow
def test_the_budget_is_shared_by_weight_and_a_small_source_leaves_its_rest(cli, workdir, bert):
    texts = [tiny.made_up_texts(count, 10, seed) for seed, count in enumerate((300, 300, 4))]
    sources = [source(workdir, name, own, weight=w) for name, own, w in zip("abc", texts, (3, 1, 1), strict=True)]
    prepared(cli, workdir, bert, {"sources": sources, "max_tokens": 5000})
    train = open_split(workdir / "run/tokens", "train")
    first, second, small = np.bincount(train.sources, np.diff(train.offsets))
    assert 4940 < first + second + small <= 5000
    assert first / second == pytest.approx(3, rel=0.1) and (train.sources == 2).sum() == 4


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_the_result_does_not_depend_on_the_number_of_workers(cli, workdir, bert, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_CHARACTERS", 5000)
    monkeypatch.setattr(shards, "BATCH_CHARACTERS", 12_000)
    monkeypatch.setattr(store, "TASK_BYTES", 5000)
    sources = [source(workdir, "a", TEXTS), source(workdir, "b", [*tiny.TEXTS, TEXTS[5] + " x", TEXTS[50]])]
    corpus = {"sources": sources, "select": {"like": sources[1], "keep": 0.9}, "max_tokens": 20_000}
    recipe = tiny.write_recipe(workdir, bert, corpus=corpus, tokenizer={"mode": "extend", "new_tokens": 50})
    for workers in (1, 3):
        cli("run", recipe, "--out", workers, "--until", "tokenizer", "--set", f"corpus.workers={workers}")
    assert len(list(workdir.glob("1/corpus/documents/*"))) > 5
    for name in ("corpus", "tokenizer", "tokens"):
        assert contents(workdir / "1" / name) == contents(workdir / "3" / name)


@pytest.mark.parametrize(("key", "cap"), [("path", None), ("path", 50), ("dataset", None), ("dataset", 50)])
def test_shards_end_where_they_always_have_however_the_work_is_divided(tmp_path, monkeypatch, key, cap):
    """The fingerprint follows the shards. They end when full and, unless a source is capped, with each partition."""
    (folder := tmp_path / "in").mkdir()
    for part in range(6):
        source(folder, str(part), [text[:500] for text in TEXTS[10 * part : 10 * part + 10]])
    monkeypatch.setattr(shards, "SHARD_CHARACTERS", 4000)
    monkeypatch.setattr("sublang.domains.sources.PARTITION_BYTES", 6000)  # two files
    expected = [8] * 6 + [2] if cap else [8, 8, 4] * 3 if key == "path" else [8, 2] * 6
    found = set()
    for size in (1700, 9000, 10**6):
        monkeypatch.setattr(shards, "BATCH_CHARACTERS", size)
        monkeypatch.setattr("sublang.domains.reading.PARTITION_BYTES", 2 * size)
        corpus = tiny.build(tmp_path / str(size), sources=[{key: str(folder), "max_documents": cap}])
        assert [len(list(read_shard(path))) for path in shard_files(corpus.folder)] == expected
        found.add(json.dumps(corpus.stats))
    assert len(found) == 1


def test_markers_of_a_build_that_numbered_its_tasks_otherwise_are_not_trusted(tmp_path):
    for name in ("read", "clean", "write"):
        (marks := tmp_path / f"old/work/corpus-{name}/completions").mkdir(parents=True)
        (marks / "00000").touch()
    (tmp_path / "old/corpus/documents").mkdir(parents=True)
    (tmp_path / "old/corpus/documents/000007.jsonl.gz").write_text("half written")
    assert contents(tiny.build(tmp_path / "old", TEXTS).folder) == contents(tiny.build(tmp_path / "new", TEXTS).folder)


def test_what_a_task_is_sent_does_not_grow_with_the_corpus(tmp_path, monkeypatch):
    sent, run = [], Executor.run

    def measured(executor, title, work, tasks):
        sent[-1].append(max(len(pickle.dumps((work, task))) for task in tasks.values()))
        run(executor, title, work, tasks)

    monkeypatch.setattr(Executor, "run", measured)
    monkeypatch.setattr(shards, "SHARD_CHARACTERS", 1)
    monkeypatch.setattr(shards, "BATCH_CHARACTERS", 1)
    for count in (10, 60):
        sent.append([])
        assert len(shard_files(tiny.build(tmp_path / str(count), TEXTS[:count]).folder)) == count
    assert len(sent[0]) == 3 and sent[1] == pytest.approx(sent[0], abs=10)


@pytest.mark.slow
def test_slurm_jobs_get_their_own_tasks_and_finished_ones_are_not_submitted(tmp_path, monkeypatch):
    """sbatch is a script here, which runs the array's jobs in turn."""
    (sbatch := tmp_path / "sbatch").write_text(
        '#!/bin/bash\nscript="${@: -1}"\nlast=$(grep -oP "array=0-\\K\\d+" "$script")\n'
        'for n in $(seq 0 $last); do SLURM_ARRAY_TASK_ID=$n bash "$script" >&2; done\necho Submitted batch job 1\n'
    )
    sbatch.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    executor = Executor(Corpus(sources=[Source(path="-")], executor="slurm"), tmp_path / "work")
    monkeypatch.setattr(executors, "_ARRAY_JOBS", 2)
    for numbers in ([7], [3, 4, 5, 7]):  # a folder cannot be made twice
        executor.run("make", os.mkdir, {number: str(tmp_path / f"made-{number}") for number in numbers})
    assert sorted(path.name for path in tmp_path.glob("made-*")) == ["made-3", "made-4", "made-5", "made-7"]
    assert "#SBATCH --array=0-1%2" in (tmp_path / "work/make/job.sh").read_text()

    (tmp_path / "bad.jsonl").write_text('{"text": "a"}\n{')
    with pytest.raises(SublangError, match=r"bad.jsonl:2: not valid JSON"):
        tiny.build(tmp_path / "bad", sources=[{"path": str(tmp_path / "bad.jsonl")}], executor="slurm")
    with pytest.raises(SublangError, match="Slurm finished 0 of 1 shards"):
        executor.run("die", os._exit, {0: 1})


def test_a_killed_worker_ends_the_build_with_a_remedy(tmp_path):
    executor = Executor(Corpus(sources=[Source(path="-")], workers=2), tmp_path)
    with pytest.raises(SublangError, match=r"was killed.*Lower corpus\.workers"):
        executor.run("die", os._exit, {0: 1, 1: 1})


def test_a_workers_error_reaches_the_user(tmp_path):
    (tmp_path / "bad.jsonl").write_text('{"text": "a"}\n{')
    with pytest.raises(SublangError, match=r"bad.jsonl:2: not valid JSON"):
        tiny.build(tmp_path, sources=[source(tmp_path, "a", TEXTS), {"path": str(tmp_path / "bad.jsonl")}], workers=2)


@pytest.mark.slow
def test_a_killed_build_continues_from_its_finished_shards(cli, workdir, bert):
    sources = [source(workdir, f"s{seed}", tiny.made_up_texts(300, seed=seed)) for seed in range(12)]
    recipe = tiny.write_recipe(workdir, bert, corpus={"sources": sources, "workers": 1})
    command = ["run", str(recipe), "--until", "corpus", "--out"]
    with subprocess.Popen(
        [tiny.BIN / "sublang", *command, "killed"], start_new_session=True, stderr=subprocess.DEVNULL
    ) as job:
        while job.poll() is None and len(list(workdir.glob("killed/.corpus.*/work/corpus-clean/completions/*"))) < 2:
            time.sleep(0.005)
        os.killpg(job.pid, signal.SIGKILL)
    assert not (workdir / "killed/corpus").exists()
    next(workdir.glob("killed/.corpus.*/work/0-0.raw")).unlink()  # only a repeat of the first shard would miss it

    assert "of 12 shards were finished before" in cli(*command, "killed").err
    cli(*command, "whole")
    assert contents(workdir / "killed/corpus") == contents(workdir / "whole/corpus")
    assert not list(workdir.glob("killed/.corpus*"))


@pytest.mark.skipif(
    not os.environ.get("SUBLANG_TEST_SLURM"), reason="submits jobs: set SUBLANG_TEST_SLURM on a cluster"
)
def test_slurm_gives_the_local_result_and_passes_on_an_error(tmp_path):
    sources = [source(tmp_path, "a", TEXTS), source(tmp_path, "b", [*tiny.TEXTS, TEXTS[0]])]
    local, slurm = (
        tiny.build(tmp_path / name, sources=sources, executor=name, workers=2) for name in ("local", "slurm")
    )
    assert contents(slurm.folder) == contents(local.folder)
    (tmp_path / "b.jsonl").write_text("{")
    with pytest.raises(SublangError, match=r"b.jsonl:1: not valid JSON"):
        tiny.build(tmp_path / "bad", sources=sources, executor="slurm", workers=2)


def test_slurm_without_sbatch_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not shutil.which("sbatch")
    with pytest.raises(SublangError, match="slurm needs sbatch"):
        tiny.build(tmp_path, TEXTS, executor="slurm")
