import hashlib
import json
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.parse import quote

import datasets
import pytest
import yaml

from sublang.errors import SublangError
from sublang.eval.data.benchmark import SHIPPED, load_benchmark, load_benchmarks, shipped_benchmarks
from sublang.eval.data.splits import read_splits, sample, warn_about_data
from sublang.eval.scoring.error_analysis import unseen_in_training
from sublang.runtime import retrying
from tests import tiny
from tests.hub import Hub


def write_benchmark(folder, **settings):
    path = folder / "own.yaml"
    defaults = {"name": "own", "kind": "qa", "train": "qa.train.jsonl", "test": "qa.test.jsonl"}
    path.write_text(yaml.safe_dump(defaults | settings))
    return str(path)


def sizes(splits):
    return tuple(map(len, splits.by_name.values()))


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("scierc_ner", (1861, 275, 551)),
        ("openbookqa", (4957, 500, 500)),
        ("scicite", (7320, 916, 1861)),
        ("acl_arc", (1688, 114, 139)),
        ("scierc_relations", (3219, 455, 974)),
        ("bc5cdr", (4560, 4581, 4797)),
        ("ncbi_disease", (5424, 923, 940)),
        ("chemprot", (4169, 2427, 3469)),
        ("hoc", (1108, 157, 315)),
    ],
)
@pytest.mark.slow
def test_official_splits_have_their_published_sizes(data, name, counts):
    assert sizes(read_splits(load_benchmark(name))) == counts


@pytest.mark.parametrize(
    ("name", "examples", "documents", "notes"),
    [
        ("pubmedqa", (450, 50, 500), (450, 50, 500), {}),
        ("covid_qa", (903, 247, 230), (70, 8, 20), {"offsets_repaired": 234}),
        ("e_ner", (8878, 959, 1807), (38, 4, 10), {"bad_tags_read_as_O": 4}),
        ("policyqa_dev", (3631, 178, 4152), (18, 2, 20), {}),
        ("unfair_tos", (12_578, 989, 3816), (36, 4, 10), {"labels_left_out": 354}),
    ],
)
@pytest.mark.slow
def test_our_own_splits_are_fixed_and_by_document(data, name, examples, documents, notes):
    splits = read_splits(load_benchmark(name))
    assert (sizes(splits), splits.notes) == (examples, notes)
    own = [{each.document for each in split} for split in splits.by_name.values()]
    assert tuple(map(len, own)) == documents and not own[0] & own[1]
    every = [each for split in splits.by_name.values() for each in split]
    if name == "pubmedqa":
        official = json.loads((data / "benchmarks/pubmedqa/test_ground_truth.json").read_text())
        assert {each.id: each.choices[each.answer] for each in splits.test} == official
    elif name == "e_ner":
        assert len({kind for each in every for kind in each.classes}) == 7
    elif name == "unfair_tos":
        assert sum(bool(each.labels) for each in every) == 1374
        nine = [each for split in read_splits(load_benchmark("unfair_tos_9")).by_name.values() for each in split]
        assert sum(len(each.labels) > 1 for each in nine) == 120
    else:
        assert all(each.context.startswith(answer.text, answer.start) for each in every for answer in each.answers)


def test_acl_arcs_leak_is_found(data):
    assert len(unseen_in_training(read_splits(load_benchmark("acl_arc")))) == 139 - 52


def test_shipped_files_are_complete_and_pinned_as_the_manifest_says(data):
    manifest = {each["path"]: each for each in json.loads((data / "MANIFEST.json").read_text())["files"]}
    for benchmark in shipped_benchmarks():
        assert benchmark.licence and benchmark.citation and benchmark.metric and benchmark.is_public
        assert benchmark.revision or benchmark.download
        for name, checksum in benchmark.download.sha256.items() if benchmark.download else ():
            if known := manifest.get(f"{benchmark.download.folder}/{name}"):
                url = "https://raw.githubusercontent.com/{repo}/{commit}/{upstream_path}".format(**known)
                assert (f"{benchmark.download.url}/{name}", checksum) == (quote(url, ":/"), known["sha256"])


