import pytest

from wsn_agents.files.readings import read_readings
from wsn_agents.files.settings import ReadingsFormat


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read its readings."""

    def read(content, name="readings.csv", types=None, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_readings(tmp_path / name, ReadingsFormat(**options), types)

    return read
