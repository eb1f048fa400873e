"""sublang against transformers' Trainer on one GPU, on random models and generated text. Nothing is downloaded.

Each side has the GPU to itself, and its result is printed when it ends. The sides that the targets need come first.
Those that do not fit in the time are named at the end, and --cases gives one case the whole time.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from processes import Processes
from turns import hardware, spread

from sublang.config.recipe import Evaluation, Recipe
from sublang.jobs import run as run_job

PRELOADED = [
    *(
        "sublang.pretrain.job",
        "sublang.jobs.evaluate",
        "sublang.finetune.training.loop",
        "mlflow.store.tracking.sqlalchemy_store",
    ),
    *("deepspeed", "transformers.trainer", "transformers.models.bert.modeling_bert", "matplotlib.figure"),
]
SMALL_MODEL = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 2}


# In order of need: the first three are timed for every case before the others are.
SIDES = ("sublang", "Trainer", "pipeline", "Trainer, compiled", "sublang, plain")
MLM_SIDES = ("sublang", "Trainer", "Trainer, compiled", "sublang, plain")


@dataclass(frozen=True)
class Case:
    title: str
    family: str
    target: str
    sides: tuple[str, ...] = MLM_SIDES
    unit: str = "tokens/s"
    length: int = 0  # in pretraining
    mask_rate: float = 0.15


CASES = {
    "modernbert": Case(
        "MLM, ModernBERT-base, length 1,024", "modernbert", "400,000 tokens/s and 1.5x", length=1024, mask_rate=0.3
    ),
    "bert": Case("MLM, BERT-base, length 512", "bert", "2x", length=512),
    "seeds": Case(
        "five seeds of BERT-base, ncbi_disease's size",
        "bert",
        "3x",
        ("sublang", "Trainer", "sublang, plain"),
        "fine-tunes/h",
    ),
    "predict": Case("entities from raw abstracts, BERT-base", "bert", "2x", ("sublang", "pipeline")),
}


def sides_of(
    name: str, folder: Path, options: argparse.Namespace, processes: Processes
) -> dict[str, Callable[[], Any]]:
    """Write the case's model and data. A plain sublang compiles nothing, and runs one fine-tune at a time."""
    import generated
    import gpu_sides

    case, small, model = CASES[name], options.small, str(folder / "model")
    words = generated.write_model(Path(model), case.family, **(SMALL_MODEL | {"vocab_size": 512} if small else {}))
    if not case.length:
        sizes = dict.fromkeys(generated.NCBI_DISEASE, 20) if small else generated.NCBI_DISEASE
        task = model, generated.write_benchmark(folder, words, sizes)
        finetune = {"seeds": 2 if small else 5, "epochs": 1 if small else 3, "patience": None, "precision": "bf16"}
        if name == "predict":
            settings = Evaluation(finetune=finetune | {"seeds": 1, "epochs": 1})
            processes.run(partial(gpu_sides.write_tagger, *task, settings, folder / "tagger"), options.seconds)
            texts = generated.abstracts(words, (options.rounds + 2) * (4 if small else 500))
            work = folder / "tagger/model", texts, options.rounds
            return {
                "sublang": partial(gpu_sides.sublang_predict, *work),
                "pipeline": partial(gpu_sides.pipeline_predict, *work),
            }
        ours, plain = (Evaluation(finetune=finetune | {"per_device": each}) for each in (options.per_device, 1))
        return {
            "sublang": partial(gpu_sides.sublang_seeds, *task, ours),
            "Trainer": partial(gpu_sides.trainer_seeds, *task, ours),
            "sublang, plain": partial(gpu_sides.sublang_seeds, *task, plain),
        }

    length, batch_tokens, pass_tokens = (32, 256, 128) if small else (case.length, 262_144, options.trainer_tokens)
    generated.write_corpus(folder / "text.jsonl", words, 8 * batch_tokens, length)
    pretrain = {
        **{"steps": 10_000, "batch_tokens": batch_tokens, "micro_batch_tokens": options.micro_batch_tokens},
        **{"max_length": length, "mask_rate": case.mask_rate, "precision": "bf16", "log_every": 2},
        **{"heldout_tokens": length, "heldout_every": 10**9, "checkpoint_every": 10**9, "diagnostic_tokens": 0},
    }
    corpus = {"sources": [{"path": str(folder / "text.jsonl")}], "dedup": {"near": None}, "workers": 1}
    ours, plain = (
        Recipe.model_validate(
            {"name": name, "model": model, "corpus": corpus, "pretrain": pretrain | {"compile": each}}
        )
        for each in ("auto", False)
    )
    run_job.run(ours, out := folder / "run", until="tokenizer", uri=f"sqlite:///{folder.parent}/mlflow.db")
    return {
        "sublang": partial(gpu_sides.sublang_mlm, ours, out, options.rounds, True),
        "Trainer": partial(gpu_sides.trainer_mlm, ours, out, options.rounds, pass_tokens, False),
        "Trainer, compiled": partial(gpu_sides.trainer_mlm, ours, out, options.rounds, pass_tokens, True),
        "sublang, plain": partial(gpu_sides.sublang_mlm, plain, out, options.rounds, False),
    }