def test_every_domain_has_each_kind_and_suites_expand():
    kinds = {(each.domain, each.kind.replace("choice", "qa")) for each in shipped_benchmarks() if each.download}
    assert kinds >= {(d, k) for d in ("scientific", "medical", "legal") for k in ("ner", "qa", "classify")}
    assert [len(load_benchmarks([suite])) for suite in ("lexglue", "general")] == [7, 10]


def with_own_rows(folder, name, content):
    """Reads a shipped benchmark with `content` in place of each of its files."""
    (folder / "rows.tsv").write_text(content)
    settings = yaml.safe_load((SHIPPED / f"{name}.yaml").read_text()) | {"download": None, "repeated_text": "score"}
    files = dict.fromkeys(("train", "dev", "test"), "rows.tsv")
    return read_splits(load_benchmark(write_benchmark(folder, **settings | files)))


def test_jnlpbas_types_become_one_and_neighbours_stay_apart(tmp_path):
    rows = [f"a\tB-{kind}\nb\tI-{kind}\n" for kind in ("protein", "DNA", "RNA", "cell_line", "cell_type")]
    (example,) = with_own_rows(tmp_path, "blurb_jnlpba", "-DOCSTART-\tO\n\n" + "".join(rows)).test
    assert example.spans == [(at, at + 2, "ENTITY") for at in range(0, 10, 2)]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("blurb_chemprot", '"a\t0\nb, c\t5\n', [('"a', ()), ("b, c", ("CPR:9",))]),
        ("blurb_ddi", "a \t0\n\nb\t4", [("a", ()), ("b", ("effect",))]),
        ("blurb_gad", "a\t0\r\nb\t1\r\n", [("a", ("unrelated",)), ("b", ("related",))]),
        ("blurb_hoc", "a\t10\nb\t2|6\n", [("a", ()), ("b", ("cellular energetics", "inducing angiogenesis"))]),
        ("blurb_biosses", "s1: a s2: b\t0.0\ns1: c s2: d\t3.2\n", [("a", "b", 0), ("c", "d", 3.2)]),
        ("blurb_pubmedqa", "question: a? context: b context: c\tno\n", [("a?", "b context: c", ("no",))]),
    ],
)
def test_lines_are_read_by_their_template(tmp_path, name, content, expected):
    found = with_own_rows(tmp_path, name, content).test
    assert [(*each.texts, each.value if name == "blurb_biosses" else each.labels) for each in found] == expected


@pytest.mark.parametrize("line", ["a s2: b\t1", "s1: a\t1", "s1: a s2: b", "s1: a s2: b\t1\t2"])
def test_a_line_that_does_not_fit_the_template_is_named(tmp_path, line):
    with pytest.raises(SublangError, match=r"rows.tsv:2: the line does not fit"):
        with_own_rows(tmp_path, "blurb_biosses", f"s1: a s2: b\t0\n{line}\n")


