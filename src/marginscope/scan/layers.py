"""A stored face's pixels again, for export, the report and the console."""

from contextlib import suppress
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from marginscope.cases.face import Face
from marginscope.cases.outcome import Outcome
from marginscope.errors import StorageError
from marginscope.mosaic.flatfield import FlatField
from marginscope.mosaic.rendering import MosaicRenderer
from marginscope.scan.tile import Developer

Layer = Literal["section", "widefield", "red"]


class TileImages:
    """Tiles as they were scored, from any thread. During a scan there is no ``outcome`` yet."""

    def __init__(self, face: Face, outcome: Outcome | None = None) -> None:
        self._face, self._developer = face, Developer(face.record)
        grids = outcome.estimated_flat if outcome else None
        self._flat = FlatField.from_dict(grids) if grids else None

    def read(self, file_name: str, layer: Layer = "section") -> NDArray[np.float32] | None:
        """None if the tile is damaged, or has no such layer."""
        with suppress(StorageError):
            tile = self._face.read_tile(file_name)
            image = getattr(self._developer, layer)(tile)
            if self._flat and image is not None:
                self._flat.correct(image)
            return image
        return None


def face_renderer(
    face: Face, outcome: Outcome, layer: Layer = "section", reduction: int = 1
) -> MosaicRenderer:
    images, files = TileImages(face, outcome), {tile.site: tile.file for tile in outcome.tiles}
    return MosaicRenderer(
        {tile.site: tile.origin_rc_px for tile in outcome.tiles},
        face.record.tile_shape,
        lambda site: images.read(files[site], layer),
        reduction=reduction,
        # A band of the mosaic meets two rows of tiles.
        cache_bytes=min(4 * 3 * face.record.tile_shape[0] * outcome.shape_px[1], 900_000_000),
    )
