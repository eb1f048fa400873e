"""The DeepSpeed engine. Every workaround for DeepSpeed lives here."""

import logging
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import torch

from sublang.domains.recipe import Pretrain
from sublang.encoder.device import DTYPES, pick_precision
from sublang.optim import adamw, set_rate
from sublang.pretrain.objectives.mlm import MicroBatch
from sublang.pretrain.world import World

_BUCKET = 50_000_000  # elements; DeepSpeed's default is larger than most encoders


@cache
def _deepspeed() -> Any:
    # Its logger keeps whatever is standard output at import, and standard output is for results.
    quiet = logging.getLogger("DeepSpeed")
    quiet.addFilter(lambda record: record.levelno >= logging.ERROR)
    warnings.filterwarnings("ignore", r"`torch\.(distributed|jit)\..*` is deprecated")  # DeepSpeed's calls, not ours
    with redirect_stdout(sys.stderr):
        import deepspeed
    # On a CPU it would compile a shared-memory op for minutes, or fail where there is no compiler. This table is the
    # only switch, and setting it whole also spares the compiler probes that would fill it.
    deepspeed.ops.__compatible_ops__ = {"deepspeed_shm_comm": False}
    return deepspeed


def engine_config(settings: Pretrain, accumulation: int, precision: str) -> dict[str, Any]:
    config: dict[str, Any] = {
        "train_micro_batch_size_per_gpu": 1,  # one packed batch
        "gradient_accumulation_steps": accumulation,
        "gradient_clipping": settings.max_grad_norm,
        "zero_optimization": {
            "stage": settings.zero_stage,
            "reduce_bucket_size": _BUCKET,
            "allgather_bucket_size": _BUCKET,
        },
    }
    if precision != "fp32":
        # Autocast, because DeepSpeed's own bf16 mode rounds the pretrained weights and ModernBERT's rotary
        # frequencies on the way in. Weights and gradients travel between ranks in fp32.
        dtype = str(DTYPES[precision]).removeprefix("torch.")
        config["torch_autocast"] = {"enabled": True, "dtype": dtype, "lower_precision_safe_modules": []}
    return config


class Engine:
    """An objective under ZeRO. All ranks must make the same calls, with as many micro-batches each."""

    def __init__(self, objective: torch.nn.Module, settings: Pretrain, accumulation: int, world: World) -> None:
        self._world, self._stage = world, settings.zero_stage
        self.precision = pick_precision(settings.precision, world.device, "pretrain.precision")
        objective.to(world.device)
        os.environ.setdefault("LOCAL_RANK", "0")  # DeepSpeed insists on it, launcher or not
        with redirect_stdout(sys.stderr):
            # A torch optimizer, because one named in the config is compiled.
            self._engine, *_ = _deepspeed().initialize(
                model=objective,
                optimizer=adamw(objective, settings.weight_decay),
                config=engine_config(settings, accumulation, self.precision),
            )

    def step(self, micro_batches: Sequence[MicroBatch], rate: float) -> tuple[torch.Tensor, torch.Tensor]:
        """One update. Returns this rank's summed loss, and the number of targets over all ranks."""
        engine, world = self._engine, self._world
        engine.train()
        set_rate(engine.optimizer, rate)
        targets = world.sum(sum(micro.targets for micro in micro_batches))
        # The engine averages over ranks and micro-batches. This undoes that, leaving the mean over all targets.
        scale = (world.size * len(micro_batches) / targets.clamp(min=1)).float()
        total = torch.zeros((), dtype=torch.float64, device=world.device)
        for micro in micro_batches:
            loss = engine(micro)
            engine.backward(loss * scale)
            if self._stage == 0 and engine.is_gradient_accumulation_boundary():
                self._plain_norm = self._measure_norm()
            engine.step()
            total += loss.detach()
        return total, targets

    @property
    def grad_norm(self) -> float:
        """The last update's gradient norm, before clipping."""
        return float(self._plain_norm if self._stage == 0 else self._engine.get_global_grad_norm() or 0)

    def _measure_norm(self) -> torch.Tensor:
        """DeepSpeed reports the norm under ZeRO only."""
        norm = torch.nn.utils.get_total_norm([each.grad for each in self._engine.parameters() if each.grad is not None])
        scaler = self._engine.torch_autocast_z0_gradscaler
        return norm / scaler.get_scale() if scaler else norm

    @torch.no_grad()
    def mean_loss(self, micro_batches: Sequence[MicroBatch]) -> float:
        self._engine.eval()
        total = self._world.sum(sum(self._engine(micro).double() for micro in micro_batches))
        return float(total / self._world.sum(sum(micro.targets for micro in micro_batches)))

    def weights(self, model: torch.nn.Module) -> dict[str, torch.Tensor]:
        """Whole fp32 parameters, on the main rank. Saving a ZeRO-3 model as it stands would write empty tensors."""
        gathered = {}
        for name, parameter in model.named_parameters():
            whole = _deepspeed().utils.safe_get_full_fp32_param(parameter) if self._stage == 3 else parameter
            if self._world.is_main:
                gathered[name] = whole.detach().to("cpu", copy=True)
        return gathered

    def save(self, folder: Path) -> None:
        with redirect_stdout(sys.stderr):
            self._engine.save_checkpoint(str(folder), tag="state", save_latest=False)

    def load(self, folder: Path) -> bool:
        """False if nothing was there, which DeepSpeed does not treat as an error."""
        with redirect_stdout(sys.stderr):
            return self._engine.load_checkpoint(str(folder), tag="state")[0] is not None

    def close(self) -> None:
        self._engine.destroy()