def hub_columns(name, count):
    """Rows with the columns and types that the hub's data set has."""
    texts, cycle = [f"text number {n}" for n in range(count)], [n % 2 for n in range(count)]
    classes = datasets.ClassLabel(names=["not_equivalent", "equivalent", "duplicate"])
    task = name.partition("_")[2]
    if name == "sciq":
        wrong = {f"distractor{n}": [f"wrong {n}"] * count for n in (1, 2, 3)}
        return {"question": texts, **wrong, "correct_answer": ["right"] * count, "support": ["", *texts[1:]]}, {}
    if name == "squad":
        answers = [{"text": ["number"], "answer_start": [5]}] * count
        return {"id": texts, "title": texts, "context": texts, "question": texts, "answers": answers}, {}
    if name == "conll2003":
        columns = {
            "id": texts,
            "tokens": [[], *[["In", "Oslo"]] * (count - 1)],
            "ner_tags": [[], *[[0, 1]] * (count - 1)],
        }
        return columns, {"ner_tags": datasets.List(datasets.ClassLabel(names=["O", "B-LOC"]))}
    if task == "case_hold":
        return {"context": texts, "endings": [[*"abcd", text] for text in texts], "label": cycle}, {"label": classes}
    if task in ("ecthr_a", "ecthr_b", "eurlex", "unfair_tos"):
        text = [[each, "more"] for each in texts] if task.startswith("ecthr") else texts
        return {"text": text, "labels": [[0, 2] * each for each in cycle]}, {"labels": datasets.List(classes)}
    if task == "stsb":
        return {"sentence1": texts, "sentence2": texts, "label": [n / 8 for n in range(count)]}, {}
    names = {"cola": "sentence", "sst2": "sentence", "qqp": "question1 question2", "mnli": "premise hypothesis"}
    names |= {"qnli": "question sentence", "scotus": "text", "ledgar": "text"}
    labels = [each * (2 if task == "qqp" else 1) for each in cycle]
    return dict.fromkeys(names.get(task, "sentence1 sentence2").split(), texts) | {"label": labels}, {"label": classes}


@pytest.mark.parametrize("name", [each.name for each in shipped_benchmarks() if each.dataset])
def test_hub_benchmarks_load_from_local_files_with_the_same_columns(tmp_path, monkeypatch, name):
    monkeypatch.setenv("SUBLANG_DATA", str(tmp_path))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    benchmark = load_benchmark(name)
    columns, types = hub_columns(name, 40)
    table, folder = datasets.Dataset.from_dict(columns), tmp_path / "datasets" / benchmark.dataset
    for column, kind in types.items():
        table = table.cast_column(column, kind)
    folder.mkdir(parents=True)
    table.to_parquet(folder / "rows.parquet")
    held = [{"split": split, "path": "rows.parquet"} for split in benchmark.places.values()]
    card = {"configs": [{"config_name": benchmark.config or "default", "data_files": held}]}
    (folder / "README.md").write_text(f"---\n{yaml.safe_dump(card)}---\n")

    splits = read_splits(benchmark)
    assert len(splits.test) == (39 if name == "conll2003" else 40)
    assert all(text.strip() for each in splits.test for text in each.texts)
    if name == "sciq":
        assert {(each.answer, each.choices[each.answer]) for each in splits.test} == {(n, "right") for n in range(4)}
    elif name == "glue_stsb":
        assert [(each.value, each.is_pair) for each in splits.test[:2]] == [(0, True), (0.125, True)]
    elif benchmark.kind == "classify":
        assert "not_equivalent" in {label for each in splits.test for label in each.labels}
        assert splits.scoring.multilabel == ("labels" in columns)
        assert (splits.test[0].text_pair is not None) == (len(columns) == 3)


def test_without_a_dev_file_whole_documents_are_set_aside(tmp_path):
    files = {split: str(tiny.DEMO / f"qa.{split}.jsonl") for split in ("train", "test")}
    splits = read_splits(load_benchmark(write_benchmark(tmp_path, **files)))
    assert (len(splits.train), len(splits.dev)) == (30, 3)
    assert not {each.context for each in splits.train} & {each.context for each in splits.dev}
    assert set(sample(splits.train, 5)) < set(sample(splits.train, 9))


def test_a_label_that_training_lacks_is_named(tmp_path):
    """A label that training lacks must be a named error, and not be given some other label's id."""
    (tmp_path / "a.csv").write_text("text,label\n" + "".join(f"one {n},affirmed\ntwo {n},reversed\n" for n in range(9)))
    (tmp_path / "b.csv").write_text("text,label\nthree,Affirmed\n")
    files = {"kind": "classify", "train": "a.csv", "test": "b.csv"}
    with pytest.raises(SublangError, match=r'test example "0" has the label "Affirmed".*Did you mean "affirmed"'):
        read_splits(load_benchmark(write_benchmark(tmp_path, **files)))
    splits = read_splits(load_benchmark(write_benchmark(tmp_path, **files, unseen_labels="score")))
    assert splits.notes == {"test_examples_with_a_label_that_training_lacks": 1}


