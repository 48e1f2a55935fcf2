"""Sends the user's own code to workers, whose machines do not have the user's files."""

import sys
import sysconfig
from typing import Any

import cloudpickle


def pickled_by_value(value: Any) -> bytes:
    """Pickle with the code of every module inside that is neither installed nor part of this package."""
    installed = (sys.prefix, sys.base_prefix, *map(sysconfig.get_path, ("purelib", "platlib")))
    registered = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] != "wsn_agents"
        and name not in registered
        and (fields := getattr(module, "__dict__", {})).get("__name__") == name
        and not (fields.get("__file__") or sys.prefix).startswith(installed)
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
