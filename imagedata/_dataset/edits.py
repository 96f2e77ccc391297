"""Notices when a transform is edited in place, after our steps were made from it."""

from typing import Any

from imagedata.transforms._containers import library_of

# Their steps are translated into ours. Any other object runs as it is, so an edit to it takes effect by itself.
_TRANSLATED = ("torchvision", "timm")


class Snapshot:
    """Shallow copies of all lists, dicts and steps in a transform. Comparing them takes microseconds."""

    def __init__(self, transform: Any) -> None:
        self._steps: list[Any] = []
        self._containers: list[list[Any] | dict[Any, Any]] = []
        self._collect(transform, set())
        self._copies = [container.copy() for container in self._list_contents()]

    def is_outdated(self) -> bool:
        try:
            return self._list_contents() != self._copies
        except (ValueError, RuntimeError):  # an array or a tensor was replaced, and has no plain truth value
            return True

    def _list_contents(self) -> list[Any]:
        return [*map(vars, self._steps), *self._containers]

    def _collect(self, value: Any, seen: set[int]) -> None:
        if id(value) in seen:
            return
        seen.add(id(value))
        if isinstance(value, list | dict):
            self._containers.append(value)
        elif _is_translated(value) and hasattr(value, "__dict__"):
            self._steps.append(value)
            value = vars(value)
        elif not isinstance(value, tuple):
            return
        for item in value.values() if isinstance(value, dict) else value:
            self._collect(item, seen)


def _is_translated(value: Any) -> bool:
    """Whether this is an object of torchvision or timm, or a container of torch's that may hold such."""
    kind = type(value)
    return kind.__name__ in ("Sequential", "ModuleList") or library_of(kind) in _TRANSLATED