def test_labels_that_look_like_one_are_pointed_out(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("text,label\n" + "".join(f"one {n},dose\ntwo {n},Dose.\n" for n in range(9)))
    warn_about_data(
        "own",
        read_splits(
            load_benchmark(write_benchmark(tmp_path, kind="classify", train="a.csv", test=None, test_share=0.2))
        ),
    )
    assert '"Dose." and "dose" are two labels' in capsys.readouterr().err


def test_a_copy_of_a_shipped_file_is_not_public_and_only_results_decide_its_identity(tmp_path):
    copy = shutil.copy(SHIPPED / "hoc.yaml", tmp_path)
    assert not load_benchmark(copy).is_public
    assert load_benchmark(copy, ["caveat=new"]).identity() == load_benchmark("hoc").identity()
    assert load_benchmark(copy, ["no_label=true"]).identity() != load_benchmark("hoc").identity()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"own.yaml:\d: train: .* is not a file"),
        ({"metric": "exact"}, 'Did you mean "exact_match"'),
        ({"kind": "nre"}, '"ner"'),
        ({"test": None}, "give one of `test`"),
        ({"fields": {"qestion": "q"}}, 'Did you mean "question"'),
        ({"kind": "classify", "metric": "f1"}, "Name it in `positive`"),
        ({"template": "{question}{context}"}, "name each field once"),
        ({"template": "{question}", "dataset": "a/b"}, "`template` goes with text files"),
        ({"relabel": {True: "a"}}, "Put such labels in quotes"),
    ],
)
def test_a_wrong_benchmark_file_is_refused(tmp_path, settings, message):
    with pytest.raises(SublangError, match=message):
        load_benchmark(write_benchmark(tmp_path, **settings))


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A loopback server of the folder `served`."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.copytree(tiny.DEMO, tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield {"url": f"http://127.0.0.1:{server.server_port}", "folder": "own"}
        server.shutdown()


def test_downloads_are_checked_and_kept(tmp_path, served):
    blob = tiny.execute(["git", "hash-object", tiny.DEMO / "qa.train.jsonl"]).stdout.strip()
    sums = {"qa.train.jsonl": f"git:{blob}"}
    sums["qa.test.jsonl"] = hashlib.sha256((tiny.DEMO / "qa.test.jsonl").read_bytes()).hexdigest()
    wrong = write_benchmark(tmp_path, download=served | {"sha256": dict.fromkeys(sums, "0" * 64)})
    with pytest.raises(SublangError, match=r"qa.train.jsonl: its checksum is \w+, not the pinned 0+\. .*SUBLANG_DATA"):
        read_splits(load_benchmark(wrong))
    assert not list((tmp_path / "cache").rglob("*.jsonl"))

    benchmark = load_benchmark(write_benchmark(tmp_path, download=served | {"sha256": sums}))
    assert len((fetched := read_splits(benchmark)).test) == 15
    next((tmp_path / "cache").rglob("qa.test.jsonl")).write_text("damaged")
    assert read_splits(benchmark) == fetched
    shutil.rmtree(tmp_path / "served")
    assert read_splits(benchmark) == fetched
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(SublangError, match=r"could not be downloaded \(404"):
        read_splits(benchmark)


