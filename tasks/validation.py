"""Settings that are checked when made, and complain in one line."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

_SHOWN = 5  # faults


class Checked(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, values: Any, source: object = None) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = [cls._fault(fault) for fault in error.errors()[:_SHOWN]]
            raise ValueError(f"{f'{source}: ' if source else ''}{'; '.join(faults)}.") from error

    @classmethod
    def _fault(cls, fault: Any) -> str:
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1:
            message = f"no such key (choose from {', '.join(cls.model_fields)})"
        return ": ".join([*map(str, fault["loc"]), message])
