"""Checks the arguments that keyway.profile shares with torch.profiler.profile."""

import sys
from collections.abc import Iterable
from typing import Any

# Those that keyway lacks, and the advice to give for each.
UNSUPPORTED = {
    "execution_trace_observer": "start and stop the observer yourself, around the profile",
}


def refuse(name: str, advice: str) -> ValueError:
    """The error for something that keyway.profile lacks."""
    return ValueError(f"keyway.profile does not support {name}: {advice}.")


def check_experimental_config(config: Any) -> None:
    """Raises unless it asks only for what keyway always does: stacks on events, and all threads."""
    kind = type(config)
    harmless = [{}, {"verbose": True}]
    if "profile_all_threads" in (kind.__init__.__doc__ or ""):
        harmless += [each | {"profile_all_threads": True} for each in harmless]
    if all(config.__getstate__() != kind(**each).__getstate__() for each in harmless):
        raise refuse("this experimental_config", "leave it out, or use torch.profiler")


def names_of(activities: Iterable[Any]) -> set[str]:
    """ "CPU" and "CUDA", as far as they are among these ProfilerActivities."""
    names = {getattr(activity, "name", repr(activity)) for activity in activities}
    if names & {"CPU", "CUDA"} and names - {"CPU", "CUDA"}:
        # Portable code asks for every accelerator, and PyTorch ignores those that are absent.
        profiler = sys.modules["torch"].profiler
        present = {each.name for each in profiler.supported_activities()} | {"CPU", "CUDA"}
        names -= set(profiler.ProfilerActivity.__members__) - present
    if others := names - {"CPU", "CUDA"}:
        raise ValueError(
            f"keyway.profile records CPU and CUDA, and not {', '.join(sorted(others))}."
        )
    return names


def activities_with(device: str | None) -> set[Any]:
    """The ProfilerActivities of a profile that names none."""
    kinds = sys.modules["torch"].profiler.ProfilerActivity
    return {kinds.CPU, kinds.CUDA} if device == "cuda" else {kinds.CPU}


def device_of(device: object, activities: Iterable[Any] | None, can_have_one: bool) -> str:
    """The kind of device to record, or "" for none. By default, PyTorch's GPU if it has one."""
    if device:
        # A torch.device or "cuda:1" will do, since every device of a kind is recorded.
        kind = str(device).partition(":")[0]
        return "" if kind == "cpu" else kind
    if activities:
        return "cuda" if "CUDA" in names_of(activities) else ""
    return "cuda" if can_have_one and sys.modules["torch"].cuda.is_available() else ""
