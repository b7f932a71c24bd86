"""All that keyway knows of CPython's internals, and the self-test that proves it.

Stacks are read without the GIL, so not through Python's own API (native/interpreter_frames.h). Each
offset is found by making a sample whose value is known, and looking for that value. Then the native
reader must agree with Python about this very stack.
"""

import _thread
import ctypes
import struct
import sys
import types
from collections.abc import Iterator

from keyway import _native
from keyway._peek import UnprovedError, find, prove, read, word

# A frame object has the address of the interpreter's frame after its own header and `f_back`.
_INTERPRETER_FRAME = object.__basicsize__ + 8
# A string, like bytes, has its length after its header. Then comes its hash, and then its state.
_TEXT_LENGTH = object.__basicsize__
_TEXT_STATE = _TEXT_LENGTH + 16


def prove_and_enable() -> None:
    """Makes stacks readable, or raises and leaves them empty."""
    if "t" in sys.abiflags:
        raise UnprovedError("each thread of a free-threaded Python has its own copy of the code")
    numbers = _learn_threads() | _learn_code() | _learn_text() | _learn_frames(object())
    _native.set_frame_layout(numbers, sorted(_hidden_codes(numbers)))
    _native.set_stacks_readable(True)
    try:
        _compare_stacks()
    except BaseException:
        _native.set_stacks_readable(False)
        raise


def _outwards(frame: types.FrameType | None) -> Iterator[types.FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _learn_code() -> dict[str, int]:
    size = types.CodeType.__basicsize__
    code, later = (
        _learn_code.__code__.replace(co_qualname="a sample", co_firstlineno=123456789)
        for _ in range(2)
    )
    data = read(id(code), size)
    halves, later_halves = (
        memoryview(read(id(each), size)).cast("I").tolist() for each in (code, later)
    )
    prove(code.co_firstlineno in halves, "a function's first line")
    # From 3.12 on, each new code object gets the next number. Without one, the reader compares
    # contents.
    versions = [
        4 * i
        for i in range(object.__basicsize__ // 4, len(halves))
        if later_halves[i] == halves[i] + 1
    ]
    table = code.co_linetable
    prove(word(id(table) + _TEXT_LENGTH) == len(table), "the size of some bytes")
    bytes_data = read(id(table), sys.getsizeof(table)).find(table)
    prove(bytes_data > 0, "some bytes")
    return {
        "bytes_data": bytes_data,
        "type": find(data, "an object's type", id(types.CodeType)),
        "code_type": id(types.CodeType),
        "bytecode": size,
        "version": versions[0] if len(versions) == 1 else 0,
        "first_line": 4 * halves.index(code.co_firstlineno),
        "function": find(data, "a function's name", id(code.co_qualname)),
        "file": find(data, "a function's file", id(code.co_filename)),
        "line_table": find(data, "a function's lines", id(code.co_linetable)),
    }


def _learn_text() -> dict[str, int]:
    starts = []
    for character, width, encoding in (
        ("a", 1, "ascii"),
        ("é", 1, "latin-1"),
        ("步", 2, "utf-16-le"),
    ):
        sample = "".join([character] * 32)
        state = read(id(sample) + _TEXT_STATE, 1)[0]
        prove(state & 0x7C == width << 2 | 32 | sample.isascii() << 6, "a string's kind")
        prove(word(id(sample) + _TEXT_LENGTH) == len(sample), "a string's length")
        starts.append(read(id(sample), sys.getsizeof(sample)).find(sample.encode(encoding)))
    prove(starts[0] > 0 and starts[1] == starts[2] > 0, "a string's characters")
    return {
        "text_length": _TEXT_LENGTH,
        "text_state": _TEXT_STATE,
        "ascii_data": starts[0],
        "wide_data": starts[1],
    }


def _thread_state() -> int:
    return int(ctypes.PYFUNCTYPE(ctypes.c_uint64)(("PyThreadState_Get", ctypes.pythonapi))())


def _learn_threads() -> dict[str, int]:
    # The states of threads are in a list, and begin with their two links. The reader proves each
    # link as it goes. Without this offset, it knows only the threads that have run an operator.
    words = struct.unpack("32Q", read(_thread_state(), 256))
    own_id = _thread.get_native_id()
    return {"thread_id": 8 * words.index(own_id) if words.count(own_id) == 1 else 0}


def _learn_frames(sample: object) -> dict[str, int]:
    frame = sys._getframe()
    own, callers = (word(id(each) + _INTERPRETER_FRAME) for each in (frame, frame.f_back))
    state = _thread_state()
    # These call the native function directly, so that this frame is the current one.
    thread, data, offset = _native.peek(state, 128), _native.peek(own, 96), frame.f_lasti
    words = struct.unpack("12Q", data)
    prove(id(sample) in [each & ~3 for each in words], "a frame's first variable")
    code, bytecode = id(frame.f_code), id(frame.f_code) + types.CodeType.__basicsize__
    prove(code in [each & ~3 for each in words], "a frame's code")
    instructions = [8 * i for i, each in enumerate(words) if bytecode < each < bytecode + offset]
    prove(len(instructions) == 1, "a frame's instruction")
    numbers = {
        "code": 8 * [each & ~3 for each in words].index(code),
        "first_local": 8 * [each & ~3 for each in words].index(id(sample)),
        "instruction": instructions[0],
        "frame_holder": 0,
    }
    if own in struct.unpack("16Q", thread):
        numbers["current_frame"] = find(thread, "the current frame", own)
    else:  # Before 3.13, it is in a holder that the thread's state points to.
        for i, address in enumerate(struct.unpack("16Q", thread)):
            holder = _native.peek(address, 16)
            if len(holder) == 16 and own in struct.unpack("2Q", holder):
                numbers |= {"frame_holder": 8 * i, "current_frame": find(holder, "a frame", own)}
        prove(numbers["frame_holder"], "the current frame")
    # Under a debugger, the interpreter puts a frame of its own between a caller and its callee.
    for i, address in enumerate(words):
        if callers in (address, *struct.unpack("Q", _native.peek(address + 8 * i, 8) or bytes(8))):
            return numbers | {"previous": 8 * i}
    raise UnprovedError("a frame's caller is not where keyway looks for it")


def _hidden_codes(numbers: dict[str, int]) -> set[int]:
    """The code of the frames that the interpreter adds for a call from C and around an __init__."""
    hidden = set()

    class Sample:
        def __init__(self, looks: bool) -> None:
            if not looks:
                return
            visible = [word(id(each) + _INTERPRETER_FRAME) for each in _outwards(sys._getframe())]
            frame, known = visible[0], set(visible)
            while frame != 0:
                if frame not in known:
                    hidden.add(word(frame + numbers["code"]) & ~3)
                known.discard(frame)
                frame = word(frame + numbers["previous"])
            prove(not known, "a frame's caller")

    # The frame around an __init__ comes only once the call has been made often enough.
    for count in range(100):
        Sample(count == 99)
    prove(len(hidden) <= 4, "the interpreter's own code")
    return hidden


def _compare_stacks() -> None:
    def describe(frame: types.FrameType) -> str:
        return f"{frame.f_code.co_filename}({frame.f_lineno}): {frame.f_code.co_qualname}"

    def naïve_步() -> None:
        ours, frames = _native.current_frames(), [*_outwards(sys._getframe())][1:4]
        prove(ours[1:4] == [describe(frame) for frame in frames], "a stack")
        prove(ours[0].endswith(naïve_步.__qualname__), "a frame's name")

    naïve_步()
