"""The calibration's report, and the daily check's trends."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from marginscope.calibration.beads import BeadField
from marginscope.calibration.figures import BeadFigures, Check, DailyCheck
from marginscope.calibration.record import Calibration, moment_text
from marginscope.reports.figures import COLOURS, add_scale_bar, new_figure
from marginscope.reports.page import Page

if TYPE_CHECKING:
    from marginscope.calibration.procedure import Measurements

_WIDE_IN = (10.5, 3.3)
_CLOSE_UP_PX = 260


def calibration_report(measured: Measurements) -> Page:
    record = measured.record
    page = Page(
        f"Calibration of {record.rig_name}",
        moment_text(record.measured_at),
        simulated=record.simulated,
    )
    page.headline(
        {
            "result": "Passed" if record.passed else "Failed",
            "µm a pixel": f"{record.stage.pixel_size_um:.4f}",
            "stripes a mm": f"{record.frequency_per_mm:.1f}",
            "modulation": f"{record.pattern.modulation:.2f}",
            "µm section"
            + ", assumed" * (not record.axial.z_um): f"{record.section_thickness_um:.0f}",
            "µm resolution": record.resolution_um and f"{record.resolution_um:.2f}",
        }
    )
    if not record.passed:
        page.paragraph(
            "It is not in force. Until one passes, scans cannot clear a margin.",
            warning=True,
        )
    _add_checks(page, record.checks)
    _add_geometry(page, measured)
    _add_camera(page, record)
    _add_modulator(page, record)
    _add_sectioning(page, record)
    if measured.bead_fields:
        page.heading("Beads")
        _add_beads(page, measured.bead_fields)
    page.heading("Valid for")
    page.table(["Setting", "Value"], record.identity.items())
    return page


def beads_report(field: BeadField, name: str) -> Page:
    page = Page("Beads", name, simulated=field.simulated)
    _add_beads(page, [field])
    return page


def daily_report(days: Sequence[DailyCheck]) -> Page:
    today = days[-1]
    page = Page(
        f"Daily check of {today.rig_name}",
        f"{moment_text(today.measured_at)}; calibrated {moment_text(today.calibrated_at)}",
        simulated=today.simulated,
    )
    page.headline(
        {
            "today": "Passed" if today.passed else "Failed",
            "checks so far": len(days),
            "of which failed": sum(not day.passed for day in days),
        }
    )
    if not today.passed:
        page.paragraph("Until a check passes, scans cannot clear a margin.", warning=True)
    _add_checks(page, today.checks)
    page.heading("Trends")
    limits = {check.name: check for day in days for check in day.checks}
    rows = math.ceil(len(limits) / 3)
    figure, axes = new_figure(rows, 3, (10.5, 2.4 * rows))
    for panel, check in zip(axes.flat, limits.values(), strict=False):
        _plot_trend(panel, check, days)
    for panel in axes.flat[len(limits) :]:
        panel.set_axis_off()
    page.figure(figure, "Dashed lines are the pass limits. A new calibration resets the reference.")
    return page


def _plot_trend(panel: Axes, limits: Check, days: Sequence[DailyCheck]) -> None:
    found = [(day, c) for day in days for c in day.checks if c.name == limits.name]
    moments = np.array([day.measured_at.replace(tzinfo=None) for day, _ in found], "datetime64[s]")
    values = np.array([check.value for _, check in found], float)
    failed = np.array([not check.passed for _, check in found])
    panel.plot(moments, values, ".-")
    panel.plot(moments[failed], values[failed], "x", markersize=9)
    for limit in (limits.least, limits.most):
        if limit is not None:
            panel.axhline(limit, color="grey", linestyle="--", linewidth=1)
    half_day = np.timedelta64(12, "h")
    panel.set_xlim(moments.min() - half_day, moments.max() + half_day)
    panel.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
    panel.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
    panel.set_title(f"{limits.name} ({limits.unit})", fontsize=10)


def _add_checks(page: Page, checks: Sequence[Check]) -> None:
    for check in checks:
        if not check.passed:
            page.paragraph(check.complaint, warning=True)
    page.table(
        ["Check", "Measured", "Pass limits", "Result"],
        [(c.name, c.reading, c.limits, "pass" if c.passed else "FAIL") for c in checks],
    )


def _add_geometry(page: Page, measured: Measurements) -> None:
    stage = measured.record.stage
    page.heading("Camera and stage")
    page.paragraph(
        f"The camera is turned by {stage.rotation_deg:.3f}° and is "
        f"{'' if stage.mirrored else 'not '}mirrored. Backlash is "
        f"{stage.backlash_xy_um[0]:.1f} µm in x and {stage.backlash_xy_um[1]:.1f} µm in y."
    )
    figure, (picture, errors) = new_figure(1, 2, (10.5, 4))
    _show(picture, measured.target, stage.pixel_size_um)
    errors.scatter(*np.transpose(stage.errors_xy_um), s=14)
    errors.set(xlabel="error in x (µm)", ylabel="error in y (µm)", aspect="equal")
    page.figure(
        figure,
        "Left: the slide as mosaics will show it, with the stage's x to the right and its y down. "
        "Lettering must read the right way round; if it is mirrored, set reverse_x or reverse_y "
        "under [stage] and calibrate again. Right: what the fit leaves of each stage position.",
    )


def _add_camera(page: Page, record: Calibration) -> None:
    sensor = record.sensor
    page.heading("Camera and field")
    page.paragraph(
        f"Dark level {sensor.dark_counts:.1f} counts, read noise {sensor.read_noise_counts:.2f} "
        f"counts, gain {sensor.counts_per_electron:.4f} counts an electron, saturation at "
        f"{sensor.saturation_counts:.0f} counts."
    )
    figure, (transfer, dark, flat) = new_figure(1, 3, _WIDE_IN)
    signals = np.array(sensor.signals_counts)
    transfer.plot(signals, sensor.variances_counts2, "o")
    transfer.plot(signals, sensor.counts_per_electron * signals + sensor.read_noise_counts**2)
    transfer.set(xlabel="signal (counts)", ylabel="variance (counts²)", title="Photon transfer")
    _show_map(figure, dark, sensor.dark_frame, "Dark frame (counts)")
    _show_map(figure, flat, record.flat_gains, "Flat field (relative gain)")
    page.figure(
        figure, "The line's slope is the gain. Scans divide each section by the flat field."
    )


def _add_modulator(page: Page, record: Calibration) -> None:
    slm, pattern = record.modulator, record.pattern.pattern()
    steps = np.degrees(np.subtract(pattern.phases_rad, pattern.phases_rad[0]))
    page.heading("SLM and pattern")
    page.paragraph(
        f"The stripes have a period of {pattern.period_px:.3f} camera pixels at "
        f"{pattern.angle_deg:.2f}°, and phases of {', '.join(f'{step:.1f}°' for step in steps)}. "
        f"Each new pattern is given {slm.settle_ms:g} ms to settle."
    )
    figure, (response, settling) = new_figure(1, 2, _WIDE_IN)
    response.plot(slm.greys, slm.lights, "o-", label="as it comes", markersize=4)
    if slm.lut is not None:
        response.plot(np.interp(slm.lut, slm.greys, slm.lights), label="through the look-up table")
    response.set(xlabel="grey level", ylabel="relative light", title="Grey response")
    response.legend(frameon=False)
    settling.plot(slm.delays_ms, 100 * np.array(slm.unsettled), "o-", markersize=4)
    settling.axvline(slm.settle_ms, color=COLOURS[1], linestyle="--")
    settling.set(xlabel="delay (ms)", ylabel="old pattern left (%)", title="Settling")
    page.figure(figure, "The dashed line is the wait that scans use.")


def _add_sectioning(page: Page, record: Calibration) -> None:
    axial = record.axial
    page.heading("Sectioning")
    page.paragraph(record.frequency_advice)
    if not axial.z_um:
        page.paragraph("The focus is manual, so thicknesses are the rig file's.", warning=True)
    figure, (sweep, thickness, strength) = new_figure(1, 3, _WIDE_IN)
    sweep.plot(axial.z_um, axial.modulations, "o-", markersize=3)
    sweep.set(xlabel="defocus (µm)", ylabel="modulation", title="Axial response")
    frequencies = [figures.frequency_per_mm for figures in axial.frequencies]
    thickness.plot(frequencies, [f.section_thickness_um for f in axial.frequencies], "o-")
    strength.plot(frequencies, [f.signal_to_noise for f in axial.frequencies], "o-")
    for panel, title in ((thickness, "Section thickness (µm)"), (strength, "Signal to noise")):
        panel.axvline(axial.recommended.frequency_per_mm, color=COLOURS[1], linestyle="--")
        panel.set(xlabel="stripes a mm", title=title, ylim=(0, None))
    page.figure(figure, "Thickness is the full width at half maximum. Dashed: the recommendation.")
    page.table(
        ["period_px", "Stripes a mm", "Modulation", "Signal to noise", "Thickness (µm)"],
        [list(figures.model_dump().values()) for figures in axial.frequencies],
    )


def _add_beads(page: Page, fields: Sequence[BeadField]) -> None:
    page.table(
        ["Label (µm)", "Lone", "Left out", "As seen (µm)", "By MSER (µm)", "Blur removed (µm)"],
        [_bead_row(field.study.figures) for field in fields],
    )
    figure, axes = new_figure(1, len(fields), _WIDE_IN if len(fields) > 1 else (9, 7))
    for panel, field in zip(np.atleast_1d(axes), fields, strict=True):
        _show(panel, field.picture, field.pixel_size_um, _CLOSE_UP_PX if len(fields) > 1 else None)
        size = 160 if len(fields) > 1 else 90
        panel.scatter(*field.study.centres_rc_px.T[::-1], size, "none", edgecolors=COLOURS[2])
        panel.scatter(
            *field.study.left_out_rc_px.T[::-1], size, "none", marker="s", edgecolors=COLOURS[1]
        )
    page.figure(
        figure,
        "Circles were measured. Squares touch another bead or the edge, or are not one sphere. "
        "MSER outlines a bead together with its blur, as it does a nucleus.",
    )


def _bead_row(beads: BeadFigures) -> list[object]:
    size = f"{beads.diameter_um:.3f} ± {beads.diameter_sd_um:.3f}"
    return [
        *(beads.nominal_um, beads.count, beads.left_out, beads.fwhm_um, beads.mser_diameter_um),
        size if beads.resolved else f"unresolved; the blur is {beads.resolution_um:.3g}",
    ]


def _show(
    panel: Axes, picture: np.ndarray, pixel_size_um: float, side_px: int | None = None
) -> None:
    low, high = np.percentile(picture, [1, 99.97])
    panel.imshow(picture[:side_px, :side_px], cmap="gray", vmin=low, vmax=high)
    panel.set_autoscale_on(False)
    add_scale_bar(panel, pixel_size_um)


def _show_map(figure: Figure, panel: Axes, rows: list[list[float]], title: str) -> None:
    figure.colorbar(panel.imshow(rows, aspect="auto", interpolation="nearest"), ax=panel)
    panel.set(title=title, xticks=[], yticks=[])
