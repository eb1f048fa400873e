"""The DeepSpeed engine. Every workaround for training on DeepSpeed lives here."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from pydantic import ValidationError

from sublang.config.recipe import Pretrain
from sublang.encoder.batch import on_device
from sublang.encoder.compiling import CompiledCalls, can_compile
from sublang.encoder.device import pick_precision, use_precision
from sublang.encoder.forward import Encoder
from sublang.encoder.load import importing_deepspeed
from sublang.encoder.optimizer import adamw, set_rate
from sublang.errors import SublangError, first_line, suggest
from sublang.pretrain.engine.world import COLLECTIVE_TIMEOUT, World
from sublang.pretrain.engine.zero_config import engine_config
from sublang.pretrain.objectives.objective import MicroBatch, Objective
from sublang.runtime.failures import exported

_TAG = "state"
_LINEAR = torch.nn.functional.linear
_WORTH_COMPILING = 20_000_000  # tokens; a GPU gets through fewer in about the time that compiling takes


@cache
def _deepspeed() -> Any:
    with importing_deepspeed():
        import deepspeed
    # On a CPU it would compile a shared-memory op for minutes, or fail where there is no compiler. This table is the
    # only switch, and setting it whole also spares the compiler probes that would fill it.
    deepspeed.ops.__compatible_ops__ = {"deepspeed_shm_comm": False}
    return deepspeed


def check_config(settings: Pretrain) -> None:
    """Have DeepSpeed read the user's own JSON, so that a mistake in it shows before any work."""
    if not (path := settings.deepspeed_config):
        return
    config = engine_config(settings, 1, "fp32")
    try:
        with redirect_stdout(sys.stderr):
            _deepspeed().DeepSpeedConfig(config)
    except ValidationError as failure:
        problem, zero = failure.errors()[0], _deepspeed().runtime.zero.config.DeepSpeedZeroConfig
        key, advice = ".".join(map(str, problem["loc"])), f"{problem['msg']}. See DeepSpeed's manual."
        if problem["type"] == "extra_forbidden":
            names = [field.alias or name for name, field in zero.model_fields.items()]
            own = failure.title == zero.__name__ and len(problem["loc"]) == 1
            advice = "unknown key. " + (suggest(key, names) if own else "Check its spelling in DeepSpeed's manual.")
        raise SublangError(f"{path}: {key}: {advice}") from None
    except Exception as error:  # it asserts, too
        raise SublangError(f"{path}: DeepSpeed refuses it ({first_line(error)}). See DeepSpeed's manual.") from None


def _compile_layers(objective: Objective, settings: Pretrain, device: torch.device) -> CompiledCalls | None:
    """Switch compiling on or off, once ZeRO has moved the weights. Stage 3's gathering hooks cannot be compiled."""
    worthwhile = device.type == "cuda" and settings.steps * settings.batch_tokens >= _WORTH_COMPILING
    wanted = worthwhile and settings.zero_stage < 3 if settings.compile == "auto" else settings.compile
    calls = CompiledCalls()
    objective.compiled = None
    for encoder in (module for module in objective.modules() if isinstance(module, Encoder)):
        encoder.compiled = calls if wanted and encoder.fast and can_compile(encoder.model.base_model) else None
        objective.compiled = objective.compiled or encoder.compiled
    return objective.compiled


def _skip_single_rank_copies(zero: Any) -> None:
    """Stop ZeRO 1 and 2 from copying each gradient five times on one rank, only to average it with itself."""
    zero.contiguous_gradients = False
    zero.buffered_reduce_fallback = lambda *_, **__: None
    # They also keep fp32 weights for the optimizer beside the model's, which are in fp32 already.
    for master, (own,) in zip(
        zero.single_partition_of_fp32_groups, zero.parallel_partitioned_bit16_groups, strict=True
    ):
        master.data = own.data
    zero._link_all_hp_params()


def _fix_fp16_scaling(zero: Any) -> None:
    """Give ZeRO its own dynamic loss scaler under fp16 autocast.

    With torch's GradScaler, which it takes by default, it clips the gradients while they are still scaled, and never
    lowers the scale after an overflow.
    """
    from deepspeed.runtime.fp16.loss_scaler import DynamicLossScaler

    zero.torch_autocast_gradscaler = None
    zero.loss_scaler = DynamicLossScaler(
        init_scale=2.0**16,
        scale_window=2000,
        min_scale=1.0,
        delayed_shift=1,
        consecutive_hysteresis=False,
        raise_error_at_min_scale=False,
    )


