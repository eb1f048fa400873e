import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import yaml

from sublang.errors import SublangError
from sublang.eval.benchmark import load_benchmark, read_splits, sample
from tests import tiny


def write_benchmark(folder, **settings):
    path = folder / "own.yaml"
    path.write_text(
        yaml.safe_dump({"name": "own", "kind": "qa", "train": "qa.train.jsonl", "test": "qa.test.jsonl", **settings})
    )
    return str(path)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("scierc_ner", (1861, 275, 551)),
        ("scicite", (7320, 916, 1861)),
        ("acl_arc", (1688, 114, 139)),
        ("scierc_relations", (3219, 455, 974)),
        ("bc5cdr", (4560, 4581, 4797)),
        ("ncbi_disease", (5424, 923, 940)),
        ("chemprot", (4169, 2427, 3469)),
    ],
)
def test_shipped_benchmarks_have_their_published_sizes(data, name, counts):
    assert tuple(map(len, vars(read_splits(load_benchmark(name))).values())) == counts


def test_policyqa_is_split_by_policy(data):
    splits = read_splits(load_benchmark("policyqa_dev"))
    assert (len(splits.train) + len(splits.dev), len(splits.test)) == (3809, 4152)
    assert [len({each.group for each in split}) for split in (splits.train, splits.dev)] == [18, 2]
    assert all(each.context.startswith(answer.text, answer.start) for each in splits.test for answer in each.answers)


def test_without_a_dev_file_whole_documents_are_set_aside(tmp_path):
    files = {split: str(tiny.DEMO / f"qa.{split}.jsonl") for split in ("train", "test")}
    splits = read_splits(load_benchmark(write_benchmark(tmp_path, **files)))
    assert (len(splits.train), len(splits.dev)) == (30, 3)
    assert not {each.context for each in splits.train} & {each.context for each in splits.dev}
    assert set(sample(splits.train, 5)) < set(sample(splits.train, 9))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"own.yaml:\d: train: .* is not a file"),
        ({"metric": "exact"}, 'Did you mean "exact_match"'),
        ({"kind": "nre"}, '"ner"'),
    ],
)
def test_a_wrong_benchmark_file_is_refused(tmp_path, settings, message):
    with pytest.raises(SublangError, match=message):
        load_benchmark(write_benchmark(tmp_path, **settings))


def test_downloads_are_checked_and_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sums = {
        name: hashlib.sha256((tiny.DEMO / name).read_bytes()).hexdigest()
        for name in ("qa.train.jsonl", "qa.test.jsonl")
    }
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tiny.DEMO)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        download = {"url": f"http://127.0.0.1:{server.server_port}", "folder": "own", "sha256": sums}
        wrong = download | {"sha256": dict.fromkeys(sums, "0" * 64)}
        with pytest.raises(SublangError, match=r"SHA256 hash .* SUBLANG_DATA"):
            read_splits(load_benchmark(write_benchmark(tmp_path, download=wrong)))
        benchmark = load_benchmark(write_benchmark(tmp_path, download=download))
        fetched = read_splits(benchmark)
        server.shutdown()
    assert len(fetched.test) == 15
    assert read_splits(benchmark) == fetched
