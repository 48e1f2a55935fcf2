"""The `[energy]` table. The defaults are the W24TH mote of the sub-sampling paper's Table 1."""

from typing import Self

from pydantic import Field, model_validator

from wsn_agents.settings import Settings


class EnergySettings(Settings):
    battery_j: float = Field(27_000.0, gt=0, description="Battery capacity in joules (two 2.5 Ah AA cells)")
    voltage: float = Field(3.3, gt=0, description="Battery voltage")

    setup_s: float = Field(5e-4, ge=0, description="Seconds to wake up for a sample")
    mcu_a: float = Field(7.5e-3, ge=0, description="Current of the idle processor, in amperes")
    sleep_a: float = Field(1.3e-6, ge=0, description="Current of the sleeping processor")

    adc_a: float = Field(1.1e-3, ge=0, description="Current of the analogue-to-digital converter")
    climate_sample_s: float = Field(2e-5, ge=0, description="Seconds to read temperature and humidity")
    climate_active_a: float = Field(3e-4, ge=0, description="Current of that sensor while it is read")
    climate_off_a: float = Field(1.5e-7, ge=0, description="Current of that sensor asleep")
    light_sample_s: float = Field(1e-5, ge=0, description="Seconds to read the light sensor")
    light_active_a: float = Field(1.5e-4, ge=0, description="Current of the light sensor while it is read")
    light_off_a: float = Field(1e-8, ge=0, description="Current of the light sensor asleep")

    bits_per_sample: int = Field(16, ge=1, le=64, description="Bits stored and sent for one reading")
    store_s: float = Field(5.25e-5, ge=0, description="Seconds to write 16 bits to non-volatile memory")
    read_s: float = Field(5.25e-5, ge=0, description="Seconds to read 16 bits back")
    store_a: float = Field(7.5e-3, ge=0, description="Current while memory is written or read")

    radio_setup_s: float = Field(5e-3, ge=0, description="Seconds to set the radio up, for each packet")
    send_a: float = Field(3.1e-2, ge=0, description="Current while transmitting")
    receive_a: float = Field(1.8e-2, ge=0, description="Current while receiving")
    buffer_a: float = Field(1e-6, ge=0, description="Current to fill the radio's buffer")
    radio_off_a: float = Field(1e-5, ge=0, description="Current of the sleeping radio")
    bit_rate: float = Field(150_000.0, gt=0, description="Radio throughput in bits per second")
    packet_bytes: int = Field(127, ge=1, description="Largest packet, header included")
    header_bytes: int = Field(10, ge=0, description="Header of each packet")
    ack_bytes: int = Field(10, ge=0, description="Size of an acknowledgement")
    service_bytes: int = Field(117, ge=0, description="Payload of the service packet flooded in each block")
    beacon_bytes: int = Field(8, ge=0, description="Payload of a route request or its answer")
    retries: int = Field(30, ge=0, le=1000, description="Most repeats of an unacknowledged packet on a hop")

    @model_validator(mode="after")
    def _leave_room_for_a_payload(self) -> Self:
        if self.header_bytes >= self.packet_bytes:
            raise ValueError(
                f"a header of {self.header_bytes} bytes leaves no room in a packet of {self.packet_bytes}; "
                "raise energy.packet_bytes or lower energy.header_bytes"
            )
        return self

    @property
    def payload_bytes(self) -> int:
        """What one packet can carry."""
        return self.packet_bytes - self.header_bytes

    @property
    def sensors_off_a(self) -> float:
        """Both sensors are on the board, whichever types are read."""
        return self.climate_off_a + self.light_off_a