@contextmanager
def _loading_no_code() -> Iterator[None]:
    """DeepSpeed unpickles checkpoints without restriction, so a folder from someone else could run any code."""
    from deepspeed.runtime.fp16.loss_scaler import DynamicLossScaler, LossScaler
    from deepspeed.runtime.zero.config import ZeroStageEnum
    from deepspeed.utils.tensor_fragment import fragment_address

    allowed: list[Any] = [DynamicLossScaler, LossScaler, ZeroStageEnum, fragment_address]
    with exported("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1"), torch.serialization.safe_globals(allowed):
        yield


@dataclass(frozen=True)
class Update:
    loss: torch.Tensor  # [terms], this rank's, each summed over its targets
    targets: torch.Tensor  # [terms], over all ranks
    flops: int  # this rank's
    rate: float
    applied: bool  # false if a gradient was not finite, so that the weights and the optimizer are as they were
    grad_norm: torch.Tensor | float  # before clipping
    loss_scale: float | None  # in fp16


def mean_losses(terms: Mapping[str, float], sums: torch.Tensor, counts: torch.Tensor) -> dict[str, float]:
    """Turn summed losses into each term's mean, and add their weighted sum as `loss`."""
    means = dict(zip(terms, (sums / counts.clamp(min=1)).tolist(), strict=True))
    return means | {"loss": sum(weight * means[name] for name, weight in terms.items())}


