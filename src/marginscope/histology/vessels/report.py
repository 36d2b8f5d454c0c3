"""The tables, overlay, GeoJSON and report of one image's vessel count."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from PIL.Image import Image

from marginscope.files.tables import write_records
from marginscope.histology.outputs import Overlay, write_outputs
from marginscope.histology.tissue import Tissue
from marginscope.histology.vessels.layout import REGIONS, SIDES, Layout
from marginscope.histology.vessels.outlines import outlines
from marginscope.histology.vessels.runs import Objects
from marginscope.images.regions_geojson import feature
from marginscope.reports.figures import COLOURS, new_figure
from marginscope.reports.page import Page

_VESSEL_RGB = (0, 235, 40)
_MARK_RGB = {"Input": (0, 114, 255), "Output": (255, 110, 0), "Top": (0, 0, 0)}
_MOST_TABLE_ROWS = 40


def write_count(
    folder: Path,
    name: str,
    row: Mapping[str, Any],
    vessels: Objects,
    layout: Layout | None,
    tissue: Tissue,
    pixel_um: float,
) -> None:
    overlay = _overlay(vessels, layout, tissue, pixel_um)
    write_outputs(
        folder,
        "vessels",
        records=_records(vessels, layout, pixel_um),
        overlay=overlay,
        features=_features(vessels, layout, pixel_um),
        page=_page(name, row, layout, overlay),
    )
    if layout:
        write_records(folder / "bins.csv", row["bins"])


def _records(vessels: Objects, layout: Layout | None, pixel_um: float) -> list[dict[str, Any]]:
    areas_um2, centres_um = vessels.areas_px * pixel_um**2, vessels.centres_xy_px() * pixel_um
    columns = {
        "vessel": np.arange(len(areas_um2)) + 1,
        "x_um": centres_um[:, 0].round(2),
        "y_um": centres_um[:, 1].round(2),
        "area_um2": areas_um2.round(3),
        "diameter_um": (2 * np.sqrt(areas_um2 / np.pi)).round(2),
    }
    if layout:
        columns |= {
            "nearer": np.array(SIDES, object)[layout.sides],
            "region": np.where(layout.is_main, "main", np.array(REGIONS, object)[layout.regions]),
            "distance_um": layout.distances_um.round(2),
            "along_um": layout.vectors_um[:, 0].round(2),
            "up_um": layout.vectors_um[:, 1].round(2),
        }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, values, strict=True)) for values in rows] or [dict.fromkeys(columns)]


def _features(vessels: Objects, layout: Layout | None, pixel_um: float) -> Iterator[dict[str, Any]]:
    for side, centre_um in zip(SIDES, layout.mains_xy_um if layout else (), strict=False):
        name = side.capitalize()
        yield feature(shapely.Point(centre_um / pixel_um), name, colour_rgb=_MARK_RGB[name])
    for number, (outline, area_px) in enumerate(
        zip(outlines(vessels), vessels.areas_px.tolist(), strict=True), 1
    ):
        # Far quicker than shapely's own mapping, which makes a tuple of every point.
        rings = shapely.get_rings(outline) if shapely.get_num_interior_rings(outline) else [outline]
        yield feature(
            {"type": "Polygon", "coordinates": [shapely.get_coordinates(ring) for ring in rings]},
            "Vessel",
            colour_rgb=_VESSEL_RGB,
            measurements={"vessel": number, "area_um2": area_px * pixel_um**2},
            kind="detection",
        )


def _overlay(vessels: Objects, layout: Layout | None, tissue: Tissue, pixel_um: float) -> Image:
    overlay = Overlay(tissue, pixel_um)
    downsample = max(overlay.downsample, 1)
    shape = [int(n * tissue.downsample / downsample) + 1 for n in tissue.stained.shape]
    # The root keeps a vessel that is smaller than a pixel of the overlay in sight.
    overlay.tint(
        _VESSEL_RGB, 0.7 * cv2.sqrt(vessels.coverage(tuple(shape), downsample)), downsample
    )
    if layout is None:
        return overlay.picture({"Vessel": _VESSEL_RGB})
    radius_px = max(overlay.pixels.shape) * overlay.downsample / 70
    mains_px = layout.mains_xy_um / pixel_um
    for centre, rgb in zip(mains_px, _MARK_RGB.values(), strict=False):
        overlay.draw([shapely.Point(centre).buffer(radius_px)], rgb, 4)
    up = layout.up_xy * radius_px
    arrow = mains_px.mean(axis=0) + 0.6 * np.array([6 * up, (up[1], -up[0]), (-up[1], up[0])])
    overlay.draw([shapely.Polygon(arrow)], _MARK_RGB["Top"], 3)
    return overlay.picture({"Vessel": _VESSEL_RGB} | _MARK_RGB)


def _page(name: str, row: Mapping[str, Any], layout: Layout | None, overlay: Image) -> Page:
    page = Page("Vessel count", name)
    page.headline(
        {
            "vessels": row["count"],
            "µm² of vessel": row["area_um2"],
            "vessels per mm²": row["count_per_mm2"],
        }
    )
    if row["note"]:
        page.paragraph(row["note"], warning=True)
    page.figure(
        overlay,
        f"Found by the {row['route']} route, from {row['least_area_um2']:.4g} µm² up. If the main "
        "vessels or the arrow to the top are wrong, give --input, --output or --top.",
    )
    keys = ("count", "area_um2", "mean_area_um2", "sd_area_um2")
    page.table(
        ["Method", "Vessels", "Area (µm²)", "Mean area (µm²)", "Its SD"],
        [
            ("From the examples", *(row[key] for key in keys)),
            (f"Plain threshold at {row['threshold']}", *(row[f"threshold_{key}"] for key in keys)),
        ],
    )
    if layout and row["new_count"]:
        _add_analyses(page, row, layout)
    return page


def _add_analyses(page: Page, row: Mapping[str, Any], layout: Layout) -> None:
    page.heading("About the main vessels")
    page.paragraph("These leave out the main vessels themselves. Distances are centre to centre.")
    page.table(
        ["Region", "Vessels", "Area (µm²)"],
        [(name.replace("_", ", ").capitalize(), *row[name].values()) for name in REGIONS],
    )
    page.figure(_distance_figure(layout, row["bins"]), "Cumulative, above, and binned, below.")
    page.figure(_ideal_map(layout), "The ideal map: each vessel as a circle of its own area.")
    if len(row["bins"]) <= _MOST_TABLE_ROWS:
        keys = ("from_um", "to_um", "input_count", "output_count", "all_count", "all_area_um2")
        page.table(
            ["From (µm)", "To (µm)", "Input", "Output", "All vessels", "Area (µm²)"],
            [[one[key] for key in keys] for one in row["bins"]],
        )


def _distance_figure(layout: Layout, bins: list[dict[str, Any]]) -> Figure:
    figure, (cumulative, binned) = new_figure(2, 2, (9.5, 6.0))
    edges = [bins[0]["from_um"], *(one["to_um"] for one in bins)]
    for (name, group), colour in zip(layout.groups().items(), (*COLOURS[:2], "black"), strict=True):
        distances, areas = (np.r_[0, values] for values in layout.cumulative(group))
        cumulative[0].step(distances, range(len(areas)), where="post", color=colour, label=name)
        cumulative[1].step(distances, areas, where="post", color=colour)
        for axes, measure in zip(binned, ("count", "area_um2"), strict=True):
            axes.stairs([one[f"{name}_{measure}"] for one in bins], edges, color=colour, lw=1.5)
    for above, below, measure in zip(cumulative, binned, ("Vessels", "Area (µm²)"), strict=True):
        above.set(ylabel=f"{measure} within", xlim=(0, edges[-1]))
        below.set(ylabel=measure, xlabel="Distance to the main vessel (µm)", xlim=(0, edges[-1]))
    cumulative[0].legend(frameon=False)
    return figure


def _ideal_map(layout: Layout) -> Figure:
    figure, panels = new_figure(1, 2, (9.5, 4.8))
    diameters = 2 * np.sqrt(layout.areas_um2 / np.pi)
    reach = 1.05 * (np.abs(layout.vectors_um).max(axis=1) + diameters / 2)[~layout.is_main].max()
    for side, axes, colour in zip(SIDES, panels, COLOURS, strict=False):
        group = layout.groups()[side]
        axes.add_collection(
            EllipseCollection(
                diameters[group],
                diameters[group],
                0,
                units="xy",
                offsets=layout.vectors_um[group],
                offset_transform=axes.transData,
                color=colour,
                linewidths=0.4,
            )
        )
        axes.plot(0, 0, "k+", markersize=14)
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
        axes.set(title=side.capitalize(), xlabel="Input to output (µm)", ylabel="To the top (µm)")
    return figure
