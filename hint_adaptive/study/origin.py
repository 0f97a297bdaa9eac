"""Where a study's runs came from, for its report."""

import datetime
from functools import cache
from importlib.metadata import version

from pydantic import Field

from hint_adaptive.study.validation import Frozen


@cache
def installed_version() -> str:
    return version("hint-adaptive")


class Origin(Frozen):
    model: str = Field(description="Its name only: no folder, address or argument, since reports are shared.")
    version: str = Field(default_factory=installed_version)
    date: datetime.date = Field(default_factory=datetime.date.today)