class Engine:
    """Trains an objective under ZeRO. All ranks must make the same calls, with equally many micro-batches."""

    def __init__(self, objective: Objective, settings: Pretrain, accumulation: int, world: World) -> None:
        self._objective, self._world, self._stage = objective, world, settings.zero_stage
        self.precision = pick_precision(settings.precision, world.device, "pretrain.precision")
        use_precision(self.precision)
        objective.to(world.device)
        self.terms = objective.terms
        self._weights = torch.tensor(list(self.terms.values()), device=world.device)
        self._adamw: Any = adamw(objective, settings.weight_decay)
        os.environ.setdefault("LOCAL_RANK", "0")  # DeepSpeed insists on it, launcher or not
        # Its own copy of the world's group would give up after NCCL's usual 10 minutes.
        groups = _deepspeed().utils.groups
        groups._WORLD_GROUP = groups._WORLD_GROUP or dist.new_group(timeout=COLLECTIVE_TIMEOUT)
        with redirect_stdout(sys.stderr):
            # A torch optimizer, because one named in the config is compiled.
            self._engine, *_ = _deepspeed().initialize(
                model=objective,
                optimizer=self._adamw,
                config=engine_config(settings, accumulation, self.precision),
            )
        if world.size == 1 and self._stage in (1, 2) and settings.offload == "none":
            _skip_single_rank_copies(self._engine.optimizer)
        if self.is_sharded and self.precision == "fp16":
            _fix_fp16_scaling(self._engine.optimizer)
        self._compiled = _compile_layers(objective, settings, world.device)

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None and not self._compiled.failed

    @property
    def is_sharded(self) -> bool:
        return self._stage > 0

    def step(
        self,
        micro_batches: Sequence[MicroBatch],
        rate: float,
        before_pass: Callable[[], None] = lambda: None,
        while_busy: Callable[[], object] = lambda: None,
    ) -> Update:
        """Take one optimizer step. If `before_pass` raises, the state is the last step's, and can be saved.

        `while_busy` is called after each pass is launched, when a GPU has work queued.
        """
        engine, world = self._engine, self._world
        engine.train()
        set_rate(engine.optimizer, rate)
        targets = self._count(micro_batches)
        # The engine averages over ranks and micro-batches. This undoes that, leaving the mean over all targets.
        scale = (world.size * len(micro_batches) / targets.clamp(min=1)).float() * self._weights
        total = torch.zeros_like(targets)
        for micro in micro_batches:
            before_pass()
            loss = engine(micro)
            engine.backward((loss * scale).sum())
            while_busy()
            if not self.is_sharded and engine.is_gradient_accumulation_boundary():
                norm = self._check_unsharded_gradient()
            engine.step()
            total += loss.detach()
        flops = sum(map(self._objective.flops, micro_batches))
        if not self.is_sharded:
            return Update(total, targets, flops, rate, bool(norm.isfinite()), norm, self._loss_scale())
        applied = engine.was_step_applied()
        reported = engine.get_global_grad_norm() if applied else torch.nan
        return Update(total, targets, flops, rate, applied, reported, self._loss_scale())

    def _count(self, micro_batches: Sequence[MicroBatch]) -> torch.Tensor:
        own = np.sum([self._objective.counts(micro) for micro in micro_batches], axis=0)
        return self._world.sum(on_device(own, self._world.device))

    def _check_unsharded_gradient(self) -> torch.Tensor:
        """Return the gradient norm, and skip the step if it is not finite. At stage 0, DeepSpeed does neither."""
        norm = torch.nn.utils.get_total_norm([each.grad for each in self._engine.parameters() if each.grad is not None])
        if scaler := self._engine.torch_autocast_z0_gradscaler:
            return norm / scaler.get_scale()
        self._adamw.found_inf = (~norm.isfinite()).float()  # as a GradScaler tells fused AdamW to skip
        return norm

    def _loss_scale(self) -> float | None:
        if self.precision != "fp16":
            return None
        engine = self._engine
        return engine.optimizer.loss_scale if self.is_sharded else engine.torch_autocast_z0_gradscaler.get_scale()

    @torch.no_grad()
    def mean_losses(
        self, micro_batches: Sequence[MicroBatch], before_pass: Callable[[], None] = lambda: None
    ) -> dict[str, float]:
        self._engine.eval()
        total = torch.zeros_like(counts := self._count(micro_batches))
        for micro in micro_batches:
            before_pass()
            total += self._engine(micro)
        return mean_losses(self.terms, self._world.sum(total), counts)

    def weights(self, model: torch.nn.Module) -> dict[str, torch.Tensor]:
        """Gather the fp32 parameters on the main rank. A ZeRO-3 model saved as it is would hold empty tensors."""
        gathered = {}
        for name, parameter in model.named_parameters():
            is_master = self._stage == 3 and parameter.requires_grad  # a frozen one has no copy in the optimizer
            with _deepspeed().zero.GatheredParameters(parameter, enabled=self._stage == 3 and not is_master):
                whole = _deepspeed().utils.safe_get_full_fp32_param(parameter) if is_master else parameter
                if self._world.is_main:
                    gathered[name] = whole.detach().to("cpu", copy=True)
        return gathered

    def save(self, folder: Path) -> list[Path]:
        """Write this rank's part of a checkpoint, and return its files."""
        with redirect_stdout(sys.stderr):
            self._engine.save_checkpoint(str(folder), tag=_TAG, save_latest=False)
        files = [self._engine._get_zero_ckpt_name(str(folder), _TAG)] if self.is_sharded else []
        files += [self._engine._get_ckpt_name(str(folder), _TAG)] if self._world.is_main or self._stage == 3 else []
        return [Path(each) for each in files]

    def convert(self, folder: Path, universal: Path) -> None:
        """Write a checkpoint again in DeepSpeed's universal form, which any number of ranks can load."""
        from deepspeed.checkpoint import ds_to_universal

        folders = {"input_folder": str(folder / _TAG), "output_folder": str(universal / _TAG)}
        workers = {"num_extract_workers": 1, "num_merge_workers": 1}  # more would fork this rank
        options = Namespace(**folders, **workers, keep_temp_folder=False, strict=True, inject_missing_state=True)
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), _loading_no_code():
            ds_to_universal.main(options)

    def load(self, folder: Path, universal: bool = False) -> None:
        own = [{name: value for name, value in group.items() if name != "params"} for group in self._adamw.param_groups]
        # Set for this call alone, since it also changes the names under which checkpoints are saved.
        self._engine._config.load_universal_checkpoint = universal
        with redirect_stdout(sys.stderr), _loading_no_code():
            loaded, _ = self._engine.load_checkpoint(str(folder), tag=_TAG)
        self._engine._config.load_universal_checkpoint = False
        if loaded is None:  # DeepSpeed does not take this for an error
            raise FileNotFoundError("files are missing")
        # At stage 3 a universal load gives every group the first one's decay, and all of them one step counter.
        for group, settings in zip(self._adamw.param_groups, own, strict=True):
            group.update(settings)
        for state in self._adamw.state.values():
            if "step" in state:
                state["step"] = state["step"].clone()

    def close(self) -> None:
        self._engine.destroy()
        # Stage 3 replaces this for the whole process, with a function that cannot be compiled, and leaves it so.
        torch.nn.functional.linear = _LINEAR
