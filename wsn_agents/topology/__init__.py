"""Networks: layouts, links, clusters, weights, spectra and scripted change.

`wsn_agents.topology(...)` is also the Python function of `wsn topology`, so this package can be called.
"""

import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        from wsn_agents.commands.topology import topology

        return topology(*arguments, **keywords)


sys.modules[__name__].__class__ = _CallablePackage
