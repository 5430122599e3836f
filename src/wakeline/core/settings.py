"""Named values that users change with `--set NAME=VALUE`."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from wakeline.errors import InputError

Settings = Mapping[str, Any]
"""A value for every declared setting: a float, or text where the setting has choices."""


@dataclass(frozen=True)
class Setting:
    name: str
    default: float | str
    meaning: str
    choices: tuple[str, ...] = ()
    """The values of a text setting. Without any, it is a finite number, zero or more."""

    def parse(self, value: object) -> float | str:
        text = str(value).strip().lower()
        if self.choices:
            if text not in self.choices:
                raise InputError(
                    f"{self.name} cannot be {value!r}; choose from {', '.join(self.choices)}."
                )
            return text
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not 0 <= number <= 1e9:
            raise InputError(f"{self.name} cannot be {value!r}; give a number from 0 to 1e9.")
        return number


def resolve(declared: Iterable[Setting], given: Mapping[str, object]) -> dict[str, float | str]:
    """Every setting's value: the given one, checked, or else its default."""
    by_name = {setting.name: setting for setting in declared}
    for name in given:
        if name not in by_name:
            close = difflib.get_close_matches(name, by_name, n=1)
            cure = f"did you mean {close[0]}?" if close else "`wakeline settings` lists them."
            raise InputError(f"There is no setting called {name!r}; {cure}")
    return {name: item.parse(given.get(name, item.default)) for name, item in by_name.items()}
