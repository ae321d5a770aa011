"""Options that are checked when given, with pydantic's complaints put into plain words."""

from typing import Any

from pydantic import BaseModel, ValidationError

from pricezoo.errors import InputError, suggestion


class Options(BaseModel, frozen=True, extra="forbid"):
    """An immutable record of keywords, which raises `InputError` for any that it cannot use."""

    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise _explain(error, type(self)) from None


def _explain(error: ValidationError, kind: type[BaseModel]) -> InputError:
    """Return the error to raise for the first problem."""
    problem = error.errors()[0]
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        return cause
    unknown = [found["loc"] for found in error.errors() if found["type"] == "extra_forbidden"]
    if unknown and len(unknown[0]) == 1:
        hint = suggestion(unknown[0][0], kind.model_fields)
        return InputError(f"{kind.__name__} has no option {unknown[0][0]!r}. {hint}")
    if problem["type"] == "missing":
        return InputError(f"{kind.__name__} needs {problem['loc'][0]}=.")
    return InputError(f"Cannot use {problem['loc'][0]}={problem['input']!r}. {problem['msg']}.")
