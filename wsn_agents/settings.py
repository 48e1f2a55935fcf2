"""The base of every table in a scenario file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, field_validator

# Within these, a setting's square and reciprocal are finite, and a count of its steps fits in 64 bits.
_LARGEST, _SMALLEST = 1e15, 1e-100
# These are never counted in steps: they are in the readings' units, or only compared or hashed.
_UNCOUNTED = ("value", "noise", "sigma", "not_missing", "range", "battery_j", "options", "seed")
_LARGEST_UNCOUNTED = 1e100


class Settings(BaseModel):
    """Immutable, and strict about unknown keys, so that a typo never passes for a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="wrap")
    @classmethod
    def _real_numbers(cls, given: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        value, name = validate(given), str(info.field_name)
        if not _takes_anything(cls.model_fields[name].annotation):
            _check_numbers(given, value, _LARGEST_UNCOUNTED if name in _UNCOUNTED else _LARGEST)
        # Only a setting that must not be 0 is ever divided by.
        is_divisor = any(getattr(rule, "gt", None) == 0 for rule in cls.model_fields[name].metadata)
        if is_divisor and isinstance(value, float) and value < _SMALLEST:
            raise ValueError(f"{value:g} is too close to 0; keep it above {_SMALLEST:g}")
        return value


def _takes_anything(annotation: Any) -> bool:
    return annotation is Any or any(map(_takes_anything, get_args(annotation)))


def _check_numbers(given: Any, value: Any, largest: float) -> None:
    """Refuse a boolean that was taken for a number, and a number that would overflow."""
    if isinstance(value, dict):
        for key, item in value.items():
            _check_numbers(given.get(key) if isinstance(given, dict) else None, item, largest)
    elif isinstance(value, tuple | list):
        is_alike = isinstance(given, tuple | list) and len(given) == len(value)
        for given_item, item in zip(given if is_alike else value, value, strict=True):
            _check_numbers(given_item, item, largest)
    elif type(value) in (int, float):
        if type(given).__name__ == "bool":  # Python's or NumPy's
            raise ValueError(f"{str(given).lower()} is not a number; give one")
        if abs(value) > largest:
            raise ValueError(f"the number is too large; keep its size within {largest:.3g}")


def _beside_scenario(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path.cwd())
    return (folder / path.expanduser()).resolve()


# A path in a scenario file is relative to that file.
ScenarioPath = Annotated[Path, AfterValidator(_beside_scenario)]
