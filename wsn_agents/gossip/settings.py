"""The `[gossip]` table."""

import sys
from typing import Any, Literal

from pydantic import Field, field_serializer, model_validator

from wsn_agents.settings import Settings


class GossipSettings(Settings):
    """How sensors agree on a mean and variance."""

    protocol: Any = Field("pdmm", description="a built-in name, `module:Class`, or an object from Python")
    weights: Literal["metropolis", "max-degree", "best-constant", "fdla", "fmmc"] | None = Field(
        None, description="for `linear` and `chebyshev` (metropolis); alone, it chooses `linear`"
    )
    options: dict[str, bool | int | float | str] = Field({}, description="the protocol's own options")
    scope: Literal["neighbourhood", "cluster", "network"] | None = Field(
        None, description="whose statistics to agree on (`cluster` in run, `network` in consensus)"
    )
    tolerance: float | None = Field(
        None, ge=1e-12, lt=1, description="relative accuracy to reach (1e-3 in run, 1e-6 in consensus)"
    )
    max_rounds: int = Field(
        100_000, ge=1, le=10**9, description="give up after this many rounds of one block"
    )
    stop: Literal["sensors", "observer", "never"] = Field(
        "sensors",
        description="who ends gossip: the sensors themselves, the observer at the tolerance, or nobody",
    )

    @model_validator(mode="before")
    @classmethod
    def _imply_linear(cls, table: Any) -> Any:
        return {"protocol": "linear", **table} if isinstance(table, dict) and table.get("weights") else table

    @field_serializer("protocol")
    def _name(self, protocol: Any) -> str:
        """An object is written as its class's file and name, from which the scenario can run again."""
        if isinstance(protocol, str):
            return protocol
        kind = protocol if isinstance(protocol, type) else type(protocol)
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        own = file and not kind.__module__.startswith("wsn_agents.")
        return f"{file if own else kind.__module__}:{kind.__qualname__}"