def test_aligned_folders_are_downloaded_whole(tmp_path, served):
    contents = {"train": "b.txt\na c.txt\n", "test": "d.txt\n"}
    contents |= {f"text/{name}.txt": f"{name} one\n{name} two\n" for name in ("a c", "b", "d")}
    contents |= {f"tags/{name}.txt": "\nx y\n" for name in ("a c", "b", "d")}
    sums = {}
    for name, content in contents.items():
        (tmp_path / "served" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "served" / name).write_text(content)
        sums.setdefault(name.partition("/")[0], hashlib.sha256()).update(content.encode())
    download = served | {"sha256": {name: each.hexdigest() for name, each in sums.items()}}
    files = {"train": "train", "test": "test", "aligned": {"text": "text", "labels": "tags"}}
    splits = read_splits(load_benchmark(write_benchmark(tmp_path, kind="classify", download=download, **files)))
    assert [(each.text, each.labels) for each in splits.test] == [("d one", ()), ("d two", ("x", "y"))]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("SUBLANG_DATA", raising=False)
    monkeypatch.setattr(retrying, "LONGEST_PAUSE_SECONDS", 0.01)
    with Hub() as hub:
        hub.patch(monkeypatch, tmp_path / "hf")
        yield hub


@pytest.mark.parametrize("fault", [503, "cut", "drop"])
def test_a_pinned_download_is_tried_again(tmp_path, hub, fault):
    sums = {f"qa.{split}.jsonl": "" for split in ("train", "test")}
    sums = {name: hashlib.sha256((tiny.DEMO / name).read_bytes()).hexdigest() for name in sums}
    url = f"{hub.url}/datasets/lab/own/resolve/{hub.add('lab/own', tiny.DEMO)}"
    hub.fail(fault, times=3)
    benchmark = load_benchmark(write_benchmark(tmp_path, download={"url": url, "folder": "own", "sha256": sums}))
    assert len(read_splits(benchmark).test) == 15
    assert [each.failed for each in hub.requests] == [True] * 3 + [False] * 2


def hub_benchmark(tmp_path, **settings):
    defaults = {"kind": "classify", "dataset": "lab/OwnSet", "train": "train", "test": "test"}
    return load_benchmark(write_benchmark(tmp_path, **defaults | settings))


def test_a_cached_hub_benchmark_does_not_wait_for_the_hub(tmp_path, hub, monkeypatch, capsys):
    commits = []
    for version, count in (("old", 15), ("new", 14)):
        (tmp_path / version).mkdir()
        shutil.copy(tiny.DEMO / "classify.train.jsonl", tmp_path / version / "train.jsonl")
        rows = (tiny.DEMO / "classify.test.jsonl").read_text().splitlines(keepends=True)
        (tmp_path / version / "test.jsonl").write_text("".join(rows[:count]))
        commits.append(hub.add("lab/OwnSet", tmp_path / version))
    pinned, newest = hub_benchmark(tmp_path, revision=commits[0]), hub_benchmark(tmp_path)
    hub.fail(503, times=2)
    expected = [read_splits(pinned), read_splits(newest)]
    assert [len(each.test) for each in expected] == [15, 14]

    hub.fail(503)
    hub.requests.clear()
    assert read_splits(pinned) == expected[0] and not hub.requests
    assert read_splits(newest) == expected[1] and len(hub.requests) == 2  # one for each split
    assert "the cached copy of lab/OwnSet is used" in capsys.readouterr().err
    monkeypatch.setattr(retrying, "PATIENCE_SECONDS", 0)
    with pytest.raises(SublangError, match="out of reach"):  # another commit is no stand-in
        read_splits(hub_benchmark(tmp_path, revision="0" * 40))


def test_only_a_script_is_called_a_script(tmp_path, hub):
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/OwnSet.py").write_text("raise SystemExit")
    hub.add("lab/OwnSet", tmp_path / "repo")
    with pytest.raises(SublangError, match="made by a script"):
        read_splits(hub_benchmark(tmp_path))
    with pytest.raises(SublangError, match="Check its name; if it is private"):
        read_splits(hub_benchmark(tmp_path, dataset="lab/descriptions"))
