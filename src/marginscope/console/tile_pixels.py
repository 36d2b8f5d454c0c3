"""A face's tiles at a few reductions, held in bounded memory."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from marginscope.images.cache import ImageCache
from marginscope.mosaic.overlap import Image
from marginscope.mosaic.rendering import reduce_tile

Channel = Literal["section", "widefield"]
Load = Callable[[str, Channel], Image | None]
"""Reads a tile's file; None if it is damaged."""

_BUDGETS_MB = {1: 48, 2: 30, 4: 20, 8: 110}
_COARSEST = max(_BUDGETS_MB)
# Each rise of the white level redraws the whole view, so it rises in steps.
_WHITE_STEP = 1.25


class TilePixels:
    """Any thread may call it. A tile that was let go of is loaded again."""

    def __init__(self, load: Load) -> None:
        self.load = load
        self.files: dict[int, str] = {}
        """The take that stands for each site."""
        self.brightest: dict[Channel, float] = {"section": 0.0, "widefield": 0.0}
        self._damaged: set[str] = set()
        self.release()

    def release(self) -> None:
        self._caches = {step: ImageCache(mb * 10**6) for step, mb in _BUDGETS_MB.items()}

    def put(self, site: int, file: str, section: Image, widefield: Image) -> None:
        """A tile fresh from the camera."""
        self._keep(file, "section", section)
        self._keep(file, "widefield", widefield)
        self.files[site] = file

    def get(self, site: int, channel: Channel, reduction: int) -> Image | None:
        step, file = min(reduction, _COARSEST), self.files[site]
        image = self._caches[step].get((file, channel))
        if image is None and file not in self._damaged:
            if (loaded := self.load(file, channel)) is None:
                self._damaged.add(file)
            else:
                image = self._keep(file, channel, loaded)[step]
        if image is None or step == reduction:
            return image
        return reduce_tile(image, reduction // step)

    def _keep(self, file: str, channel: Channel, image: Image) -> dict[int, Image]:
        images = {}
        for step, cache in self._caches.items():
            # Halving is several times quicker than any other reduction.
            images[step] = image = image if step == 1 else reduce_tile(image, 2)
            cache.put((file, channel), image)
        white = float(np.percentile(images[2][::6, ::6], 99.8))
        if white > self.brightest[channel]:
            self.brightest[channel] = white * _WHITE_STEP
        return images
