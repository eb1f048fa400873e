"""A recipe's keys for fine-tuning and self-training."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from sublang.config.entrants import Entrants
from sublang.config.kinds import import_kind
from sublang.config.typed_yaml import Section, dotted

# One pool of workers serves all benchmarks, and one verdict covers them.
_SHARED = ("by_benchmark", "per_device", "precision", "max_seeds", "margin", "finalists")

AVERAGED_FROM = 10  # epochs, unless `average_epochs` says otherwise
# With `epochs: null`, aim for this many steps: a small training set fails from too few steps, not too few examples.
STEPS, FEWEST_EPOCHS, MOST_EPOCHS = 750, 3, 20

Path = Annotated[str, Field(min_length=1)]


class SelfTraining(Section):
    unlabelled: list[Path] = Field([], description="Files, folders or globs to learn from. `[]`: the run's corpus.")
    passages: int = Field(4000, gt=0, description="The most unlabelled passages: those most like the task's text.")
    teacher: Entrants | None = Field(
        None, description="Another model to learn from, or a list to race. `null`: the student's."
    )
    teacher_seeds: int | None = Field(
        None, gt=0, description="Fine-tunes of the teacher. `null`: one of another model, or `seeds` and at least two."
    )
    teacher_epochs: int | None = Field(None, gt=0, description="Of another model. `null`: as `finetune.epochs`.")
    teacher_rate: float | None = Field(None, gt=0, description="Of another model. `null`: as `finetune.learning_rate`.")
    teacher_frozen_layers: int | None = Field(None, gt=0, description="Of another model. `null`: as in `finetune`.")
    epochs: int | None = Field(
        None,
        gt=0,
        description="The student's passes over passages and labels. `null`: what fits 500 steps, from 2 to 5.",
    )
    mask_rate: float = Field(0.15, ge=0, lt=1, description="The share of tokens that are masked in those passes.")
    gold_epochs: int = Field(2, gt=0, description="Its last passes, over the labelled examples at a quarter the rate.")


class Finetune(Section):
    seeds: int = Field(3, gt=0, description="Fine-tunes for each model and benchmark. A verdict needs two or more.")
    max_seeds: int | None = Field(
        None, gt=1, description="Add seeds, up to this many, while the overall interval is wider than `margin`."
    )
    margin: float = Field(1.0, gt=0, description="With `max_seeds`: the points on each side of a difference to aim at.")
    epochs: int | None = Field(
        None, gt=0, description="The best on dev is scored on test. `null`: about 750 steps, from 3 to 20."
    )
    patience: int | None = Field(3, gt=0, description="Stop this many epochs after the best on dev. `null`: never.")
    batch_size: int = Field(16, gt=0, description="Examples in a step; for extractive QA, windows.")
    learning_rate: float | list[float] | None = Field(
        None, description="The peak rate, or a list to search on dev. `null`: [by width](evaluation.md#the-protocol)."
    )
    head_rate: float = Field(10.0, gt=0, description="The new output layer learns this many times as fast.")
    layer_decay: float = Field(1.0, gt=0, le=1, description="Each layer learns at this share of the next one's rate.")
    frozen_layers: int | None = Field(
        None, gt=0, description="Leave the embeddings and this many lower layers alone, to save time on a CPU."
    )
    warmup: float = Field(0.1, ge=0, le=1, description="The share of steps over which the rate rises. It then falls.")
    weight_decay: float = Field(0.01, ge=0, description="AdamW's decay, on matrices only.")
    average_epochs: int | None = Field(
        None, gt=0, description="Keep the mean of so many epochs' weights. `null`: 3 if `epochs` is 10 or more, else 1."
    )
    mlm_weight: float = Field(0.0, ge=0, description="Add the MLM loss on each batch's text, with this weight.")
    restarts: int = Field(2, ge=0, le=8, description="How often a seed that collapses starts again, at half the rate.")
    read_at: Literal["auto", "first", "mean"] = Field(
        "auto", description="Where a classifier reads. `auto`: the first token, and a relation's markers too."
    )
    calibrate: bool = Field(True, description="Fit the probabilities and a classifier's cut-offs on dev.")
    cutoff: float | dict[str, float] | None = Field(
        None, description="The probability above which a label is given, for all or by label. `null`: fitted."
    )
    class_weights: bool | None = Field(
        None, description="Weigh classes inversely to their frequency. `null`: for single-label macro F1."
    )
    max_length: int | None = Field(None, ge=8, description="The window, in tokens. `null`: the model's limit, to 512.")
    empty_windows: int | None = Field(
        2, gt=0, description="Extractive QA: a question's windows with no answer in an epoch. `null`: all."
    )
    instruction: str | None = Field(
        None, description='Retrieval: what is put before each query, as in `"query: "`. `null`: the model\'s own.'
    )
    passage_prefix: str | None = Field(None, description="Retrieval: the same for each passage.")
    precision: Literal["auto", "fp32", "tf32", "bf16", "fp16"] = Field("auto", description="As in pretraining.")
    per_device: int | None = Field(
        None, gt=0, description="Fine-tunes that share a device. `null`: one on a CPU; on a GPU what fits, up to 6."
    )
    train_size: int | None = Field(None, gt=0, description="Train on a fixed sample of this many examples.")
    dev_size: int | None = Field(None, gt=0, description="Select on a fixed sample of this many dev examples.")
    test_size: int | None = Field(None, gt=0, description="Score a fixed sample. The scores are marked as such.")
    dev_only: bool | None = Field(None, description="While you tune: score dev, and leave the test set unseen.")
    folds: int | None = Field(None, ge=2, le=100, description="Cross-validate: score every example outside dev once.")
    learning_curve: list[Annotated[int, Field(gt=0)]] = Field(
        [], description="Also fine-tune on these numbers of examples, and plot the scores: `[100, 200, 400]`."
    )
    self_training: SelfTraining | None = None
    keep_best: bool = Field(True, description="`sublang run` keeps the task model that dev prefers, in best/.")
    simple_models: bool = Field(
        True, description="A floor or a frozen encoder is kept if it wins. `false`: always a fine-tuned encoder."
    )
    finalists: int = Field(1, gt=0, description="The most encoders that a race fine-tunes. A probe drops the others.")
    refit: bool = Field(False, description="Fit the kept model again on all labels, dev's and test's too.")
    by_benchmark: dict[str, dict[str, Any]] = Field(
        {}, description="By a benchmark's name, the keys that differ for it: `{chemprot: {epochs: 5}}`."
    )

    @field_validator("self_training", mode="before")
    @classmethod
    def _may_be_a_switch(cls, given: Any) -> Any:
        return ({} if given else None) if isinstance(given, bool) else given

    @field_validator("cutoff", mode="before")
    @classmethod
    def _are_probabilities(cls, given: Any) -> Any:
        if given is not None:
            check_cutoff(given)
        return given

    @field_validator("learning_rate", mode="before")
    @classmethod
    def _are_rates(cls, given: Any) -> Any:
        rates = given if isinstance(given, list) else [given]
        if given is not None and not (rates and all(type(rate) in (int, float) and 0 < rate < 1e9 for rate in rates)):
            raise ValueError(f"got {given!r}. Give a number above 0 and below 1e9, or a list, as in [3e-5, 1e-4].")
        return given

    @model_validator(mode="after")
    def _goes_together(self) -> Self:
        if self.folds and (self.test_size or self.dev_only):
            raise ValueError("`folds` scores every example, and `test_size` and `dev_only` a part. Set one to null.")
        if self.refit and self.dev_only:
            raise ValueError("`refit` trains on the test set, which `dev_only` leaves unseen. Remove one.")
        for name, changes in self.by_benchmark.items():
            if shared := next((key for key in _SHARED if key in changes), None):
                raise ValueError(f"by_benchmark.{name}: {shared} holds for all benchmarks. Set it beside by_benchmark.")
            try:
                self.of_benchmark(name)
            except ValidationError as failure:
                problem = failure.errors()[0]
                place = dotted(("by_benchmark", name, *problem["loc"]))
                raise ValueError(f"{place}: {problem['msg']}. Give keys and values as under `finetune`.") from None
        return self

    def of_benchmark(self, name: str) -> "Finetune":
        """Returns the settings with that benchmark's own laid over them."""
        values, changes = self.model_dump(exclude={"by_benchmark"}), dict(self.by_benchmark.get(name, {}))
        if self.self_training and (own := changes.get("self_training")):
            changes["self_training"] = values["self_training"] | own if isinstance(own, dict) else own
        return Finetune.model_validate(values | changes)

    def rates(self, width: int, kind: str) -> list[float]:
        """Returns the learning rates to try for a model of this width, on a task of this kind.

        The default follows the usual choices: 2e-4 at MiniLM's width, 5e-5 at BERT-base's and 2.8e-5 at BERT-large's.
        The kind may cap it.
        """
        usual = float(f"{5e-5 * (768 / width) ** 2:.2g}")
        given = self.learning_rate or min(usual, import_kind(kind).highest_default_rate)
        return list(dict.fromkeys(given)) if isinstance(given, list) else [given]


def default_epochs(steps: int) -> int:
    return min(max(round(STEPS / steps), FEWEST_EPOCHS), MOST_EPOCHS)


def check_cutoff(given: Any) -> None:
    """Raises ValueError unless it is a probability, or a mapping from labels to probabilities."""
    values = given.values() if isinstance(given, dict) else [given]
    if not all(isinstance(each, float) and 0 < each < 1 for each in values):
        raise ValueError(f"got {given!r:.60}. Give a number between 0 and 1, for all labels or for each by name.")
