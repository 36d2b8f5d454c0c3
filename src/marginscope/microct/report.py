"""The HTML reports of a segmentation and of its measurements."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from marginscope.microct.cells import Cells
from marginscope.microct.morphometry import ZONES_UM, Morphometry
from marginscope.microct.reading import BONE, METASTASIS, VESSEL
from marginscope.microct.rendering import Surface, near_half, render
from marginscope.microct.volume import Volume, size_text
from marginscope.reports.figures import add_scale_bar, new_figure
from marginscope.reports.page import Page

# Background, then the paper's colours: white bone, red vessels and yellow metastases.
_RGB = np.array([(0.08, 0.09, 0.11), (0.93, 0.92, 0.88), (0.89, 0.15, 0.15), (1.0, 0.82, 0.1)])
_CELLS_ACROSS = 180
_KEY = "White is bone, red vessel and yellow metastasis."


def write_segmentation_report(
    path: Path, name: str, image: Volume, labels: Volume, facts: Mapping[str, object]
) -> None:
    page = _page(f"Segmentation of {name}", labels)
    page.headline(facts)
    place = _place_to_show(labels)
    page.figure(_slices(image, place, grey=True), "The scan.")
    page.figure(_slices(labels, place), "Its labels: 1 is white, 2 red and 3 yellow.")
    page.save(path)


def write_measurement_report(
    path: Path, name: str, labels: Volume, result: Morphometry, image: Volume | None
) -> None:
    figures = result.figures
    page = _page(f"Micro-CT of {name}", labels)
    fractions = {"BV/TV": "bv_tv", "VV/TV": "vv_tv", "Me.V/TV": "mev_tv"}
    page.headline(
        {label: _percent(figures[key]) for label, key in fractions.items()}
        | {"V.Th (µm)": figures["v_th_um"], "VMI (µm)": figures["vmi_um"]}
        | {"TV (mm³)": figures["tv_mm3"]}
    )
    for note in result.notes:
        page.paragraph(note, warning=True)
    page.heading("Vessels near metastases")
    if result.distance_um is None:
        page.paragraph("No metastasis is labelled, so there are no distances and no zones.")
    else:
        page.table(
            ["Within", "VV/TV", "V.Th (µm)"],
            (
                [f"{um} µm", _percent(figures[f"vv_tv_{um}"]), figures[f"v_th_um_{um}"]]
                for um in ZONES_UM
            ),
        )
    page.heading("Slices")
    place = _place_to_show(labels)
    if image:
        page.figure(_slices(image, place, grey=True), "The scan.")
    page.figure(
        _slices(labels, place, inside=result.inside),
        f"{_KEY} The blue line is the outer contour: check that it follows the bone.",
    )
    _add_views(page, labels, result)
    page.save(path)


def _page(title: str, volume: Volume) -> Page:
    size = f"{size_text(volume.voxels.shape)} voxels of {size_text(volume.voxel_um)} µm"
    return Page(title, size, simulated=volume.simulated)


def _percent(fraction: float | None) -> str | None:
    return None if fraction is None else f"{fraction:.2%}"


def _place_to_show(labels: Volume) -> tuple[int, ...]:
    """Where the most metastasis is, or else the middle."""
    areas = [np.count_nonzero(plane == METASTASIS) for plane in labels.voxels]
    if not any(areas):
        return tuple(length // 2 for length in labels.voxels.shape)
    z = int(np.argmax(areas))
    lesion = labels.voxels[z] == METASTASIS
    y = int(lesion.sum(axis=1).argmax())
    return z, y, int(np.median(np.flatnonzero(lesion[y])))


def _slices(
    volume: Volume, place: tuple[int, ...], *, grey: bool = False, inside: np.ndarray | None = None
) -> Figure:
    figure, panels = new_figure(1, 3, (10, 3.7))
    planes = [np.moveaxis(volume.voxels, axis, 0)[at] for axis, at in enumerate(place)]
    low, high = np.percentile(np.concatenate([plane.ravel() for plane in planes]), (0.1, 99.9))
    for axis, (axes, plane) in enumerate(zip(panels, planes, strict=True)):
        down_um, across_um = np.delete(volume.voxel_um, axis)
        picture = plane if grey else _RGB[np.where(plane, (plane - 1) % 3 + 1, 0)]
        axes.imshow(picture, "gray", vmin=low, vmax=high, aspect=down_um / across_um)
        outline = None if inside is None else np.moveaxis(inside, axis, 0)[place[axis]]
        if outline is not None and outline.any() and not outline.all():
            axes.contour(outline, [0.5], colors="#35a7ff", linewidths=1)
        axes.set_title(f"{'zyx'[axis]} = {place[axis]}", fontsize=10)
        add_scale_bar(axes, across_um)
    return figure


def _add_views(page: Page, labels: Volume, result: Morphometry) -> None:
    shape = labels.voxels.shape
    grid = Cells.over(
        shape, labels.voxel_um, max(np.multiply(shape, labels.voxel_um)) / _CELLS_ACROSS
    )
    # Sampling would break thin vessels up, and taking the largest would fill the bone's pores.
    sampled = labels.voxels[tuple(slice(None, None, step) for step in grid.cell_px)]
    cells = tuple(np.array(np.unravel_index(result.vessels, shape)) // np.c_[list(grid.cell_px)])
    in_vessel = np.zeros(sampled.shape, bool)
    in_vessel[cells] = True
    is_bone = sampled == BONE
    vessels, lesions, bone, far_bone = (
        Surface.of(mask, grid.cell_um)
        for mask in (
            in_vessel,
            sampled == METASTASIS,
            is_bone,
            is_bone & ~near_half(sampled.shape, grid.cell_um),
        )
    )
    page.heading("3D view")
    figure, panels = new_figure(1, 2, (10, 4.8))
    for axes, shown in zip(panels, (bone, far_bone), strict=True):
        layers = [(shown, _RGB[BONE]), (vessels, _RGB[VESSEL]), (lesions, _RGB[METASTASIS])]
        axes.imshow(render(layers, sampled.shape, grid.cell_um))
        axes.set_axis_off()
    page.figure(figure, f"Whole, and with the near half of the bone cut away. {_KEY}")
    if not len(result.vessels):
        return

    page.heading("Maps")
    maps = {"Local thickness (µm)": (result.thickness_um, "viridis")}
    if result.distance_um is not None:
        maps["Distance to metastasis (µm)"] = result.distance_um, "plasma_r"
    figure, _ = new_figure(1, len(maps), (5 * len(maps), 4.2))
    for axes, (title, (values, palette)) in zip(list(figure.axes), maps.items(), strict=True):
        coarse = np.zeros(sampled.shape, np.float32)
        np.maximum.at(coarse, cells, values)
        scale = ScalarMappable(Normalize(0, float(values.max())), palette)
        colours = scale.to_rgba(coarse[tuple(vessels.cells.T)])[:, :3]
        layers = [(vessels, colours), (lesions, np.full(3, 0.6))]
        axes.imshow(render(layers, sampled.shape, grid.cell_um))
        axes.set_axis_off()
        figure.colorbar(scale, ax=axes, label=title, shrink=0.8)
    page.figure(figure, "The vessels inside the total volume. Metastases are grey.")
