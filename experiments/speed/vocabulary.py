"""What an extended vocabulary gains and costs, for real models on real text.

For each model: how much shorter held-out text gets; the held-out loss before any training, with new rows made from
their old pieces and with random ones; and the time to load and to encode with 20,000 further generated terms.
"""

import argparse
import random
import string
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from sublang.config.recipe_files import load_recipe
from sublang.domains.corpus import read_corpus
from sublang.domains.tokenizer.vocabulary import Vocabulary, encode_ids
from sublang.encoder.load import load_model
from sublang.jobs import run as run_job
from sublang.pretrain.data.feed import Feed
from sublang.pretrain.embeddings import adopt_vocabulary, token_tables
from sublang.pretrain.engine.world import join
from sublang.pretrain.objectives.mlm import MaskedLanguageModel
from sublang.stages.keys import Plan, make_plan


def prepare(options: argparse.Namespace, out: Path, *assignments: str) -> Plan:
    shared = ["tokenizer.mode=extend", "corpus.heldout=0.05", "pretrain.heldout_tokens=8192"]
    recipe = load_recipe(
        options.recipe,
        ["pretrain={objective: mlm, max_length: 128, heldout_tokens: 32768}", *shared, *assignments],
        [options.corpus],
    )
    run_job.run(recipe, out, until="tokenizer")
    return make_plan(recipe, out)


@torch.no_grad()
def first_losses(plan: Plan) -> list[float]:
    """With rows from old pieces, then with random rows."""
    old, new = Vocabulary.load(plan.base.folder), Vocabulary.load(plan.tokenizer.folder)
    model, world = load_model(plan.base, "mlm", old.size).model, join()
    is_new = adopt_vocabulary(model, old, new)
    objective = MaskedLanguageModel(model).to(world.device).eval()
    batches, losses = Feed(plan.tokens.folder, new, plan.recipe.corpus, plan.recipe.pretrain, 0, world).heldout(), []
    for _ in range(2):
        losses.append(float(sum(map(objective, batches))) / sum(batch.targets for batch in batches))
        torch.manual_seed(0)
        for table in token_tables(model):
            table[is_new] = torch.randn_like(table[is_new]) * model.config.initializer_range * (table.ndim > 1)
    return losses


def load_and_encode(folder: Path, texts: list[str]) -> np.ndarray:
    rounds = []
    for _ in range(3):
        began = time.perf_counter()
        backend = Vocabulary.load(folder).backend
        loaded = time.perf_counter()
        list(encode_ids(backend, texts))
        rounds.append((loaded - began, time.perf_counter() - loaded))
    return np.median(rounds, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file, folder or glob of real text")
    parser.add_argument("--recipe", default="medical-cpu")
    parser.add_argument("--models", nargs="+", default=["google-bert/bert-base-uncased", "FacebookAI/roberta-base"])
    options = parser.parse_args()
    letters = random.Random(0)
    terms = ["x" + "".join(letters.choices(string.ascii_lowercase, k=7)) for _ in range(20_000)]
    with tempfile.TemporaryDirectory() as scratch:
        for model in options.models:
            plan = prepare(options, Path(scratch, "run"), f"model={model}")
            print(model)
            for kind, each in plan.tokenizer.summary["fertility"].items():
                before, after = each["before"], each["after"]
                print(f"  {kind} text: {before:.3f} to {after:.3f} tokens a word, {after / before - 1:+.1%}")
            print("  first loss: {:.2f} from old pieces, {:.2f} from random rows".format(*first_losses(plan)))

            plan = prepare(
                options,
                Path(scratch, "run"),
                f"model={model}",
                "tokenizer.new_tokens=0",
                f"tokenizer.terms=[{','.join(terms)}]",
            )
            texts = [each.text for each in read_corpus(plan.corpus.folder)][:1000]
            ratios = load_and_encode(plan.tokenizer.folder, texts) / load_and_encode(plan.base.folder, texts)
            print(
                "  with 20,000 terms: loading takes {:.1f} times as long, encoding {:.1f} times".format(*ratios),
                flush=True,
            )


if __name__ == "__main__":
    main()
