"""Build a self-contained HTML report from headings, text, tables and figures."""

import base64
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from marginscope import __version__
from marginscope.files.writing import write_durably

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image


def cell_text(value: object) -> str:
    """A value as a reader wants it: four significant figures, and a dash for none."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        if not math.isfinite(value):
            return "–"
        return f"{float(value):,.0f}" if abs(float(value)) >= 1e4 else f"{float(value):.4g}"
    return "–" if value is None else str(value)


def data_uri(picture: Figure | Image) -> str:
    """A matplotlib figure as PNG, or a Pillow photograph as JPEG, for use inside a page."""
    buffer = io.BytesIO()
    if hasattr(picture, "savefig"):
        kind = "png"
        picture.savefig(buffer, format=kind, dpi=110)
    else:
        kind = "jpeg"
        picture.convert("RGB").save(buffer, format=kind, quality=90, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def render(template: str, **values: Any) -> str:
    """Fill one of ``reports/templates``. Every value is escaped, so typed text stays text."""
    environment = Environment(
        loader=PackageLoader("marginscope.reports"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["cell"] = cell_text
    return environment.get_template(template).render(version=__version__, **values)


class Page:
    """A report, read from top to bottom. It always says "research use"."""

    def __init__(self, title: str, subtitle: str = "", *, simulated: bool = False) -> None:
        self._head = {"title": title, "subtitle": subtitle, "simulated": simulated}
        self._blocks: list[dict[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append({"kind": "heading", "text": text})

    def paragraph(self, text: str, *, warning: bool = False) -> None:
        self._blocks.append({"kind": "warning" if warning else "paragraph", "text": text})

    def headline(self, figures: Mapping[str, object]) -> None:
        """The few numbers that answer the reader's question, in large type."""
        self._blocks.append({"kind": "headline", "figures": figures})

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self._blocks.append({"kind": "table", "header": header, "rows": list(rows)})

    def figure(self, picture: Figure | Image, caption: str) -> None:
        self._blocks.append({"kind": "figure", "uri": data_uri(picture), "text": caption})

    def save(self, path: Path) -> None:
        write_durably(path, render("page.html", blocks=self._blocks, **self._head).encode())
