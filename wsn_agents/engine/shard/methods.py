"""Lets a caller name the work of a distant object by the method itself, which a type checker can follow."""

from collections.abc import Callable
from typing import Any

Method = Callable[..., Any]  # as it stands in its class, such as `Motes.sample`


def owner_of(method: Method, *parts: Any) -> Any:
    return next(part for part in parts if getattr(type(part), method.__name__, None) is method)
