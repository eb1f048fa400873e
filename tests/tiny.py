"""Small random models, with tokenizers trained on the demo corpus, and recipes around them."""

import json
import os
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tokenizers
import torch
import transformers
import yaml

from sublang.config.recipe import Corpus
from sublang.config.recipe_files import SHIPPED
from sublang.domains.corpus import Inputs, build_corpus, read_corpus
from sublang.storage.artifacts import read_log

ROOT = Path(__file__).parents[1]
DEMO = SHIPPED / "demo"
TEXTS = [json.loads(line)["text"] for line in (DEMO / "corpus.jsonl").read_text().splitlines()]
FAST_FAMILIES = ("bert", "roberta", "distilbert", "electra", "modernbert")
BIN = Path(sys.executable).parent


def wordpiece():
    """Whole words for the common ones and letters for the rest; built by hand, as the trainer is not repeatable."""
    words = [word for text in TEXTS for word in text.lower().replace(",", " ").replace(".", " ").split()]
    common = sorted({word for word in words if words.count(word) > 1 and len(word) > 1})
    letters = list("abcdefghijklmnopqrstuvwxyz0123456789")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *".,?;[]", *letters, *(f"##{c}" for c in letters), *common]
    return transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


def byte_bpe():
    trained = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trained.train_from_iterator(TEXTS, vocab_size=600, special_tokens=specials, show_progress=False)
    model = json.loads(trained.to_str())["model"]
    return transformers.RobertaTokenizer(vocab=model["vocab"], merges=[tuple(pair) for pair in model["merges"]])


def bare_bpe():
    """GPT-2's kind, which puts no special tokens around a text and has no mask."""
    model = json.loads(byte_bpe().backend_tokenizer.to_str())["model"]
    ends = dict.fromkeys(("bos_token", "eos_token", "unk_token"), "</s>")
    return transformers.GPT2Tokenizer(vocab=model["vocab"], merges=[tuple(pair) for pair in model["merges"]], **ends)


def unigram():
    """Letters, and the common words whole."""
    words = sorted(token for token in wordpiece().get_vocab() if token.isalpha() and len(token) > 1)
    letters = "▁.,?;abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789öµ"
    vocab = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")] + [(letter, -6.0) for letter in letters]
    return transformers.XLMRobertaTokenizer(vocab=[*vocab, *((f"▁{word}", -7.0) for word in words), ("<mask>", 0.0)])


def with_sentinels():
    """T5's kind, which ends a text with </s> and has no mask."""
    pieces = json.loads(unigram().backend_tokenizer.to_str())["model"]["vocab"][4:-1]
    sentinels = [(f"<extra_id_{number}>", 0.0) for number in reversed(range(20))]
    vocab = [*((token, 0.0) for token in ("<pad>", "</s>", "<unk>")), *map(tuple, pieces), *sentinels]
    return transformers.T5Tokenizer(vocab=vocab, extra_ids=20)


def make_config(family, tokenizer, **overrides):
    shared = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id, "max_position_embeddings": 130}
    if family == "distilbert":
        own = {"dim": 32, "hidden_dim": 48, "n_layers": 2, "n_heads": 4}
    elif family == "xlnet":
        own = {"d_model": 32, "d_inner": 48, "n_layer": 2, "n_head": 4}
        del shared["max_position_embeddings"]
    elif family == "t5":
        own = {"d_model": 32, "d_ff": 48, "d_kv": 8, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0}
        del shared["max_position_embeddings"]
    elif family == "bart":
        sizes = {"layers": 2, "attention_heads": 4, "ffn_dim": 48}
        own = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()}
        own |= {"d_model": 32, "init_std": 0.15}
    elif family == "gpt2":  # as published, it has no pad token
        own = {"n_embd": 32, "n_layer": 2, "n_head": 4, "pad_token_id": None, "bos_token_id": 2, "eos_token_id": 2}
    else:
        own = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    if family in ("electra", "albert"):
        own["embedding_size"] = 16
    if family == "modernbert":
        first, last = tokenizer.cls_token_id, tokenizer.sep_token_id
        own |= {"num_hidden_layers": 4, "global_attn_every_n_layers": 2, "local_attention": 8}
        own |= {"cls_token_id": first, "bos_token_id": first, "sep_token_id": last, "eos_token_id": last}
    # Wide initial weights make attention uneven, so that a wrong mask or position shows in the output.
    return transformers.AutoConfig.for_model(family, **{**shared, **own, "initializer_range": 0.15, **overrides})


