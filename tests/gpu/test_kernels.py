"""The fast forward on the device, against the stock model in fp32."""

from functools import partial
from itertools import product

import pytest
import torch
from torch.nn.functional import cross_entropy

from sublang.encoder.alignment import AlignedLinear
from sublang.encoder.attention.varlen import passes_check
from sublang.encoder.batch import pack
from sublang.encoder.device import DTYPES, autocast, pick_device, use_precision
from sublang.encoder.forward import Encoder
from sublang.pretrain.objectives.cross_entropy import summed_cross_entropy
from tests import tiny
from tests.encoder.stock import load, random_rows, stock_logits
from tests.gpu.cases import DEVICE, ON_GPU, cases, distance, needs_gpu

pytestmark = pytest.mark.gpu

FAMILIES = (*tiny.FAST_FAMILIES, "albert")
ERRORS = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 5e-2}


@pytest.mark.parametrize("dropout", [False, True])
@pytest.mark.parametrize(("read_only", "window"), [(False, None), (True, None), (False, 64)])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_flash_attention_equals_masked_attention(precision, read_only, window, dropout, capsys):
    assert passes_check.__wrapped__(DEVICE, DTYPES[precision], 64, read_only, window, dropout), capsys.readouterr().err


@cases(
    ("family", "precision", "head"),
    [*product(FAMILIES, ERRORS, ["mlm"]), *product(FAMILIES, ["bf16"], ["token", "span", "sequence"])],
    [*product(FAMILIES, ["bf16"], ["mlm"]), ("modernbert", "fp16", "sequence"), ("bert", "fp32", "span")],
)
def test_logits_and_gradients_equal_the_stock_models(wide, family, precision, head, packed_calls):
    stock, encoder = load(wide(family), head).train(), Encoder(load(wide(family), head)).train()
    rows = random_rows(head, (120, 17, 31, 64, 12, 31))
    use_precision("fp32")
    expected = stock_logits(stock, rows)
    expected.backward(weights := torch.randn_like(expected))
    use_precision(precision)
    with autocast(DEVICE, precision):
        found = encoder(pack(rows, DEVICE))
    found.float().backward(weights)

    assert encoder.fast == (family != "albert")
    assert bool(packed_calls) == (encoder.fast and precision in ("bf16", "fp16"))
    assert distance([found], [expected]) < ERRORS[precision]
    gradients = ([each.grad for each in model.parameters()] for model in (encoder.model, stock))
    assert distance(*gradients) < 2 * ERRORS[precision]


@cases(("family", "precision"), product(tiny.FAST_FAMILIES, ["fp32", "bf16", "fp16"]), [("modernbert", "bf16")])
def test_attention_dropout_scatters_as_the_stock_models_does(wide, family, precision, packed_calls):
    """With dropout in attention alone, so that no other can stand in for it."""
    stock, encoder = (with_attention_dropout(load(wide(family)), 0.3) for _ in range(2))
    rows, encoder, spreads = random_rows("mlm", (60, 40)), Encoder(encoder).train(), []
    with torch.no_grad(), autocast(DEVICE, precision):
        centre = stock_logits(stock.eval(), rows).float()
        for forward in (lambda: stock_logits(stock.train(), rows), lambda: encoder(pack(rows, DEVICE))):
            spreads.append(float(torch.stack([(forward() - centre).square().mean() for _ in range(40)]).mean()))
    assert spreads[1] == pytest.approx(spreads[0], rel=0.15)
    assert set(packed_calls) == (set() if precision == "fp32" else {0.3})


def with_attention_dropout(model, rate):
    for name, module in model.named_modules():
        if name.endswith(("attention.self.dropout", "attention.dropout")):
            module.p = rate
        elif name.endswith(".attn"):
            module.attention_dropout = rate
    return model


@needs_gpu
@pytest.mark.parametrize("family", ["bert", "albert"])
def test_no_shape_is_planned_by_cudnn(wide, family):
    """BERT's second row has nothing to read, which sends its last layer to the portable kernel."""
    pick_device()
    encoder = Encoder(load(wide(family), dropout=0.1)).train()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile, autocast(DEVICE, "bf16"):
        encoder(pack(random_rows("mlm"), DEVICE))
    names = {event.name for event in profile.events() if "attention" in event.name}
    assert "aten::scaled_dot_product_attention" in names and not [name for name in names if "cudnn" in name]


@cases("family", tiny.FAST_FAMILIES, ["bert"])
def test_a_pass_never_waits_for_the_device(wide, family, packed_calls):
    encoder, rows = Encoder(load(wide(family), dropout=0.1)).train(), random_rows("mlm", (70, 31))
    for mode in ("default", "error"):  # the kernels' checks, in the first pass, do wait
        if ON_GPU:
            torch.cuda.set_sync_debug_mode(mode)
        try:
            with autocast(DEVICE, "bf16"):
                logits = encoder(pack(rows, DEVICE))
            logits.sum().backward()
        finally:
            if ON_GPU:
                torch.cuda.set_sync_debug_mode("default")
    # The small ModernBERT's last layer has a window, which takes the portable kernel.
    assert len(packed_calls) == 2 * (encoder.model.config.num_hidden_layers - (family == "modernbert"))


@pytest.mark.parametrize("loss_of", [summed_cross_entropy, partial(cross_entropy, reduction="sum")])
def test_a_widened_output_layer_gives_the_plain_ones_loss_and_gradients(loss_of):
    """One loss writes its gradient over the logits, and the other does not."""
    torch.manual_seed(0)
    plain, aligned = torch.nn.Linear(16, 203).to(DEVICE), AlignedLinear(16, 203).to(DEVICE)
    aligned.load_state_dict(plain.state_dict())
    values = torch.randn(40, 1, 16, device=DEVICE, requires_grad=True)
    labels = torch.randint(203, (40,), device=DEVICE)

    def outcome(layer):
        loss = loss_of(layer(values).flatten(1), labels)
        return loss, *torch.autograd.grad(loss, [values, layer.weight, layer.bias])

    assert aligned(values).stride(0) == 208
    torch.testing.assert_close(outcome(aligned), outcome(plain), atol=1e-3, rtol=1e-3)
