"""What every way of exploring has in common."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from bellmark.learning.space import Space


class Exploration(ABC):
    """A user's choice of how to explore."""

    restarts_itself: ClassVar[bool] = False
    """Whether its explorer knows for itself when to give an episode up."""

    @abstractmethod
    def explorer(self, space: Space) -> Any:
        """A `record` with the methods of `Explorer`."""