def summarise(name: str, rates: dict[str, float]) -> str:
    case, peers = CASES[name], {side: rate for side, rate in rates.items() if not side.startswith("sublang")}
    if "sublang" not in rates or not peers:
        return f"{case.title}: not measured"
    best = max(peers, key=peers.__getitem__)
    ours = f"{rates['sublang']:,.0f} tokens/s and " if case.unit == "tokens/s" else ""
    return f"{case.title}: {ours}{rates['sublang'] / peers[best]:.2f}x {best} (target: {case.target})"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--small", action="store_true", help="rehearse on the CPU, with tiny models")
    parser.add_argument("--seconds", type=float, default=510, help="the time limit")
    parser.add_argument("--rounds", type=int, default=3, help="of two steps each")
    parser.add_argument("--micro-batch-tokens", type=int, help="in a pass of sublang's; by default its own choice")
    parser.add_argument("--trainer-tokens", type=int, default=32_768, help="in a pass of Trainer's")
    parser.add_argument("--per-device", type=int, help="fine-tunes at a time; by default sublang's own choice")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    deadline, context = time.monotonic() + options.seconds, multiprocessing.get_context("spawn")
    os.environ.update(TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_PROGRESS_BARS="1")  # they would bury the results
    os.environ["USE_HUB_KERNELS"] = "NO"  # on a GPU, transformers' own models would fetch some
    if options.small:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        context = multiprocessing.get_context("forkserver")  # quicker, but CUDA does not survive a fork
        context.set_forkserver_preload(PRELOADED)
    import torch

    if not (options.small or torch.cuda.is_available()):
        sys.exit("torch finds no GPU. To rehearse on the CPU, run `make speed-gpu SMALL=1`.")
    print(f"{hardware()}; torch {torch.__version__}" + ("; a rehearsal, whose figures mean nothing" * options.small))
    rates: dict[str, dict[str, float]] = {name: {} for name in options.cases}
    sides, left, failed = {}, [], []
    wanted = [(name, side) for name in options.cases for side in CASES[name].sides if side in options.sides]
    wanted.sort(key=lambda pair: max(SIDES.index(pair[1]), 2))
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{scratch}/mlflow.db"
        # One more than the sides, to fine-tune the model that predicts.
        processes = stack.enter_context(closing(Processes(context, len(wanted) + 1, "gpu_sides")))
        for name, side in wanted:
            try:
                if time.monotonic() > deadline - 20:
                    raise TimeoutError
                sides[name] = sides.get(name) or sides_of(name, Path(scratch, name), options, processes)
                found, remark = processes.run(sides[name][side], deadline - time.monotonic())
            except (TimeoutError, EOFError) as error:
                (left if isinstance(error, TimeoutError) else failed).append(f"{name} ({side})")
                continue
            rates[name][side] = statistics.median(found)
            print(f"{name}, {side}: {spread(found)} {CASES[name].unit}; {remark}", flush=True)
    print("", *(summarise(name, own) for name, own in rates.items()), sep="\n")
    if left:
        print(f"No time was left for {', '.join(left)}. Run those with --cases.")
    if failed:
        sys.exit(f"These failed; see above: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
