"""What a task of the live benchmark consists of."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from random import Random
from typing import Any, ClassVar


class Task(ABC):
    """One run of a task. The seed draws its names and figures, so that a model cannot know them beforehand.

    The agent reaches the task's world through one program in its folder. The world's state is in this object, where
    the agent cannot read it, so whatever the program has printed can only be remembered.
    """

    program: ClassVar[str]
    instructions: ClassVar[str]
    """The project's AGENTS.md, which the agent sends with every request."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.random = folder, Random(seed)

    @abstractmethod
    def turns(self) -> list[str]:
        """What the user says, in order."""

    @abstractmethod
    def answer(self, arguments: list[str]) -> str:
        """What the program prints for these arguments."""

    @abstractmethod
    def checks(self) -> dict[str, bool]:
        """Whether each check holds. Each needs something from an earlier turn."""

    def written(self, name: str) -> dict[str, Any]:
        """The JSON object that the agent was asked to write, or an empty one if it wrote none."""
        try:
            value = json.loads((self.folder / name).read_bytes())
        except (OSError, ValueError):
            return {}
        return value if isinstance(value, dict) else {}
