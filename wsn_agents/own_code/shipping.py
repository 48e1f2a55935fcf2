"""Sends the user's own code to workers, whose machines do not have the user's files."""

import sys
import threading
from typing import Any

import cloudpickle

from wsn_agents.own_code.locate import is_users_own

_registering = threading.RLock()  # cloudpickle has one registry for all threads, and pickles may nest


def pickled_by_value(value: Any) -> bytes:
    """Pickle with the code of every module inside that is neither installed nor part of this package."""
    with _registering:
        return _pickled(value)


def _pickled(value: Any) -> bytes:
    registered = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for name, module in list(sys.modules.items())
        if is_users_own(name, module) and name not in registered
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


class ByValue:
    """For a dataclass that may hold a user's objects: it takes their code along wherever it is sent."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (type(self), pickled_by_value(vars(self)))


def _unpack(kind: type, fields: bytes) -> Any:
    return kind(**cloudpickle.loads(fields))
