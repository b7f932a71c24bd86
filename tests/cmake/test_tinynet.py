"""The example's Python module, which run.sh builds against the installed keyway."""

import weakref

import pytest
import tinynet
from tinynet import Tensor


def test_defaults_and_keywords_come_from_the_schema():
    a = Tensor([1, 2], [1, 2])
    assert tinynet.matmul(a, Tensor([2, 1], [3, 4])).values == [11]
    assert tinynet.matmul(b=a, a=a, transpose_a=True).values == [1, 2, 2, 4]
    assert tinynet.empty("Meta", [3, 4]).sizes == [3, 4]
    assert tinynet.cast(Tensor([1], [1.001]), "bfloat16").values == [1]


def test_overloads_lists_and_writes():
    a, b = Tensor([2], [1, 2]), tinynet.empty("NPU", (2,))
    assert tinynet.add(a, a).values == [2, 4]
    tinynet.add(a, a, out=b)
    tinynet.scale_([a, b], 10)
    tinynet.blend_(a, a, alpha=0.5)
    assert (a.values, b.values) == ([15, 30], [20, 40])


def test_a_bad_call_says_why_each_overload_refuses():
    a = Tensor([1], [1])
    with pytest.raises(TypeError) as error:
        tinynet.add(a, a, a)
    assert str(error.value).count("at most 2 argument(s) by position") == 2
    with pytest.raises(TypeError, match="argument 0 'self' must be Tensor, but is a string"):
        tinynet.relu("a")
    assert not hasattr(tinynet, "rellu")


def test_python_defines_an_operator_and_its_kernel():
    def repeat(tensor, times, bias):
        return [tensor if bias is None else tinynet.add(tensor, bias)] * times

    a = Tensor([1], [3])
    with tinynet.Library() as lib:
        lib.define("tiny::repeat(Tensor self, int times=2, *, Tensor? bias=None) -> Tensor[]")
        lib.kernel("tiny::repeat", "CPU", repeat)
        kernel = weakref.ref(repeat)
        del repeat
        assert [t.values for t in tinynet.repeat(a)] == [[3], [3]]
        assert [t.values for t in tinynet.repeat(a, 1, bias=a)] == [[6]]
        on_npu = tinynet.copy_(tinynet.empty("NPU", [1]), a)
        assert tinynet.repeat(on_npu)[1].values == [3]
    assert kernel() is None
    with pytest.raises(RuntimeError, match="has no kernel"):
        tinynet.repeat(a)


def test_a_python_kernel_can_fail_or_write_in_place():
    a = Tensor([1], [3])
    with tinynet.Library() as lib:
        lib.define("tiny::double_(Tensor(a!) self) -> Tensor(a!)")
        lib.kernel("tiny::double_", "CPU", lambda t: tinynet.scale_([t], 2))
        lib.kernel("tiny::relu", "CPU", lambda t: 1 / 0)
        assert tinynet.double_(a).values == a.values == [6]
        with pytest.raises(ZeroDivisionError):
            tinynet.relu(a)
    assert tinynet.relu(a).values == [6]


def test_a_mode_sees_and_changes_every_call():
    seen = []

    def mode(name, args, proceed):
        seen.append((name, len(args), proceed))
        return args[0] if name == "tiny::relu" else proceed()

    a = Tensor([1], [-1])
    with tinynet.Library() as lib:
        lib.mode(mode)
        result = tinynet.relu(tinynet.blend_(a, a))
    assert result.values == [-2]
    assert [call[:2] for call in seen] == [("tiny::blend_", 4), ("tiny::relu", 1)]
    with pytest.raises(ValueError, match="has ended"):
        seen[0][2]()
