"""The guided calibration. It talks only through the microscope's prompt and a progress callback."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from marginscope import __version__
from marginscope.calibration.axial import measure_axial
from marginscope.calibration.beads import BeadField, measure_beads
from marginscope.calibration.bench import TARGET, UNIFORM, Bench, Picture, on_bench
from marginscope.calibration.checks import calibration_checks
from marginscope.calibration.geometry import measure_geometry
from marginscope.calibration.modulator import measure_modulator
from marginscope.calibration.record import Calibration
from marginscope.calibration.sensor import measure_sensor
from marginscope.calibration.stripes import measure_flat_field, measure_pattern
from marginscope.errors import InputError
from marginscope.hardware.geometry import Geometry
from marginscope.hardware.microscope import Microscope
from marginscope.progress import Progress, no_progress
from marginscope.sectioning.sensor import Sensor

BEAD_SIZES_UM = (1.0, 6.0, 10.0)


@dataclass(frozen=True, eq=False)
class Measurements:
    """A record, and the pictures that only its report shows."""

    record: Calibration
    target: Picture
    bead_fields: list[BeadField]


def calibrate(
    scope: Microscope,
    bead_sizes_um: Sequence[float] = BEAD_SIZES_UM,
    progress: Progress = no_progress,
) -> Measurements:
    """Measure everything afresh. The microscope is left as it was, until `commission`."""
    with on_bench(scope, progress) as bench:
        _forget_calibration(scope)
        bench.mount(TARGET)
        bench.expose(0.6)
        bench.focus_on_detail()
        stage = measure_geometry(bench)
        scope.geometry = stage.geometry()
        scope.set_backlash(stage.backlash_xy_um)
        with scope.light():
            target = scope.snap(None).astype(np.float32)

        bench.mount(UNIFORM)
        sensor = measure_sensor(bench)
        scope.sensor = sensor.sensor()
        bench.expose(0.7, scope.snap)
        bench.focus_on_pattern()
        modulator = measure_modulator(bench)
        scope.set_lut(modulator.lut)
        bench.expose(0.7, scope.snap)
        pattern = measure_pattern(bench)
        scope.pattern = pattern.pattern()
        axial = measure_axial(bench, scope.pattern)
        scope.section_thickness_um = axial.section_thickness_um
        flat_field = measure_flat_field(bench)

        bead_fields = study_beads(bench, bead_sizes_um)
    record = Calibration(
        software_version=__version__,
        measured_at=datetime.now().astimezone().replace(microsecond=0),
        rig_name=scope.rig.name,
        simulated=scope.simulated,
        identity=scope.identity(),
        sensor=sensor,
        stage=stage,
        modulator=modulator,
        pattern=pattern,
        axial=axial,
        flat_gains=flat_field.to_rows(),
        beads=[field.study.figures for field in bead_fields],
        checks=[],
    )
    record = record.model_copy(update={"checks": calibration_checks(record, scope.rig)})
    return Measurements(record, target, bead_fields)


def study_beads(bench: Bench, sizes_um: Sequence[float]) -> list[BeadField]:
    """The smallest beads give the resolution, with which the others are then sized."""
    scope = bench.scope
    fields: list[BeadField] = []
    for size_um in sorted(sizes_um):
        bench.progress("Beads", len(fields), len(sizes_um))
        picture = bench.picture_beads(size_um)
        try:
            study = measure_beads(
                picture,
                scope.geometry.pixel_size_um,
                nominal_um=size_um,
                resolution_um=fields[0].study.figures.resolution_um if fields else None,
            )
        except InputError as error:
            raise InputError(f"The {size_um:g} µm phantom: {error}") from error
        fields.append(BeadField(picture, scope.geometry.pixel_size_um, study, scope.simulated))
        bench.progress("Beads", len(fields), len(sizes_um))
    return fields


def _forget_calibration(scope: Microscope) -> None:
    scope.geometry = Geometry(scope.rig.pixel_size_um)
    scope.sensor = Sensor(saturation_counts=scope.sensor.saturation_counts)
    scope.pattern = None
    scope.section_thickness_um = scope.rig.section_thickness_um
    scope.set_settling(scope.rig.settle_ms)
    scope.set_backlash((0.0, 0.0))
    scope.set_lut(None)
