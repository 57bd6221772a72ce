"""The kinds of number that settings take. pydantic checks them whenever settings are made."""

from __future__ import annotations

from typing import Annotated

from pydantic import ConfigDict, Field

#: Settings refuse a key that they do not know.
CLOSED = ConfigDict(extra="forbid")

Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[Finite, Field(gt=0)]
NotNegative = Annotated[Finite, Field(ge=0)]
#: It may be infinite, as the upper bound of a cut may.
Threshold = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(strict=True, ge=0)]
PositiveCount = Annotated[int, Field(strict=True, ge=1)]
