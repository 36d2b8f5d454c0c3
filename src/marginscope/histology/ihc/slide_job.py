"""One slide's score from file to files, as a batch runs it."""

from pathlib import Path
from typing import Any

from marginscope.histology.ihc.scoring import Plan, score_tumour
from marginscope.histology.tissue import find_tissue
from marginscope.images.regions import read_area
from marginscope.images.slides import open_slide
from marginscope.progress import Progress, no_progress


def score_slide(
    path: Path,
    folder: Path | None = None,
    progress: Progress = no_progress,
    *,
    plan: Plan,
    pixel_size_um: float | None = None,
    regions: Path | None = None,
) -> dict[str, Any]:
    with open_slide(path, pixel_size_um) as slide:
        # Whatever can be refused is refused before the slide is read.
        plan.view_of(slide)
        area = read_area(regions, path, slide.shape, tumour_only=True)
        score = score_tumour(slide, find_tissue(slide, area, progress), plan, progress)
        if folder:
            from marginscope.histology.ihc.score_report import write_score

            write_score(folder, score, plan)
    return score.summary()
