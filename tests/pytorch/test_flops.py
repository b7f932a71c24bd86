"""FLOPs, against closed forms and PyTorch's own counter."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.flop_counter import FlopCounterMode

import keyway


def flops_of(work):
    with keyway.profile(with_flops=True) as p:
        work()
    folded = sum(row.flops for row in p.key_averages())
    assert folded == sum(event.flops for event in p.events())
    return folded


@pytest.mark.parametrize(
    ("function", "shapes", "options"),
    [
        (torch.matmul, [(4, 5), (5, 6)], {}),
        (torch.matmul, [(2, 3, 4, 5), (2, 3, 5, 6)], {}),
        (torch.nn.functional.linear, [(7, 4, 5), (6, 5), (6,)], {}),
        (torch.baddbmm, [(2, 4, 6), (2, 4, 5), (2, 5, 6)], {}),
        (torch.conv1d, [(4, 19), (6, 4, 3)], {"stride": 2}),
        (
            torch.conv2d,
            [(2, 4, 9, 11), (6, 2, 3, 2)],
            {"groups": 2, "padding": (1, 2), "stride": 2},
        ),
        (torch.conv2d, [(2, 4, 9, 11), (6, 4, 3, 3)], {"padding": "same", "dilation": 2}),
        (torch.conv3d, [(1, 2, 5, 6, 7), (3, 2, 2, 2, 2)], {"padding": "valid"}),
        (torch.conv_transpose2d, [(2, 4, 5, 5), (4, 3, 3, 3)], {"stride": 2}),
    ],
)
def test_flops_equal_pytorchs_counter(function, shapes, options):
    inputs = [torch.ones(shape) for shape in shapes]
    with FlopCounterMode(display=False) as counter:
        function(*inputs, **options)
    with keyway.profile(with_flops=True) as p:
        function(*inputs, **options)
    assert sum(row.flops for row in p.key_averages()) == counter.get_total_flops() > 0


@pytest.mark.parametrize(
    ("left", "right", "flops"), [((4, 5), (5,), 40), ((5,), (5,), 10), ((5,), (5, 3), 30)]
)
def test_flops_of_products_with_vectors(left, right, flops):
    with keyway.profile(with_flops=True) as p:
        torch.ones(left) @ torch.ones(right)
    assert sum(row.flops for row in p.key_averages()) == flops


def test_an_operator_that_is_dispatched_again_counts_once():
    a, batch = torch.rand(8, 8), torch.rand(2, 8, 8)
    image, weight = torch.rand(1, 1, 4, 4), torch.rand(1, 1, 3, 3)
    autocast = torch.autocast("cpu", torch.bfloat16)
    assert flops_of(autocast(lambda: torch.mm(a, a))) == 2 * 8**3
    assert flops_of(autocast(lambda: torch.conv2d(image, weight))) == 2 * 4 * 9
    assert flops_of(lambda: torch.vmap(lambda v: torch.mm(v, a))(batch)) == 2 * 2 * 8**3
    assert flops_of(lambda: torch.func.grad(lambda v: torch.mm(v, a).sum())(a)) == 2 * 2 * 8**3


@pytest.mark.parametrize("backend", [None, "aot_eager"])
@pytest.mark.parametrize("of_image", [False, True])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_convolution_in_both_directions(backend, of_image, is_transposed):
    image = torch.rand(2, 4, 9, 9, requires_grad=of_image)
    weight = torch.rand(4, 2, 3, 3, requires_grad=True)
    convolve = torch.conv_transpose2d if is_transposed else torch.conv2d

    def loss():
        return convolve(image, weight, stride=2, groups=2).sum()

    if backend:
        torch.compiler.reset()
        loss = torch.compile(loss, backend=backend)
        loss().backward()
    forward = 2 * 2 * weight.numel() * (9 * 9 if is_transposed else 4 * 4)
    assert flops_of(lambda: loss().backward()) == (3 if of_image else 2) * forward


@pytest.mark.parametrize(
    ("kernel", "is_causal", "pairs", "products"),
    [
        (SDPBackend.FLASH_ATTENTION, False, 6 * 6, 7),
        (SDPBackend.FLASH_ATTENTION, True, 6 * 7 // 2, 7),
        (SDPBackend.MATH, True, 6 * 6, 6),
    ],
)
def test_attention_in_both_directions(kernel, is_causal, pairs, products):
    inputs = [torch.rand(2, 3, 6, 8, requires_grad=True) for _ in range(3)]

    def loss():
        return scaled_dot_product_attention(*inputs, is_causal=is_causal).sum()

    product = 2 * 2 * 3 * pairs * 8
    with sdpa_kernel(kernel):
        assert flops_of(loss) == 2 * product
        assert flops_of(lambda: loss().backward()) == products * product
        torch.compiler.reset()
        compiled = torch.compile(loss, backend="aot_eager")
        compiled().backward()
        assert flops_of(lambda: compiled().backward()) == products * product


def test_rows_have_a_rate_and_a_large_operator_without_a_formula_is_named():
    a = torch.rand(300, 300)
    with keyway.profile(with_flops=True) as p:
        a.mm(a)
        for _ in range(10):
            a.sort()
    rows = p.key_averages()
    (mm,) = (row for row in rows if row.name == "aten::mm")
    assert mm.flops_per_second == pytest.approx(2 * 300**3 / mm.cpu_total_us * 1e6)
    assert "GFLOP/s" in rows.table()
    assert "aten::sort" in rows.warnings[0]
