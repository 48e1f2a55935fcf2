"""Where sigma is not stated, sensors first ask around whether there is any noise to filter.

One sensor's samples often look noisy by chance. So one whose do asks its neighbours for their evidence, a
byte for each type, and begins to share only if the sum for some type still points to noise.
"""

from typing import Any, NamedTuple

from wsn_agents.gossip.epidemic import Spreader
from wsn_agents.gossip.telling import Teller
from wsn_agents.radio.air import CONTROL
from wsn_agents.radio.said import Said

_STEPS = 8  # of a byte, to a standard error
_DECIDES_IN = 3  # the answers are in by then, and it begins an epidemic's cycle


class Evidence(NamedTuple):
    by_type: tuple[int, ...]
    asks: bool


class Poll:
    """Stands before a sensor's program, which has not begun."""

    def __init__(self, program: Spreader | Teller, evidence: list[float]) -> None:
        """`evidence` is the noise's variance by type, in standard errors."""
        self.program, self.own = (
            program,
            tuple(round(min(max(_STEPS * each, -127), 127)) for each in evidence),
        )
        self.total, self.suspects = self.own, max(evidence) > 1 and bool(program.neighbours)
        self.due, self.has_spoken = self.suspects, False

    def hear(self, sender: int, message: Any) -> None:
        if isinstance(message, Evidence):
            self.total = tuple(map(sum, zip(self.total, message.by_type, strict=True)))
            self.due |= message.asks and not self.has_spoken
        else:
            self.program.hear(sender, message)

    def speak(self, turn: int) -> list[Said]:
        if self.suspects and turn >= _DECIDES_IN:
            self.suspects = False
            if max(self.total) > 0 and not self.program.awake:
                self.program.wake()
        said = [Said(Evidence(self.own, self.suspects), 1 + len(self.own), CONTROL)] if self.due else []
        self.due, self.has_spoken = False, self.has_spoken or self.due
        return said + self.program.speak(turn)

    @property
    def silent(self) -> bool:
        return self.program.silent and not (self.due or self.suspects)
