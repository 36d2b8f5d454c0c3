"""What the operator chooses before a face is scanned."""

from dataclasses import dataclass

from marginscope.console.boxes import XY, Box
from marginscope.console.instrument import RigState
from marginscope.errors import InputError
from marginscope.scan.plan import FaceRequest
from marginscope.scan.summary import orientation_from

FACES = ("superior", "inferior", "medial", "lateral", "anterior", "posterior")
DIRECTIONS = (*FACES, "proximal", "distal")


@dataclass(frozen=True)
class Setup:
    face: str = FACES[0]
    top: str = ""
    right: str = ""
    """What lies beyond the screen's top and right edges."""
    size_mm: XY = (10.0, 10.0)
    centre_xy_um: XY | None = None
    """In the face's axes. None: the area follows the stage."""
    edge_is_meant: bool = False
    automatic_exposure: bool = True

    def area(self, rig: RigState) -> Box:
        size_um = self.size_mm[0] * 1000, self.size_mm[1] * 1000
        return Box.around(self.centre_xy_um or rig.field.centre_xy, size_um)

    def request(self, rig: RigState, *, resume: bool = False) -> FaceRequest:
        if not resume:
            self._check()
        return FaceRequest(
            self.face.strip(),
            self.size_mm,
            rig.geometry.stage_xy_um(self.area(rig).centre_xy),
            orientation_from(self.top, self.right),
            edge_is_meant=self.edge_is_meant,
            exposure_ms=None if self.automatic_exposure else rig.exposure_ms,
            resume=resume,
        )

    def _check(self) -> None:
        if not self.face.strip():
            raise InputError("Name the face, such as superior.")
        # A direction that cannot be true would send the surgeon to the wrong side.
        taken: set[str] = set()
        for name in (self.face, self.top, self.right):
            axis = {label.casefold() for label in orientation_from(name, None).values()}
            if axis & taken:
                raise InputError(
                    "The face, its top and its right must each lie along a different axis, and "
                    f"{name.strip()!r} repeats one."
                )
            taken |= axis
