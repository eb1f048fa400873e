"""Real source files and corpora. Counts are checked by routes that share no code with the readers."""

import gzip
import html
import json
import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

from sublang.config.recipe import Source
from sublang.config.recipe_files import load_recipe
from sublang.domains.curation.markdown import convert_markdown
from sublang.domains.document import DELETION
from sublang.domains.sources import read_source
from sublang.domains.tokenizer.building import build_tokenizer
from sublang.stages.keys import make_plan
from sublang.stages.prepare import make_corpus
from sublang.storage.models import find_model
from tests import tiny

pytestmark = pytest.mark.exhaustive


def squeezed(text):
    """Letters and digits alone, so that separators and script marks do not count."""
    return re.sub(r"[\W_]", "", text)


def pubmed(raw, path):
    citations = re.findall(r"<MedlineCitation[ >].*?</MedlineCitation>", raw, re.S)
    own = [re.sub("<OtherAbstract.*?</OtherAbstract>", "", each, flags=re.S) for each in citations]
    parts = [
        part
        for each in own
        for _, part in re.findall(r"<(ArticleTitle|AbstractText)\b[^>]*(?<!/)>(.*?)</\1>", each, re.S)
    ]
    return len(citations), [html.unescape(re.sub("<[^>]+>", "", part)) for part in parts]


def jats(raw, path):
    return 1, ["".join(each.itertext()) for each in ElementTree.fromstring(raw).find("body").iter("p")]


def s2orc(raw, path):
    record = json.loads(raw)
    return 1, [each["text"] for each in record.get("pdf_parse", record)["body_text"]]


def pubtator(raw, path):
    return raw.count("|t|"), re.findall(r"\|[ta]\|(.*)", raw)


# For each folder: the number of documents in a file, and passages that they must hold.
EXPECTED = {
    "pubmed_xml": pubmed,
    "jats": jats,
    "s2orc": s2orc,
    "pubtator": pubtator,
    "arxiv": lambda raw, path: (len(raw.splitlines()), [json.loads(line)["abstract"] for line in raw.splitlines()]),
    "caselaw_access_project": lambda raw, path: (
        1,
        [each["text"] for each in json.loads(raw)["casebody"]["data"]["opinions"]],
    ),
    "courtlistener": lambda raw, path: (1, [json.loads(raw)["plain_text"]]),
    "eurlex": lambda raw, path: (1, [html.unescape(re.sub("<[^>]+>", "", raw.partition("<body>")[2]))]),
    "bioc": lambda raw, path: (
        raw.count("<document>"),
        [each.text for each in ElementTree.parse(path).iterfind(".//passage/text")],
    ),
    "brat": lambda raw, path: (1, [path.with_suffix(".txt").read_text()]),
    "bioasq": lambda raw, path: (
        raw.count('"body"'),
        [s["text"] for q in json.loads(raw)["questions"] for s in q["snippets"]],
    ),
}


def test_every_sample_folder_is_covered(data):
    assert {path.name for path in (data / "formats").iterdir()} == set(EXPECTED)


@pytest.mark.parametrize("folder", EXPECTED)
def test_every_file_gives_its_documents_and_all_their_text(data, folder):
    for path in (data / "formats" / folder).iterdir():
        raw = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
        found = list(read_source(Source(path=str(path)), Counter()))
        documents = [each for each in found if each.drop_reason != DELETION]
        count, passages = EXPECTED[folder](raw, path)
        assert len(documents) == len({each.id for each in documents}) == count, path
        assert len(found) - count == raw.partition("<DeleteCitation>")[2].count("<PMID"), path
        whole = squeezed(" ".join(each.text for each in documents))
        assert passages and not [passage[:80] for passage in passages if squeezed(passage) not in whole], path


def build_domain(data, folder, domain, model, *assignments):
    recipe = load_recipe(
        f"{domain}-cpu",
        [f"model={model}", "pretrain.objective=mlm", *assignments],
        [str(data / "corpora" / domain / "*.jsonl.gz")],
    )
    for name in ("corpus", "work"):
        (folder / name).mkdir()
    return make_corpus(make_plan(recipe, folder / "run"), folder / "corpus", folder / "work")


def texts_in(paths):
    return [
        json.loads(line)["text"] for path in sorted(paths) for line in gzip.decompress(path.read_bytes()).splitlines()
    ]


def test_no_real_document_is_taken_for_pandocs_markdown(data):
    texts = [*texts_in((data / "corpora").glob("*/*.jsonl.gz")), (data / "corpora/general/valid.txt").read_text()]
    texts += [each.text for each in read_source(Source(path=str(data / "formats/jats")), Counter())]
    assert len(texts) > 18_000
    assert [text[:80] for text in texts if convert_markdown(text) != text] == []


@pytest.fixture(scope="module")
def medical(data, bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("medical")
    return folder / "corpus", build_domain(data, folder, "medical", bert, "corpus.heldout=0.05")


@pytest.mark.parametrize("domain", ["scientific", "legal"])
def test_a_domains_corpus_builds_and_keeps_most_of_its_documents(data, bert, tmp_path, domain):
    stats = build_domain(data, tmp_path, domain, bert)
    assert stats["read"] == {"scientific": 10_055, "legal": 1027}[domain]
    assert stats["kept"] > 0.9 * stats["read"]


def test_chemprot_no_longer_leaks_into_the_medical_corpus(data, medical):
    def runs(text):
        words = re.findall("[a-z0-9]+", text.lower())
        return {hash(tuple(words[at : at + 13])) for at in range(len(words) - 12)}

    def leaks(paths):
        corpus = set().union(*map(runs, texts_in(paths)))
        return sum(2 * len(row & corpus) >= len(row) for row in rows if row)

    folder, stats = medical
    rows = [runs(json.loads(line)["text"]) for line in (data / "benchmarks/chemprot/test.txt").read_text().splitlines()]
    assert leaks((data / "corpora/medical").iterdir()) == 345
    assert leaks((folder / "documents").iterdir()) == 0
    assert stats["kept"] > 0.95 * stats["read"] == 0.95 * 6926


def test_planted_near_copies_go(data, tmp_path):
    """Each has 2% of its words replaced, another first line and other spacing."""
    texts, random = texts_in([data / "corpora/medical/pmc_trial_abstracts.jsonl.gz"])[:1500], np.random.default_rng(0)
    planted = []
    for index in random.choice(len(texts), 100, replace=False):
        words = texts[index].split()
        for at in random.choice(len(words), round(len(words) * 0.02), replace=False):
            words[at] = "changed"
        planted.append("Reprinted here.\n" + " ".join(words))
    dropped = {int(line["id"]) for line in tiny.build(tmp_path, texts + planted).dropped}
    assert len(dropped & set(range(1500, 1600))) >= 98
    assert len(dropped & set(range(1500))) <= 3


@pytest.mark.parametrize(
    ("model", "gain"), [("distilbert/distilbert-base-uncased", 0.10), ("FacebookAI/roberta-base", 0.07)]
)
def test_5000_new_tokens_shorten_heldout_medical_text(medical, tmp_path, model, gain):
    """DistilBERT has BERT's vocabulary. Downloads both models."""
    settings = load_recipe("medical-cpu", ["tokenizer.mode=extend"]).tokenizer
    summary = build_tokenizer(settings, find_model(model), medical[0], 1, tmp_path)
    domain, general = summary["fertility"]["domain"], summary["fertility"]["general"]
    assert summary["new_tokens"] == 5000
    assert domain["after"] <= (1 - gain) * domain["before"]
    assert general["after"] <= 1.005 * general["before"]
