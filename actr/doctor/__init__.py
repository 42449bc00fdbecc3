"""`actr doctor`: what this installation lacks, and whether a model gives the right shape."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "absent", "FAILED"]
    """An absent part is optional. A failed one is installed but broken."""
    text: str

    def __str__(self) -> str:
        return f"{self.state:7}{self.text}"
