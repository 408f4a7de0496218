"""Where a tensor's bytes are, whichever library owns them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True)
class Place:
    """The host, or a CUDA device."""

    device: int | None = None
    # Whether torch's current stream is the one that works on this memory.
    of_torch: bool = dataclasses.field(default=False, compare=False)

    def __str__(self) -> str:
        return "the host" if self.device is None else f"cuda:{self.device}"


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In bytes.
    element_type: str
    element_size: int
    place: Place
    writable: bool
    owner: object  # The memory lives for as long as this does.

    @property
    def contiguous(self) -> bool:
        dense = dense_strides(self.shape, self.element_size)
        return all(
            extent == 1 or stride == wanted
            for extent, stride, wanted in zip(self.shape, self.strides, dense, strict=True)
        )

    def unstack(self, axis: int) -> list[View]:
        """One view for each index of `axis`, without that axis."""
        return [
            dataclasses.replace(
                self,
                address=self.address + index * self.strides[axis],
                shape=self.shape[:axis] + self.shape[axis + 1 :],
                strides=self.strides[:axis] + self.strides[axis + 1 :],
            )
            for index in range(self.shape[axis])
        ]


def dense_strides(shape: Sequence[int], element_size: int) -> tuple[int, ...]:
    strides = []
    for extent in reversed(shape):
        strides.append(element_size)
        element_size *= extent
    return tuple(reversed(strides))
