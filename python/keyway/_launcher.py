"""Runs a program in this interpreter, so that it sees what it would under `python` itself."""

import builtins
import importlib.machinery
import linecache
import os
import pkgutil
import runpy
import sys
import types
from pathlib import Path
from typing import NamedTuple


class Program(NamedTuple):
    option: str | None  # "-m", "-c", or None for a path or "-".
    name: str  # The module, the code or the path.
    arguments: list[str]


def parse(words: list[str]) -> Program:
    """Reads Python's own forms of a command line, or raises ValueError."""
    first, *rest = words
    if first[:2] in ("-m", "-c"):
        name, *arguments = [first[2:], *rest] if first[2:] else rest
        return Program(first[:2], name, arguments)
    if first.startswith("-") and first != "-":
        raise ValueError(first)
    return Program(None, first, rest)


def run(program: Program) -> None:
    """Runs it as a new __main__, which stays in place for exit handlers and for other threads."""
    main = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __loader__=importlib.machinery.BuiltinImporter)
    if "__annotations__" in vars(sys.modules["__main__"]):
        main.__annotations__ = {}
    sys.modules["__main__"] = main
    sys.argv = [program.option or program.name, *program.arguments]
    try:
        _execute(program, vars(main))
    except SystemExit:
        raise
    except BaseException:
        _hide_own_frames()
        raise


def _search_first(folder: str) -> None:
    # `python -m keyway` has put the working folder there.
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _execute(program: Program, namespace: dict[str, object]) -> None:
    # This is the function that Python itself calls for -m, and for a folder or a zip file.
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    path = os.path.join(os.getcwd(), program.name)  # noqa: PTH109, PTH118  # Python keeps any "./".
    if program.option == "-m":
        run_module(program.name)
    elif program.option == "-c":
        _search_first("")
        code = compile(program.name, "<string>", "exec")
        # From 3.13 on, tracebacks show the lines of such code.
        if register := getattr(linecache, "_register_code", None):
            register(code, program.name, "<string>")
        exec(code, namespace)
    elif program.name == "-":
        _search_first("")
        namespace.update(__file__="<stdin>", __cached__=None)
        exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec"), namespace)
    elif pkgutil.get_importer(path) is not None:
        sys.path[: int(not sys.flags.safe_path)] = [path]
        run_module("__main__", False)
    else:
        _search_first(str(Path(path).resolve().parent))
        if path.endswith(".pyc"):
            compiled = importlib.machinery.SourcelessFileLoader("__main__", path)
            namespace.update(__file__=path, __cached__=None, __loader__=compiled)
            exec(compiled.get_code("__main__") or "", namespace)
        else:
            loader = importlib.machinery.SourceFileLoader("__main__", path)
            namespace.update(__file__=path, __cached__=None, __loader__=loader)
            exec(compile(Path(path).read_bytes(), path, "exec"), namespace)


def _hide_own_frames() -> None:
    # The exception must go on to the interpreter, which knows how to end the process for it. It
    # gains the launcher's frames on the way, so they are taken off as it is printed.
    print_exception = sys.excepthook

    def print_without_launcher(
        kind: type[BaseException], error: BaseException, traceback: types.TracebackType | None
    ) -> None:
        sys.excepthook = print_exception
        entry = traceback
        while entry is not None:
            if entry.tb_frame.f_code is _execute.__code__:
                traceback = entry.tb_next
            entry = entry.tb_next
        print_exception(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = print_without_launcher
