"""Which positions a face needs, worked out before anything moves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from marginscope.cases.records import Site
from marginscope.errors import InputError
from marginscope.hardware.microscope import Microscope

XY = tuple[float, float]

LONGEST_SIDE_MM = 150.0
MOST_SITES = 20_000


@dataclass(frozen=True)
class FaceRequest:
    name: str = "face 1"
    size_mm: tuple[float, float] = (3.0, 5.0)
    centre_stage_xy_um: XY | None = None
    """None: where the stage stands."""
    orientation: Mapping[str, str] = field(default_factory=dict)
    """What lies beyond the mosaic's ``top``, ``right``, ``bottom`` and ``left``."""
    extend: bool = True
    """Follow tissue beyond the area, as far as the stage may go."""
    edge_is_meant: bool = False
    """Only this area is wanted, even if the tissue goes on."""
    exposure_ms: float | None = None
    """None: the survey chooses."""
    resume: bool = False


def field_xy_um(scope: Microscope) -> XY:
    rows, columns = scope.frame_shape
    return columns * scope.geometry.pixel_size_um, rows * scope.geometry.pixel_size_um


def stage_xy_um(scope: Microscope, corner_xy_um: XY) -> XY:
    """Where the stage must stand for a tile to have this top left corner."""
    width_um, height_um = field_xy_um(scope)
    centre = corner_xy_um[0] + width_um / 2, corner_xy_um[1] + height_um / 2
    return scope.geometry.stage_xy_um(centre)


def corner_xy_um(scope: Microscope, stage_xy: XY) -> XY:
    (x_um, y_um), (width_um, height_um) = scope.geometry.face_xy_um(stage_xy), field_xy_um(scope)
    return x_um - width_um / 2, y_um - height_um / 2


def step_xy_um(scope: Microscope) -> XY:
    width_um, height_um = field_xy_um(scope)
    return width_um * (1 - scope.rig.overlap), height_um * (1 - scope.rig.overlap)


def plan_sites(scope: Microscope, request: FaceRequest) -> tuple[Site, ...]:
    """A snake of overlapping tiles over the area. An area beyond the travel limits is refused."""
    if not all(0 < side <= LONGEST_SIDE_MM for side in request.size_mm):
        raise InputError(f"Each side of a face must be above 0 and at most {LONGEST_SIDE_MM:g} mm.")
    step_um = np.array(step_xy_um(scope))
    beyond_one_um = np.maximum(np.multiply(request.size_mm, 1000) - field_xy_um(scope), 0)
    columns, rows = (math.ceil(steps - 1e-6) + 1 for steps in beyond_one_um / step_um)
    if rows * columns > MOST_SITES:
        raise InputError(f"That area is over {MOST_SITES:,} tiles. Scan it as several faces.")
    centre = request.centre_stage_xy_um or scope.position()[:2]
    x_um, y_um = corner_xy_um(scope, centre) - step_um * (columns - 1, rows - 1) / 2
    sites = tuple(
        Site(xy_um=(x_um + column * step_um[0], y_um + row * step_um[1]), grid_rc=(row, column))
        for row in range(rows)
        for column in range(columns)[:: -1 if row % 2 else 1]
    )
    if not all(scope.can_reach(stage_xy_um(scope, site.xy_um)) for site in sites):
        limits = scope.rig.limits
        raise InputError(
            "An area of {:g} x {:g} mm around ({:.0f}, {:.0f}) µm".format(*request.size_mm, *centre)
            + f" goes beyond the stage's travel limits (x {limits.x_um}, y {limits.y_um} µm). "
            "Choose a smaller area, or move the specimen towards the middle."
        )
    return sites


def neighbour(scope: Microscope, site: Site, rows: int, columns: int) -> Site:
    """The site so many steps further along the grid."""
    assert site.grid_rc is not None
    (x_um, y_um), (step_x_um, step_y_um) = site.xy_um, step_xy_um(scope)
    return Site(
        xy_um=(x_um + columns * step_x_um, y_um + rows * step_y_um),
        grid_rc=(site.grid_rc[0] + rows, site.grid_rc[1] + columns),
    )


def survey_side(site_count: int) -> int:
    """The survey looks at a square of this many points a side."""
    return 1 if site_count <= 2 else min(max(round(math.sqrt(site_count) / 5), 2), 5)


def expected_seconds(scope: Microscope, request: FaceRequest) -> float:
    """For an area full of tissue. Focusing at a survey point takes as long as four tiles."""
    count = len(plan_sites(scope, request))
    points = 1 if scope.manual_stage else survey_side(count) ** 2
    return (count + 4 * points * (not scope.manual_stage)) * scope.seconds_a_tile()
