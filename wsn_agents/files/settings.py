"""The options of the readings reader. Each is needed only where a file does not speak for itself."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from wsn_agents.errors import InputError
from wsn_agents.settings import Settings


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


REPEATABLE = ("time_column", "missing", "not_missing")


class ReadingsFormat(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # as in `node_column = 3` and `missing = -999`

    time_column: Annotated[str, BeforeValidator(_joined)] | None = Field(
        default=None, description="Column of time stamps, by name or number; 'DATE,CLOCK' joins several"
    )
    node_column: str | None = Field(default=None, description="Column of node ids")
    type_column: str | None = Field(
        default=None, description="Column that names each reading's type (long layout)"
    )
    value_column: str | None = Field(default=None, description="Column that holds each reading (long layout)")
    layout: Literal["rows", "long", "wide"] | None = Field(
        default=None, description="rows: a column per type; long: a row per reading; wide: a column per node"
    )
    step: float | None = Field(
        default=None,
        ge=1e-6,
        le=1e9,
        description="Seconds between slots (default: found from the time stamps)",
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="Order of day, month and year in dates such as 01/02/2024"
    )
    time_format: str | None = Field(
        default=None, description="Spelling of the times, for strptime, such as '%Y %j %H'"
    )
    time_unit: Literal["slot", "s", "ms", "us", "ns", "excel"] | None = Field(
        default=None,
        description="What numeric times are: slot numbers, Unix time in this unit, or spreadsheet days",
    )
    timezone: str | None = Field(default=None, description="Zone of the time stamps, such as Europe/Paris")
    decimal: Literal[".", ","] | None = Field(
        default=None, description="Decimal mark in numbers such as 1,234"
    )
    missing: Annotated[tuple[str, ...], BeforeValidator(_listed)] | None = Field(
        default=None, description="The logger's own marks for no reading, such as -200 or ERR"
    )
    not_missing: Annotated[tuple[float, ...], BeforeValidator(_listed)] | None = Field(
        default=None, description="Customary marks for no reading, such as 999, that are true readings here"
    )
    sheet: str | None = Field(
        default=None, description="Name of the workbook's sheet that holds the readings"
    )
    encoding: str | None = Field(default=None, description="Encoding of a text file (default: UTF-8)")


def option(name: str) -> str:
    """An option as a message names it: for the command line, and for Python or a scenario."""
    return f"--{name.replace('_', '-')} ({name} in Python or under [data])"


def format_from(options: dict[str, Any]) -> ReadingsFormat:
    """The format that a function's keyword arguments describe."""
    try:
        return ReadingsFormat(**options)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if name not in ReadingsFormat.model_fields:
            known = ", ".join(ReadingsFormat.model_fields)
            raise InputError(f"There is no option {name!r}. The reader's options are {known}.") from None
        raise InputError(f"{option(name)} cannot be {problem['input']!r}. {problem['msg']}.") from None
