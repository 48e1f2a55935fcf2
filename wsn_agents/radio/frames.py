"""How a message is cut into frames, and how long they are on the air. `rules` is a row of `Air.rules`."""

from typing import Any

from wsn_agents.radio.air import MICROSECOND

# IEEE 802.15.4 at 2.4 GHz: 6 bytes of preamble and length, then at most 127 of header, payload and checksum.
BYTE_TIME = 32 * MICROSECOND
PREAMBLE_BYTES, HEADER_BYTES, ACK_BYTES = 6, 17, 11
WHOLE_BYTES = 127 + PREAMBLE_BYTES - HEADER_BYTES
PIECE_BYTES = WHOLE_BYTES - 4  # a frame of a longer message must say where it belongs
LONGEST_MESSAGE = 2**30


def frame_count(rules: Any, size: int) -> int:
    return 1 if size <= rules.whole_bytes else (size + rules.piece_bytes - 1) // rules.piece_bytes


def message_time(rules: Any, size: int, frames: int) -> int:
    """The air time of all the frames of a message."""
    return frames * rules.setup_time + int((size + frames * _overhead(rules, frames)) * rules.byte_time + 0.5)


def frame_time(rules: Any, size: int, frames: int, piece: int) -> int:
    """The air time of one frame of a message, on an IEEE 802.15.4 radio."""
    payload = size if frames == 1 else min(size - piece * rules.piece_bytes, rules.piece_bytes)
    return (payload + _overhead(rules, frames)) * BYTE_TIME


def _overhead(rules: Any, frames: int) -> int:
    return rules.header_bytes + (rules.whole_bytes - rules.piece_bytes if frames > 1 else 0)