def save_model(folder, family="bert", kind="AutoModelForMaskedLM", extra_tokens=(), **overrides):
    kind = "AutoModelForCausalLM" if family in ("xlnet", "gpt2") else kind
    kind = "AutoModelForSeq2SeqLM" if family in ("t5", "bart") else kind
    tokenizers_of = {"gpt2": bare_bpe, "xlm-roberta": unigram, "t5": with_sentinels}
    tokenizer = (dict.fromkeys(("roberta", "modernbert", "bart"), byte_bpe) | tokenizers_of).get(family, wordpiece)()
    torch.manual_seed(0)
    getattr(transformers, kind).from_config(make_config(family, tokenizer, **overrides)).save_pretrained(folder)
    tokenizer.add_tokens(list(extra_tokens))
    tokenizer.save_pretrained(folder)
    return folder


def write_recipe(folder, model, pretrain=None, **others):
    training = {"steps": 4, "batch_tokens": 256, "max_length": 32, "learning_rate": 1e-3, "precision": "fp32"}
    recipe = {
        "model": str(model),
        "corpus": {"sources": [{"path": str(DEMO / "corpus.jsonl")}], "heldout": 0.1},
        "pretrain": {**training, "log_every": 1, "diagnostic_tokens": 256, **(pretrain or {})},
        "finetune": {"seeds": 2, "epochs": 1, "precision": "fp32", "simple_models": False},
        **others,
    }
    path = folder / "tiny.yaml"
    path.write_text(yaml.safe_dump(recipe, sort_keys=False))
    return path


def shard_everything(folder):
    """A DeepSpeed file, without which ZeRO-3 would keep a tiny model whole and hide a rank that skips a module."""
    sizes = ("param_persistence_threshold", "max_live_parameters", "max_reuse_distance", "prefetch_bucket_size")
    (folder / "sharded.json").write_text(json.dumps({"zero_optimization": {f"stage3_{name}": 0 for name in sizes}}))
    return str(folder / "sharded.json")


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def build(folder, texts=None, inputs=None, **settings):
    """Build a corpus in `folder`/corpus, from `texts` unless the settings have sources. Ids are places in `texts`."""
    out, work = folder / "corpus", folder / "work"
    for each in (out, work):
        each.mkdir(parents=True, exist_ok=True)
    if texts is not None:
        source = write_jsonl(folder / "texts.jsonl", [{"id": at, "text": text} for at, text in enumerate(texts)])
        settings["sources"] = [{"path": str(source)}]
    stats = build_corpus(Corpus.model_validate({"workers": 1, **settings}), inputs or Inputs(), out, work)
    assert stats["read"] == stats["kept"] + sum(stats["dropped"].values())
    dropped = read_log(out / "dropped.jsonl")
    assert Counter(line["reason"] for line in dropped) == stats["dropped"]
    return SimpleNamespace(folder=out, stats=stats, kept=list(read_corpus(out)), dropped=dropped)


def made_up_texts(count, words=120, seed=0, vocabulary=3000):
    random = np.random.default_rng(seed)
    return [" ".join(f"w{n}" for n in random.integers(vocabulary, size=words)) for _ in range(count)]


def log_of(out):
    return read_log(out / "pretrain" / "metrics.jsonl")


def curve(out, name):
    return [row[name] for row in log_of(out) if name in row]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def launcher_command(ranks, *arguments):
    port = free_port()
    flags = ["--master_addr", "127.0.0.1", "--master_port", port, "--num_gpus", ranks, "--hostfile", os.devnull]
    return [str(part) for part in (BIN / "deepspeed", *flags, "--module", *arguments)]


def execute(command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-6000:]
    return done
