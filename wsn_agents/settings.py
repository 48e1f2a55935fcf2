"""The base of every table in a scenario file."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Settings(BaseModel):
    """Immutable, and strict about unknown keys, so that a typo never passes for a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _beside_scenario(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path.cwd())
    return (folder / path.expanduser()).resolve()


# A path in a scenario file is relative to that file.
ScenarioPath = Annotated[Path, AfterValidator(_beside_scenario)]
