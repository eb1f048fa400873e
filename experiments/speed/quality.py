"""Time to quality: how soon sublang reaches the held-out loss that transformers' Trainer ends on.

Trainer runs at 15% masks and each of a few learning rates, and its best loss is the target. sublang's settings are then
searched one at a time, each trial getting a third of Trainer's time. The winner runs again with ever less time, its
schedule shortened to fit, until it misses the target. All runs start from one model and are scored on the same fixed
masks. A model without an MLM head first gets one, outside either clock. Finished runs are kept in --out and reused.
"""

import argparse
import multiprocessing
import shutil
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from turns import hardware

from sublang.config.recipe import Recipe
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.jobs import run as run_job
from sublang.storage.artifacts import Stage, digest, read_log
from sublang.storage.models import find_model

TRAINER = {"batch_tokens": 2048, "mask_rate": 0.15, "warmup": 0.06, "decay": "linear"}
SEARCH = {
    "mask_rate": (0.15, 0.25, 0.4),
    "batch_tokens": (512, 1024, 2048),
    "learning_rate": (),  # half and twice Trainer's best
    "warmup": (0.06, 0.2),
    "decay": ("linear", "cosine"),
}
SHARES = (3, 4, 5, 6, 8, 10)  # of Trainer's time, as divisors


def changed(recipe: Recipe, **settings: Any) -> Recipe:
    return recipe.model_copy(update={"pretrain": recipe.pretrain.model_copy(update=settings)})


def start(options: argparse.Namespace, out: Path) -> Recipe:
    """The corpus, and the model that every run starts from."""
    pretrain = {
        "steps": 1,
        "learning_rate": 1e-12,
        "head_steps": 100,
        "zero_stage": 1,
        "diagnostic_tokens": 0,
        **TRAINER,
    }
    corpus = {"sources": [{"path": str(Path(options.corpus).absolute())}], "heldout": 0.02}
    recipe = Recipe.model_validate({"name": "start", "model": options.model, "corpus": corpus, "pretrain": pretrain})
    run_job.run(recipe, out, until="pretrain")
    quiet = dict.fromkeys(("heldout_every", "checkpoint_every"), 10**9)
    return changed(recipe.model_copy(update={"model": str(out / "model")}), **quiet)


def feed_of(recipe: Recipe, out: Path) -> Any:
    from sublang.pretrain.data.feed import Feed
    from sublang.pretrain.engine.world import join

    return Feed(out / "tokens", Vocabulary.load(out / "tokenizer"), recipe.corpus, recipe.pretrain, recipe.seed, join())


def run_trainer(recipe: Recipe, out: Path) -> dict[str, float]:
    import peer
    import torch

    from sublang.pretrain.objectives.mlm import MaskedLanguageModel

    model, marks = peer.masked_model(recipe.model), []
    trainer = peer.masked_trainer(model, recipe, out, peer.full_rows(recipe, out))
    trainer.train_in_turns(lambda _: marks.append(time.perf_counter()), 0, recipe.pretrain.steps)
    heldout, objective = feed_of(recipe, out).heldout(), MaskedLanguageModel(model).eval()
    with torch.no_grad():
        loss = sum(float(objective(micro)) for micro in heldout) / sum(micro.targets for micro in heldout)
    return {"loss": loss, "seconds": marks[-1] - marks[0]}


def run_sublang(recipe: Recipe, out: Path) -> dict[str, float]:
    from sublang.pretrain.engine.world import join
    from sublang.pretrain.job import Job, pretrain

    shutil.rmtree(folder := out.with_name("trial"), ignore_errors=True)
    folder.mkdir()
    job = Job(
        find_model(recipe.model), out / "tokenizer", out / "tokens", folder, recipe.corpus, recipe.pretrain, recipe.seed
    )
    pretrain(job, join(), lambda rows: None)
    first, *_, last = read_log(folder / "metrics.jsonl")
    return {"loss": last["heldout_loss"], "seconds": last["seconds"], "first_loss": first["heldout_loss"]}


def time_steps(recipe: Recipe, out: Path) -> dict[str, float]:
    """The seconds of a step at each mask rate and batch size, timed in alternation."""
    from sublang.encoder.load import load_model
    from sublang.pretrain.engine.world import join
    from sublang.pretrain.engine.zero import Engine
    from sublang.pretrain.objectives.mlm import MaskedLanguageModel

    engine = Engine(
        MaskedLanguageModel(load_model(find_model(recipe.model), "mlm", 0).model), recipe.pretrain, 1, join()
    )
    feeds = {
        f"{rate} {tokens}": feed_of(changed(recipe, mask_rate=rate, batch_tokens=tokens), out)
        for rate in SEARCH["mask_rate"]
        for tokens in SEARCH["batch_tokens"]
    }
    seconds: dict[str, list[float]] = {name: [] for name in feeds}
    for step in range(1, 7):
        for name, feed in feeds.items():
            began = time.perf_counter()
            float(engine.step(feed.step(step).micro_batches, 0.0).loss)
            seconds[name].append(time.perf_counter() - began)
    return {name: statistics.mean(each[1:]) for name, each in seconds.items()}


def apart(work: Callable[..., Any], *arguments: Any) -> Any:
    """In a fresh process, so that nobody inherits another's allocator settings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def kept(
    out: Path, base: Recipe, work: Callable[[Recipe, Path], dict[str, float]], **settings: Any
) -> dict[str, float]:
    recipe = changed(base, **settings)
    key = {"work": work.__name__, "recipe": recipe.model_dump()}
    if not (stage := Stage(work.__name__, out.with_name("runs") / digest(key), key)).finished:
        with stage.building() as (_, summary):
            summary.update(apart(work, recipe, out))
        if "loss" in summary:
            print(
                f"{work.__name__} {settings}: loss {summary['loss']:.3f} after {summary['seconds']:.0f} s", flush=True
            )
    return stage.summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file, folder or glob of real text")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--steps", type=int, default=60, help="Trainer's")
    parser.add_argument("--rates", type=float, nargs="+", default=[3e-4, 6e-4, 1.2e-3], help="Trainer's learning rates")
    parser.add_argument("--out", type=Path, default=Path("runs/quality"))
    options = parser.parse_args()
    print(hardware())
    out = options.out.absolute() / "start"
    run = partial(kept, out, apart(start, options, out))

    peers = {rate: run(run_trainer, steps=options.steps, learning_rate=rate) for rate in options.rates}
    rate = min(peers, key=lambda each: peers[each]["loss"])
    target, allowed = peers[rate]["loss"], statistics.median(each["seconds"] for each in peers.values())
    step_seconds = run(time_steps)

    def trial(settings: dict[str, Any], share: int = SHARES[0]) -> dict[str, float]:
        steps = int(allowed / share / step_seconds[f"{settings['mask_rate']} {settings['batch_tokens']}"])
        return run(run_sublang, steps=steps, **settings)

    best = TRAINER | {"learning_rate": rate}
    for name, values in (SEARCH | {"learning_rate": (rate / 2, rate, rate * 2)}).items():
        best = min((best | {name: value} for value in values), key=lambda each: trial(each)["loss"])
    print(f"\nTrainer, at {rate:g}: {trial(best)['first_loss']:.3f} to {target:.3f} in {allowed:.0f} s")
    print(f"sublang, at {best}:")
    for share in SHARES:
        found = trial(best, share)
        print(f"  {found['loss']:.3f} in {found['seconds']:.0f} s, {found['seconds'] / allowed:.2f} of Trainer's time")
        if found["loss"] > target:
            break


if __name__ == "__main__":
    main()
