"""How the camera's pixels lie on the stage."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Geometry:
    """A step of (column, row) on the sensor spans ``pixel_size_um R M (column, row)`` of stage.

    ``M`` reverses the columns if ``mirrored``, and ``R`` turns by ``rotation_deg`` from x towards
    y. Frames are put upright by ``M`` and the nearest quarter turn, which loses nothing. The face's
    axes are those of upright frames, so they differ from the stage's by `residual_deg`.
    """

    pixel_size_um: float
    rotation_deg: float = 0.0
    mirrored: bool = False
    measured: bool = False

    @property
    def quarter_turns(self) -> int:
        return round(self.rotation_deg / 90) % 4

    @property
    def residual_deg(self) -> float:
        return self.rotation_deg - 90 * round(self.rotation_deg / 90)

    def face_xy_um(self, stage_xy_um: tuple[float, float]) -> tuple[float, float]:
        """Where the frame's centre lies, in the face's axes, with the stage at this position."""
        return _turned(stage_xy_um, -self.residual_deg)

    def stage_xy_um(self, face_xy_um: tuple[float, float]) -> tuple[float, float]:
        """The stage position that centres the frame on this point of the face."""
        return _turned(face_xy_um, self.residual_deg)

    def upright_shape(self, sensor_shape: tuple[int, int]) -> tuple[int, int]:
        return sensor_shape[::-1] if self.quarter_turns % 2 else sensor_shape

    def upright(
        self, frame: NDArray[np.uint16], out: NDArray[np.uint16] | None = None
    ) -> NDArray[np.uint16]:
        """A sensor's frame with x along its columns and y down its rows."""
        turns = self.quarter_turns
        out = np.empty(self.upright_shape(frame.shape), np.uint16) if out is None else out
        rows_reversed, columns_reversed = turns in (1, 2), self.mirrored != (turns >= 2)
        if turns % 2:
            cv2.transpose(frame, out)
            frame, rows_reversed, columns_reversed = out, columns_reversed, rows_reversed
        if rows_reversed or columns_reversed:
            cv2.flip(
                frame, -1 if rows_reversed and columns_reversed else int(columns_reversed), out
            )
        elif frame is not out:
            np.copyto(out, frame)
        return out


def _turned(xy: tuple[float, float], angle_deg: float) -> tuple[float, float]:
    cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
    return cos * xy[0] - sin * xy[1], sin * xy[0] + cos * xy[1]
