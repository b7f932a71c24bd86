"""All that keyway knows of PyTorch's binary interface, and the self-test that proves it.

keyway is built without PyTorch. It calls a few exported functions, and reads a few fields, whose
offsets the adapter gets from here (profiler_plugin/torch/layout.h). Each is proved by making a
sample whose value is known, and finding that value there. It takes a few milliseconds.
"""

import contextlib
import ctypes
import os
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from keyway import _native
from keyway._peek import find, has_text, prove, read, word

_FUNCTIONS = {
    "add_callback": "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE",
    "add_thread_callback": "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE",
    "remove_callback": "_ZN2at14removeCallbackEm",
    "current_thread": "_ZN2at14RecordFunction15currentThreadIdEv",
    "print_schema": "_ZN3c10lsERSoRKNS_14FunctionSchemaE",
    "dispatcher": "_ZN3c1010Dispatcher13realSingletonEv",
    "add_listener": "_ZN3c1010Dispatcher23addRegistrationListenerESt10unique_ptrINS_"
    "22OpRegistrationListenerESt14default_deleteIS2_EE",
}
_DTYPE_TABLE = "_ZN6caffe28TypeMeta13typeMetaDatasEv"

# A RecordFunction. Its subject is a variant of a string and a schema's address. Under the old C++
# ABI, which PyPI's wheels had before 2.7, a string is 24 bytes shorter, and what follows moves up.
_BEFORE_SUBJECT = {"thread": 88, "scope": 96, "subject": 160, "scope_count": 10}
_AFTER_SUBJECT = {
    "has_schema": 192,
    "sequence": 200,
    "inputs": 208,
    "input_count": 216,
    "forward_thread": 304,
}
# An IValue, and what a list's and a string's payloads point to.
_VALUE = {"value_size": 16, "tag": 8, "list_elements": 16, "string_characters": 16}
# A TensorImpl has room for five sizes and five strides. Its dtype is this far after their count.
_INLINE_EXTENTS, _EXTENTS_TO_DTYPE = 5, 104
# An entry in the table of dtypes, and the place of its name.
_DTYPE_SIZE, _DTYPE_NAME = 72, 56

_OPERATOR = "keyway_self_test::probe"
_PARAMETERS = "Tensor a, Tensor? b, int c, float d, bool e, str f, int[] g, Device h, Scalar i"


class Layout(NamedTuple):
    numbers: dict[str, int]
    dtypes: list[str]  # Empty if inputs cannot be read.
    why_no_inputs: str


def learn(torch: Any) -> Layout:
    """Tests the loaded PyTorch, on this thread. Raises if even its events cannot be read."""
    library = ctypes.CDLL("libtorch_cpu.so", os.RTLD_NOLOAD | os.RTLD_LAZY)
    numbers = {key: _address_of(library[name]) for key, name in _FUNCTIONS.items()}
    with plain_dispatch(torch), _probe_operator(torch) as probe:
        numbers |= _learn_events(torch, numbers, probe)
        try:
            numbers |= _learn_values(torch, numbers, probe)
            numbers |= _learn_tensors(torch)
            return Layout(numbers, _learn_dtypes(torch, library, numbers["dtype"]), "")
        except Exception as error:  # A change in PyTorch can raise anything.
            return Layout(numbers, [], str(error))


def _address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@contextlib.contextmanager
def plain_dispatch(torch: Any) -> Iterator[None]:
    """Hides what runs inside from any mode or transform that the program has active."""
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch._C._DisableFuncTorch(),
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        yield


@contextlib.contextmanager
def _probe_operator(torch: Any) -> Iterator[Callable[[Any], None]]:
    namespace, name = _OPERATOR.split("::")
    library = torch.library.Library(namespace, "FRAGMENT")
    try:
        library.define(f"{name}({_PARAMETERS}) -> ()")
        library.impl(name, lambda *_: None, "CPU")
        operator = getattr(getattr(torch.ops, namespace), name).default
        yield lambda x: operator(x, None, 1234, 2.5, True, "text", [8, 9], torch.device("cpu"), 1j)
    finally:
        library._destroy()


def _first_event(
    numbers: dict[str, int], work: Callable[[], object], look: Callable[[int], Any], inputs: bool
) -> Any:
    """Runs `work`, and returns what `look` makes of the address of its first RecordFunction."""
    seen: list[Any] = []

    def on_start(address: int) -> None:
        if not seen:
            try:
                seen.append(look(address))
            except Exception as error:  # PyTorch would only log it.
                seen.append(error)

    scopes = _BEFORE_SUBJECT["scope_count"]
    hook = _native.observe(numbers["add_thread_callback"], scopes, inputs, on_start)
    try:
        work()
    finally:
        ctypes.CFUNCTYPE(None, ctypes.c_uint64)(numbers["remove_callback"])(hook)
    prove(seen, "the hook")
    if isinstance(seen[0], Exception):
        raise seen[0]
    return seen[0]


