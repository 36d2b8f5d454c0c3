"""The console's state in the operator's words."""

import math
from dataclasses import dataclass

from marginscope.console.controller import Console
from marginscope.console.face_view import FaceView
from marginscope.console.review import Review
from marginscope.reports.lengths import share_text
from marginscope.review.content import VERDICTS
from marginscope.scan.summary import UNSTITCHED
from marginscope.status import Status

FIGURES = ("Foci", "Assessed", "Least focus")


@dataclass(frozen=True)
class Headline:
    tone: str
    """A verdict, or ``pending``."""
    title: str
    detail: str = ""


def duration_text(seconds: float) -> str:
    minutes, rest = divmod(math.ceil(seconds), 60)
    return f"{minutes} min {rest:02d} s" if minutes else f"{rest} s"


def face_headline(view: FaceView | None) -> Headline:
    if view is None:
        return Headline("pending", "No result yet")
    result, foci = view.result, view.appraisal.foci
    if view.live and not foci:
        return Headline("pending", "No focus so far", "Provisional: the scan is still running.")
    reasons = list(result.reasons[:1] if view.live else result.reasons)
    if foci:
        reasons.insert(1, f"{foci[0].name} is at {foci[0].place}.")
    if not view.face.record.stitched:
        reasons.append(UNSTITCHED)
    title = VERDICTS[result.verdict] + " so far" * view.live
    return Headline(result.verdict, title, " ".join(reasons))


def headline(console: Console) -> Headline:
    review = console.review
    if picture := review.slide:
        rows, columns = picture.slide.shape
        size_um = picture.slide.pixel_size_um
        scale = f"{size_um:.3g} µm a pixel" if size_um else "pixel size not recorded"
        return Headline("pending", "Histology slide", f"{columns:,} × {rows:,} pixels, {scale}.")
    if review.view:
        return face_headline(review.view)
    if scan := console.scan:
        if scan.name == review.face_name:
            return Headline("pending", "Starting the scan", "Finding the exposure and the focus.")
        return Headline("pending", "No result yet")
    if review.face_name in console.book.faces:
        return Headline("pending", "No result yet", "This face's tiles have not been read.")
    if console.rig_state:
        steps = "Enter the case ID, choose the face, draw the area, and press Start."
        return Headline("pending", "Not scanned", steps)
    if console.occupied:
        return Headline("pending", "Loading the rig")
    return Headline("pending", "No rig is connected", "Connect one under Rig, or open a case.")


def figures(view: FaceView) -> tuple[str, str, str]:
    """In the order of ``FIGURES``."""
    result = view.result
    assessed = share_text(result.assessed_fraction)
    return str(len(result.foci)), assessed, f"{result.least_focus_um / 1000:.2f} mm"


def finding_text(review: Review) -> str:
    if selected := review.selected:
        return f"{selected.name}: {selected.place}."
    if (appraisal := review.appraisal) is None:
        return ""
    if (count := len(appraisal.result.foci)) > len(appraisal.foci):
        return f"The first {len(appraisal.foci)} of {count} foci are listed."
    if appraisal.smaller:
        return "Click a row to see it. Rows marked s are clusters smaller than the least focus."
    return "Click a row to see it." if appraisal.foci else "Nothing is above the threshold."


def trial_text(review: Review) -> str:
    if (trial := review.trial) is None:
        return ""
    count = len(trial.result.foci)
    return (
        f"Trial threshold {trial.overlay.threshold:.2f}: the map and the list show "
        f"{count} {'focus' if count == 1 else 'foci'}. The verdict above is unchanged."
    )


def unseen_text(view: FaceView) -> str:
    areas = view.result.unseen_mm2
    causes = sorted((s for s in Status if s.label in areas), key=lambda s: -areas[s.label])
    lines = (f"{area_text(1e6 * areas[cause.label])}: {cause.reason}" for cause in causes)
    return "\n".join(lines) or "None of the scanned tissue."


def area_text(area: float, in_um: bool = True) -> str:
    return f"{float(f'{area / 1e6:.3g}'):g} mm²" if in_um else f"{area:,.0f} px²"


def rig_text(console: Console) -> str:
    instrument, state = console.instrument, console.rig_state
    if instrument is None or state is None:
        return "No rig"
    (x_um, y_um, z_um), record = state.position_um, instrument.calibration
    calibrated = f"calibrated {record.measured_at:%Y-%m-%d}" if record else "not calibrated"
    position = f"X {x_um / 1000:.3f} mm, Y {y_um / 1000:.3f} mm, Z {z_um:.0f} µm"
    return f"{instrument.rig.name}, {calibrated} · {position}"


def assurance(view: FaceView) -> str:
    """How sure the result is."""
    model = view.model
    return f"{view.result.rule_tested_on}\n\nModel: {model.name}. {model.validation.data}"


def forecast_text(console: Console) -> str:
    forecast = console.forecast
    if console.rig_state is None:
        return "Waiting for the rig" if console.occupied else "No rig is connected"
    if console.resumable is not None and console.scan is None:
        if console.resumable:
            return "This face is not complete. Resume it if the specimen has not moved."
        return "This face is in the case. Choose the next."
    if forecast.refusal or not forecast.tiles:
        return forecast.refusal
    tiles = f"{forecast.tiles} tile{'s' * (forecast.tiles != 1)}"
    return f"{tiles}, about {duration_text(forecast.seconds)}"


def activity(console: Console) -> tuple[str, float | None]:
    """What is going on, and the share of it that is done."""
    instrument, desk, scan = console.instrument, console.desk, console.scan
    if desk.closing:
        return "Closing: storing the last tile and the result", None
    if instrument and instrument.activity:
        doing, reading = instrument.activity, instrument.meter.reading
    elif desk.activity:
        doing, reading = desk.activity, desk.meter.reading
    else:
        return "Live preview: light on" if instrument and instrument.previewing else "Ready", None
    if reading is None:
        text, share = f"{doing}…", None
    else:
        text = f"{reading.step}: {reading.done} of {reading.total}"
        share = reading.done / max(reading.total, 1)
    if scan and scan.control.stopped:
        return f"Stopping. {text}", share
    if scan and scan.control.paused:
        return f"Paused. {text}", share
    if reading and reading.seconds_left:
        text += f", {duration_text(reading.seconds_left)} left"
    return text, share
