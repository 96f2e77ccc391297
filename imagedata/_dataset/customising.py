"""Detects how users subclass, wrap and assign to our objects, so that none of their changes is ignored in silence."""

import functools
import itertools
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from imagedata._call_stack import walk_stack

_OURS = ("imagedata.", "chainer.", "torch.")
_ON_LABELS = "To change labels, pass them to open as labels=, such as a list of (key, label)."
_ON_SAMPLES = "To choose samples, call subset()."
_DATASET_ADVICE = {
    "labels": _ON_LABELS,
    "targets": _ON_LABELS,
    "target_transform": f"{_ON_LABELS} imagedata.torch.ImageFolder takes a target_transform.",
    "samples": _ON_SAMPLES,
    "imgs": _ON_SAMPLES,
}


class GuardedAttributes:
    """Python stores any attribute, so a setting that nothing reads would otherwise seem to have worked."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and (advice := self._advise_on_assignment(name, value)):
            raise AttributeError(
                f"assigning {name} would not change what this {type(self).__name__} delivers. {advice}"
            )
        super().__setattr__(name, value)

    def _advise_on_assignment(self, name: str, value: Any) -> str | None:
        """What to do instead, or None if the assignment does all that its author can expect."""
        raise NotImplementedError


class FixedOptions(GuardedAttributes):
    """Refuses a new value for an option that takes effect only when the object is made."""

    def _fix_options(self, **options: Any) -> None:
        self._options = options

    def _advise_on_assignment(self, name: str, value: Any) -> str | None:
        options = vars(self).get("_options", {})
        if name not in options or value is options[name] or _are_equal(value, options[name]):
            return None
        return f"Make a new one with {name}=."


def advise_on_dataset(dataset: Any, name: str, value: Any, labels: Callable[[], Any]) -> str | None:
    """Advice for an assignment to a dataset that has no effect, or None.

    `labels` gives the delivered labels. Assigning a copy of them is harmless, and many libraries want one as
    `targets`.
    """
    if name not in _DATASET_ADVICE or value is None or subclass_reads(dataset, name):
        return None
    return None if name in ("labels", "targets") and _are_equal(value, labels()) else _DATASET_ADVICE[name]


def overrides(instance: Any, *methods: str) -> bool:
    """Whether a user's subclass has its own version of one of these."""
    return any(name in methods for name, _ in _walk_users_attributes(type(instance)))


def subclass_reads(instance: Any, attribute: str) -> bool:
    """Whether a user's subclass makes its own samples, and names this attribute in a method other than __init__.

    Such a subclass often keeps its own `transform` or `labels`, under the names that we also act on or refuse. Only
    its code tells whether it does, and that must be known before its first sample is made.
    """
    methods = (method for name, method in _walk_users_attributes(type(instance)) if name != "__init__")
    return overrides(instance, "__getitem__", "__getitems__", "get_example") and any(
        _mentions(getattr(method, "__code__", None), attribute) for method in methods
    )


class batch_getter:
    """Decorates ``__getitems__``, which a DataLoader prefers, so that it never bypasses a user's ``__getitem__``."""

    def __init__(self, method: Callable[..., list[Any]]) -> None:
        self._method = method

    def __get__(self, dataset: Any, owner: type | None = None) -> Callable[..., list[Any]]:
        if dataset is None:
            return self._method
        if (wrapper := _find_forwarding_wrapper(dataset)) is not None:
            return functools.partial(_fetch_one_by_one, wrapper)
        if overrides(dataset, "__getitem__") and not overrides(dataset, "__getitems__"):
            return functools.partial(_fetch_one_by_one, dataset)
        return types.MethodType(self._method, dataset)


def _find_forwarding_wrapper(dataset: Any) -> Any:
    """The outermost object with a ``__getitem__`` whose ``__getattr__`` is asking on behalf of someone else.

    A wrapper that forwards unknown attributes hands out our ``__getitems__`` as its own, and only the stack shows it.
    """
    found = None
    for frame in itertools.islice(walk_stack(), 2, None):  # past this function and the descriptor
        code = frame.f_code
        if code.co_name not in ("__getattr__", "__getattribute__") or not code.co_argcount:
            break
        wrapper = frame.f_locals[code.co_varnames[0]]
        if wrapper is not dataset and hasattr(type(wrapper), "__getitem__"):
            found = wrapper
    return found


def _fetch_one_by_one(dataset: Any, indices: Any) -> list[Any]:
    return [dataset[i] for i in indices]


def _walk_users_attributes(kind: type) -> Iterator[tuple[str, Any]]:
    for cls in kind.__mro__:
        if not cls.__module__.startswith(_OURS) and cls.__module__ not in ("builtins", "typing"):
            yield from vars(cls).items()


def _mentions(code: Any, name: str) -> bool:
    return isinstance(code, types.CodeType) and (
        name in code.co_names or any(_mentions(inner, name) for inner in code.co_consts)
    )


def _are_equal(first: Any, second: Any) -> bool:
    try:
        return np.array_equal(first, second)
    except (TypeError, RuntimeError):  # such as a tensor on a GPU
        return False