def _learn_events(torch: Any, numbers: dict[str, int], probe: Any) -> dict[str, int]:
    shift = 0 if torch.compiled_with_cxx11_abi() else 24
    at = _BEFORE_SUBJECT | {key: offset - shift for key, offset in _AFTER_SUBJECT.items()}
    thread = ctypes.CFUNCTYPE(ctypes.c_uint64)(numbers["current_thread"])()

    def check(work: Callable[[], object], name: str, inputs: bool = False) -> dict[str, int]:
        def look(event: int) -> dict[str, int]:
            fields = {key: word(event + offset) for key, offset in at.items()}
            # A schema begins with its operator's name.
            has_schema = "::" in name
            prove(fields["has_schema"] & 0xFF == has_schema, "an event's schema")
            text = fields["subject"] if has_schema else event + at["subject"]
            prove(has_text(text, name), "an event's name")
            prove(fields["thread"] == thread, "an event's thread")
            return fields | {"scope": fields["scope"] & 0xFF}

        fields: dict[str, int] = _first_event(numbers, work, look, inputs)
        return fields

    def enter_a_scope() -> None:
        with torch.autograd.profiler.record_function("keyway"):
            pass

    plain = torch.ones(1, device="cpu")
    x = torch.ones(1, device="cpu", requires_grad=True).neg()
    results = []
    forward = check(lambda: results.append(x.neg()), "aten::neg")
    # backward() would start autograd's threads, after which the program could not fork.
    node = results[0].grad_fn
    backward = check(lambda: node(plain), "NegBackward0")
    scope = check(enter_a_scope, "keyway")
    sequences = [event["sequence"] for event in (forward, backward, scope)]
    prove(sequences == [node._sequence_nr()] * 2 + [-1], "a sequence number")
    prove(
        (forward["forward_thread"], backward["forward_thread"]) == (0, thread), "a forward thread"
    )
    prove(len({forward["scope"], backward["scope"], scope["scope"]}) == 3, "an event's kind")
    counts = [
        check(lambda: probe(plain), _OPERATOR, wanted)["input_count"] for wanted in (False, True)
    ]
    prove(counts == [0, 9], "the number of inputs")
    return at | {"user_scope": scope["scope"]}


def _learn_values(torch: Any, numbers: dict[str, int], probe: Any) -> dict[str, int]:
    x = torch.ones(1, device="cpu")
    kinds = ("Tensor", "None", "int", "float", "bool", "str", "list", "device", "complex")
    size = _VALUE["value_size"]

    def look(event: int) -> dict[str, int]:
        values = {kind: word(event + numbers["inputs"]) + i * size for i, kind in enumerate(kinds)}
        prove((word(values["Tensor"]), word(values["int"])) == (x._cdata, 1234), "an input")
        prove(read(values["float"], 8) == struct.pack("d", 2.5), "a float")
        prove(read(values["bool"], 1) == b"\1", "a bool")
        prove(has_text(word(values["str"]) + _VALUE["string_characters"], "text"), "a string")
        first, end = struct.unpack("2q", read(word(values["list"]) + _VALUE["list_elements"], 16))
        prove(end - first == 2 * size and (word(first), word(first + size)) == (8, 9), "a list")
        tags = {f"tag_of_{kind}": read(at + _VALUE["tag"], 1)[0] for kind, at in values.items()}
        prove(len(set(tags.values())) == len(kinds), "an input's tag")
        prove(read(first + _VALUE["tag"], 1)[0] == tags["tag_of_int"], "an element's tag")
        return tags

    tags: dict[str, int] = _first_event(numbers, lambda: probe(x), look, inputs=True)
    return _VALUE | tags


def _learn_tensors(torch: Any) -> dict[str, int]:
    small = torch.empty(3, 5, 7, device="cpu")
    extents = find(read(small._cdata, 128), "a tensor's sizes", 3, 3, 5, 7)
    strides = read(small._cdata + extents + 8 * (1 + _INLINE_EXTENTS), 24)
    prove(strides == struct.pack("3q", *small.stride()), "a tensor's strides")
    large = torch.empty(1, 2, 1, 3, 1, 4, device="cpu")
    outside = read(word(large._cdata + extents + 8), 96)
    prove(outside == struct.pack("12q", *large.shape, *large.stride()), "a sixth dimension")

    # Two of the bits after the dtype say whether a tensor works out its own strides, or its sizes
    # too. The first is the only bit that both a subclass which does so and a sparse tensor have
    # set.
    dtype = extents + _EXTENTS_TO_DTYPE

    class Wrapper(torch.Tensor):  # type: ignore[misc]
        @classmethod
        def __torch_dispatch__(cls, *_: object, **__: object) -> object:
            return NotImplemented

    samples = [
        torch.Tensor._make_wrapper_subclass(Wrapper, (2,), dispatch_sizes_strides_policy=policy)
        for policy in (None, "strides", "sizes")
    ]
    samples.append(torch.empty(2, layout=torch.sparse_coo, device="cpu"))
    plain, own_strides, own_sizes, sparse = (word(each._cdata + dtype) % 2**64 for each in samples)
    bit = own_strides & sparse & ~plain
    is_proved = bit.bit_count() == 1 and [own_sizes & 3 * bit, plain & 3 * bit] == [2 * bit, 0]
    prove(is_proved, "what marks a tensor that has its own sizes")
    return {
        "extents": extents,
        "inline_extents": _INLINE_EXTENTS,
        "dtype": dtype,
        "policy": dtype,
        "custom_strides": bit,
        "custom_sizes": 2 * bit,
    }


def _learn_dtypes(torch: Any, library: ctypes.CDLL, offset: int) -> list[str]:
    table = ctypes.CFUNCTYPE(ctypes.c_uint64)(_address_of(library[_DTYPE_TABLE]))()
    names: list[str] = []
    # The last of PyTorch's own is that of an undefined tensor.
    while not names or not names[-1].startswith("nullptr"):
        # A view of a string has had its size and its address in either order.
        size, address = sorted(
            struct.unpack("2Q", read(table + len(names) * _DTYPE_SIZE + _DTYPE_NAME, 16))
        )
        prove(len(names) < 255, "the last dtype")
        names.append(read(address, size).decode())
    for dtype, name in ((torch.float32, "float"), (torch.float64, "double"), (torch.bool, "bool")):
        sample = torch.empty(1, dtype=dtype, device="cpu")
        prove(names[read(sample._cdata + offset, 1)[0]] == name, "a tensor's dtype")
    return [*names[:-1], ""]
