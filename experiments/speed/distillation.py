"""Times a step of distillation against its two parts: the teacher's forward pass and the student's step."""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import torch

from sublang.config.recipe_files import load_recipe
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.encoder.device import autocast
from sublang.jobs.run import run
from sublang.pretrain.data.feed import Feed
from sublang.pretrain.engine.world import join
from sublang.pretrain.engine.zero import Engine
from sublang.pretrain.objectives.teacher import Teacher
from sublang.pretrain.start import freeze_lower_layers, load_start
from sublang.stages.keys import make_plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file, folder or glob of real text")
    parser.add_argument("--teacher", default="google-bert/bert-base-uncased")
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    changes = [f"pretrain.teacher={options.teacher}", "benchmarks=[]", "corpus.sources.0.max_documents=200"]
    recipe = load_recipe("medical-cpu", changes, [options.corpus])
    settings = recipe.pretrain
    with tempfile.TemporaryDirectory() as scratch:
        run(recipe, out := Path(scratch, "run"), "tokenizer")
        plan = make_plan(recipe, out)
        world = join()
        vocabulary = Vocabulary.load(plan.tokenizer.folder)
        objective = load_start(plan.base, None, vocabulary, settings, plan.teacher).objective
        freeze_lower_layers(objective, settings)
        feed = Feed(plan.tokens.folder, vocabulary, recipe.corpus, settings, 0, world, objective)
        objective.teacher.encoder.eval()
        engine = Engine(objective, settings, 1, world)
        seconds = [timed_round(engine, feed, objective.teacher, step) for step in range(1, options.rounds + 2)][1:]
        engine.close()
    whole, teacher, student = map(median, zip(*seconds, strict=True))
    ratios = [round_[0] / (round_[1] + round_[2]) for round_ in seconds]
    print(f"{engine.precision}, {torch.get_num_threads()} threads, {settings.batch_tokens:,} tokens a step")
    print(f"a step {whole * 1e3:.0f} ms; the teacher {teacher * 1e3:.0f} ms; the student {student * 1e3:.0f} ms")
    print(f"{median(ratios):.2f} times its parts ({min(ratios):.2f} to {max(ratios):.2f})")


def timed_round(engine: Engine, feed: Feed, teacher: Teacher, step: int) -> tuple[float, float, float]:
    """Only the whole step pays for making its batch, with the teacher's tokenising and the alignment."""
    clock = [time.perf_counter()]
    (micro,) = feed.step(step).micro_batches
    float(engine.step([micro], 1e-5).loss.sum())
    clock.append(time.perf_counter())
    with autocast(feed.world.device, engine.precision):
        states = teacher.states(micro.teacher_input)
    float(states[0, 0])
    clock.append(time.perf_counter())
    float(engine.step([replace(micro, teacher_states=states)], 1e-5).loss.sum())
    clock.append(time.perf_counter())
    return clock[1] - clock[0], clock[2] - clock[1], clock[3] - clock[2]


if __name__ == "__main__":
    main()
