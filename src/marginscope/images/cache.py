"""Images kept in memory up to a number of bytes."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

from numpy.typing import NDArray

Image = NDArray[Any]


class ImageCache:
    """Lets go of the least recently used image first, but never of the newest. Thread-safe."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._bytes = 0
        self._images: OrderedDict[Hashable, Image] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Image | None:
        """The image, if it is still held."""
        with self._lock:
            if key in self._images:
                self._images.move_to_end(key)
            return self._images.get(key)

    def put(self, key: Hashable, image: Image) -> None:
        """Hold an image; a key always stands for the same pixels."""
        with self._lock:
            if key not in self._images:
                self._images[key] = image
                self._bytes += image.nbytes
            while self._bytes > self._most_bytes and len(self._images) > 1:
                self._bytes -= self._images.popitem(last=False)[1].nbytes

    def pop(self, key: Hashable) -> Image | None:
        """Let go of an image, and return it if it was held."""
        with self._lock:
            image = self._images.pop(key, None)
            self._bytes -= 0 if image is None else image.nbytes
            return image

    def clear(self) -> None:
        with self._lock:
            self._images.clear()
            self._bytes = 0
