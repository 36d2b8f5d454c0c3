"""Agreement with what a pathologist drew: pixel by pixel on a slide, and over many slides."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from marginscope.errors import InputError
from marginscope.files.tables import read_table
from marginscope.histology.viability.mapping import Finding, ViabilityMap
from marginscope.images.regions import Region, is_exclusion, rasterise, read_regions, selected_area
from marginscope.images.slides import Window

# Masks have no class names: they use the heat map's colours, or the values 1 and 2.
_NECROTIC = re.compile(r"necro|non[\W_]?viable|^(red|2)$", re.IGNORECASE)
_TUMOUR = re.compile(r"^\s*(viable|tumou?r)|^(blue|1)$", re.IGNORECASE)


def read_outlines(path: Path, slide_shape: tuple[int, int]) -> tuple[Any, Any]:
    """The outlined tumour, less any other tissue drawn within it, and its necrotic part."""
    regions = [region for region in read_regions(path, slide_shape) if region.geometry.area > 0]
    necrotic = [r for r in regions if _NECROTIC.search(r.label)]
    drawn = [bool(_NECROTIC.search(r.label) or _TUMOUR.search(r.label)) for r in regions]
    if not any(drawn):
        raise InputError(
            f"{path} has no outline of tumour. Class or name them Viable (or Tumor) and Necrosis; "
            "in a mask, paint them blue and red, or 1 and 2."
        )
    relabelled = [
        Region(r.geometry, "tumour") if tumour and not is_exclusion(r) else r
        for r, tumour in zip(regions, drawn, strict=True)
    ]
    area = selected_area(relabelled, slide_shape, path, tumour_only=True)
    return area, shapely.union_all([region.geometry for region in necrotic])


def compare_with_outlines(
    found: ViabilityMap, tumour: Any, necrosis: Any
) -> dict[str, float | None]:
    """The paper's figures. Agreement is over tissue that both call tumour."""
    whole = Window(0, 0, *found.findings.shape)
    inside = rasterise(tumour, whole, found.tissue.downsample) & (found.findings != Finding.GLASS)
    dead = rasterise(necrosis, whole, found.tissue.downsample)
    viable, necrotic = (
        np.bincount(found.findings[inside & side], minlength=len(Finding)) for side in (~dead, dead)
    )
    drawn = viable.sum() + necrotic.sum()
    both = viable[:2].sum() + necrotic[:2].sum()
    shares = {
        "outlined_viable_fraction": (viable.sum(), drawn),
        "pixel_agreement": (viable[Finding.VIABLE] + necrotic[Finding.NECROTIC], both),
        "true_viable": (viable[Finding.VIABLE], both),
        "true_necrotic": (necrotic[Finding.NECROTIC], both),
        "false_viable": (necrotic[Finding.VIABLE], both),
        "false_necrotic": (viable[Finding.NECROTIC], both),
        "outlined_but_non_tumour": (
            viable[Finding.NON_TUMOUR] + necrotic[Finding.NON_TUMOUR],
            drawn,
        ),
    }
    return {name: float(part / total) if total else None for name, (part, total) in shares.items()}


def correlate(path: Path) -> tuple[dict[str, Any], np.ndarray]:
    """Pearson's r between mapped and outlined viable fractions in a table, and those pairs."""
    from scipy.stats import pearsonr

    table = read_table(path)
    if not table.find("outlined_viable_fraction"):
        raise InputError(
            f"{path} has no column outlined_viable_fraction to compare with. Map the slides "
            "with --outlines, or add that column."
        )
    pairs = np.c_[table.numbers("outlined_viable_fraction"), table.numbers("viable_fraction")]
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    if len(pairs) < 4 or not np.ptp(pairs, axis=0).all():
        raise InputError(
            f"{path} needs at least four slides, with differing values of both viable_fraction "
            "and outlined_viable_fraction. Map more slides with --outlines."
        )
    if pairs.min() < 0 or pairs.max() > 1:
        raise InputError(f"{path} has a fraction outside 0 to 1. Write 35% as 0.35.")
    test = pearsonr(*pairs.T)
    result = {
        "slides": len(pairs),
        "pearson_r": test.statistic,
        "r_interval": list(test.confidence_interval()),
        "p": test.pvalue,
        "mean_difference": np.mean(pairs[:, 1] - pairs[:, 0]),
    }
    if table.find("pixel_agreement"):
        result["mean_pixel_agreement"] = np.nanmean(table.numbers("pixel_agreement"))
    return result, pairs
