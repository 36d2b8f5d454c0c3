"""The case report as one self-contained HTML page."""

from pathlib import Path

import numpy as np
from PIL import Image

from marginscope.cases.case import Case
from marginscope.files.writing import refuse_existing, write_durably
from marginscope.progress import Progress, no_progress
from marginscope.reports.page import data_uri, render
from marginscope.review.content import VERDICT_COLOURS, VERDICTS, gather
from marginscope.scan.pictures import PROBABILITY_RGB, UNSEEN_RGB


def write_report(
    case: Case, out: Path, progress: Progress = no_progress, *, pdf: Path | None = None
) -> Path:
    """Write the page, and the same report to ``pdf`` if that is given. Neither may exist."""
    for path in filter(None, (out, pdf)):
        refuse_existing(path)
    content = gather(case, progress)
    page = render(
        "case.html",
        **vars(content),
        verdicts=VERDICTS,
        colours=VERDICT_COLOURS,
        unseen_rgb=UNSEEN_RGB,
        ramp=Image.fromarray(np.tile(PROBABILITY_RGB, (8, 1, 1))),
        uri=data_uri,
    )
    write_durably(out, page.encode())
    if pdf:
        from marginscope.review.pdf import as_pdf

        write_durably(pdf, as_pdf(content))
    return out


def next_report_path(case: Case) -> Path:
    """A name inside the case that no earlier report has."""
    path, number = case.path / "report.html", 1
    while path.exists() or path.with_suffix(".pdf").exists():
        number += 1
        path = case.path / f"report-{number}.html"
    return path
