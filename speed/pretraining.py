"""Real tokens a second of MLM pretraining: sublang against transformers' Trainer.

The two take turns, each in a fresh process, on the same text, model, batch, mask rate, precision and dropout. Trainer
gets its best case: documents joined into full rows, so that it pads nothing, and fused AdamW. Both are timed over their
whole loop (data, optimizer, logging), after one step to warm up.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sublang import pipeline
from sublang.artifacts import read_log
from sublang.domains.recipe import Recipe
from sublang.domains.store import open_split
from sublang.domains.vocabulary import Vocabulary, load_tokenizer
from sublang.models import find_model


def make_recipe(options: argparse.Namespace) -> Recipe:
    pretrain = {
        "steps": options.steps + 1,
        "batch_tokens": options.batch_tokens,
        "micro_batch_tokens": options.batch_tokens,
        "max_length": options.length,
        "head_steps": 0,
        "heldout_tokens": 256,
        "heldout_every": options.steps + 1,
        "log_every": 1,
    }
    corpus = {"sources": [{"path": str(Path(options.corpus).absolute()), "max_documents": 2000}]}
    return Recipe.model_validate({"name": "speed", "model": options.model, "corpus": corpus, "pretrain": pretrain})


def time_sublang(recipe: Recipe, out: Path) -> float:
    pipeline.run(recipe, out, until="pretrain")
    _, warm, *_, last = read_log(out / "pretrain" / "metrics.jsonl")
    return (last["tokens"] - warm["tokens"]) / (last["seconds"] - warm["seconds"])


def time_trainer(recipe: Recipe, out: Path) -> float:
    import torch
    import transformers

    from sublang.encoder.device import pick_precision

    pipeline.run(recipe, out, until="tokenizer")
    settings, frame = recipe.pretrain, Vocabulary.load(out / "tokenizer").single
    tokens, room = open_split(out / "tokens", "train").tokens, settings.max_length - frame.size
    rows = [{"input_ids": frame.ids(tokens[at : at + room]).tolist()} for at in range(0, len(tokens) - room, room)]
    batch_size, ends = settings.batch_tokens // settings.max_length, []
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    class Clock(transformers.TrainerCallback):
        def on_log(self, *_: object, logs: dict[str, float], **__: object) -> None:
            if "loss" in logs:
                ends.append(time.perf_counter())

    transformers.Trainer(
        transformers.AutoModelForMaskedLM.from_pretrained(find_model(recipe.model).folder, dtype=torch.float32),
        transformers.TrainingArguments(
            str(out / "trainer"),
            max_steps=settings.steps,
            per_device_train_batch_size=batch_size,
            learning_rate=settings.learning_rate,
            weight_decay=settings.weight_decay,
            optim="adamw_torch_fused",
            bf16=pick_precision("auto", device, "precision") == "bf16",
            use_cpu=device.type == "cpu",
            logging_steps=1,
            save_strategy="no",
            report_to=[],
        ),
        transformers.DataCollatorForLanguageModeling(
            load_tokenizer(out / "tokenizer"), mlm_probability=settings.mask_rate
        ),
        rows,
        callbacks=[Clock()],
    ).train()
    return (len(ends) - 1) * batch_size * settings.max_length / (ends[-1] - ends[0])


SIDES = {"sublang": time_sublang, "Trainer": time_trainer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file, folder or glob of real text")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--batch-tokens", type=int, default=2048)
    parser.add_argument("--steps", type=int, default=4, help="timed steps in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps(SIDES[options.side](make_recipe(options), Path(scratch, "run"))))
        return

    rates: dict[str, list[float]] = {side: [] for side in SIDES}
    for _ in range(options.rounds):
        for side, found in rates.items():
            done = subprocess.run([sys.executable, *sys.argv, "--side", side], capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
            found.append(json.loads(done.stdout.splitlines()[-1]))
    for side, found in rates.items():
        print(f"{side}: {statistics.median(found):,.0f} tokens/s ({min(found):,.0f} to {max(found):,.0f})")
    print(f"ratio of medians: {statistics.median(rates['sublang']) / statistics.median(rates['Trainer']):.2f}")


if __name__ == "__main__":
    main()
