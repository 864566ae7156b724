"""Refuse input that is too large, before any work is spent on it."""

from typing import NamedTuple


class SizeLimit(NamedTuple):
    """The largest image that a method takes.

    Attributes
    ----------
    method : str
        The subject of the error, such as "a hierarchy".
    max_pixels : int
        The most pixels.
    max_side : int or None
        The longest side.
    remedy : str
        The error's last sentence.
    """

    method: str
    max_pixels: int
    max_side: int | None = None
    remedy: str = "Crop it or scale it down."

    def allows(self, shape: tuple[int, ...]) -> bool:
        """Tell whether an image of this height and width is within the limit."""
        height, width = shape[:2]
        if self.max_side is not None and max(height, width) > self.max_side:
            return False
        return height * width <= self.max_pixels

    def when_scaled(self, scale: float) -> "SizeLimit":
        """Return the limit on an image that is resized before the method gets it."""
        return self._replace(
            method=f"{self.method} at a scale of {scale:g}",
            max_pixels=int(self.max_pixels / scale**2),
            max_side=self.max_side and int(self.max_side / scale),
        )

    def check(self, shape: tuple[int, ...], name: str) -> None:
        """Refuse an image that is past the limit."""
        if self.allows(shape):
            return
        limit = f"{self.max_pixels:,} pixels"
        if self.max_side is not None:
            limit += f", and {self.max_side:,} on a side"
        raise ValueError(
            f"{name} has {shape[0]} x {shape[1]} pixels, but {self.method} takes at "
            f"most {limit}. {self.remedy}"
        )
