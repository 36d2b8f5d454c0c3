"""Read labelled sources and measure their bins, as a scan would."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from marginscope.cases.case import open_case
from marginscope.errors import InputError
from marginscope.images.planes import Plane, list_planes
from marginscope.images.windows import map_on_threads
from marginscope.progress import Progress, no_progress
from marginscope.scoring.model import Model
from marginscope.training.faces import (
    InspectedSection,
    LabelledFace,
    inspect_section,
    uniform_labels,
)
from marginscope.training.fingerprints import find_copy, fingerprints
from marginscope.training.labelling import Classes
from marginscope.training.sources import Source
from marginscope.training.tuning import IMAGES_A_CLASS, Sample, take_sample


@dataclass(frozen=True)
class Reader:
    """How the user asked for sources to be read."""

    classes: Classes = field(default_factory=Classes)
    pixel_size_um: float | None = None
    simulated: bool = False
    """Declares images simulated, for files that carry no stamp."""
    regions: Path | None = None

    def is_simulated(self, source: Source) -> bool:
        if source.path.is_dir():
            return open_case(source.path).simulated
        return self.simulated or self._plane(source.path).simulated

    def measure(
        self, sources: Sequence[Source], models: Sequence[Model], progress: Progress = no_progress
    ) -> list[list[LabelledFace]]:
        """For each of the ``models``, all the faces as its segmentation sees them."""
        # Headers first, so that a bad file is named before the long work begins.
        for simulated in {self.is_simulated(source) for source in sources}:
            for model in models:
                model.check_usable(simulated)
        if self.regions and not self.regions.is_dir():
            outlined = sum(source.tissue is None for source in sources)
            if outlined > 1:
                raise InputError(
                    f"{self.regions} is one file, for {outlined} cases. Give --regions a folder "
                    "with a file for each, named after its case."
                )
        images = [source for source in sources if not source.path.is_dir()]
        faces: list[list[LabelledFace]] = []
        if images:
            faces += map_on_threads(lambda s: self._image(s, models), images, "Images", progress)
        for source in sources:
            if source.path.is_dir():
                # The scan pipeline is slow to import, and folders of images do without it.
                from marginscope.training.cases import measure_case

                faces += measure_case(source, models, self.classes, self.regions, progress)
        specimens = _specimens_with_copies_joined([views[0] for views in faces])
        return [
            [replace(views[index], specimen=specimens[views[0].specimen]) for views in faces]
            for index in range(len(models))
        ]

    def samples(
        self, sources: Sequence[Source], model: Model, progress: Progress = no_progress
    ) -> dict[str, list[Sample]]:
        """Up to ``IMAGES_A_CLASS`` of each class's images, evenly spread through its folder."""
        by_class = defaultdict(list)
        for source in sources:
            if source.path.is_dir():
                raise InputError(
                    f"{source.path} is a case, and tuning reads sections. Export the case, and put "
                    "a crop of each tissue in that class's folder."
                )
            by_class[source.tissue or ""].append(source)
        chosen = [
            images[index]
            for images in by_class.values()
            for index in np.unique(
                np.linspace(0, len(images) - 1, IMAGES_A_CLASS).round().astype(int)
            )
        ]
        taken = map_on_threads(
            lambda s: take_sample(s.name, self._inspected(s), model), chosen, "Images", progress
        )
        samples: dict[str, list[Sample]] = {tissue: [] for tissue in by_class}
        for source, sample in zip(chosen, taken, strict=True):
            samples[source.tissue or ""] += [sample] if sample else []
        return samples

    def _image(self, source: Source, models: Sequence[Model]) -> list[LabelledFace]:
        image = self._inspected(source, any(model.needs_red for model in models))
        tumour = self.classes.is_positive(source.tissue or "")
        size_um = [length * image.pixel_size_um for length in image.section.shape]
        known = tuple(filter(None, [fingerprints(image.section)]))
        simulated = self.is_simulated(source)
        return [
            LabelledFace(
                source.name,
                source.specimen,
                bins,
                uniform_labels(bins, size_um, tumour),
                not tumour,
                simulated,
                known,
            )
            for bins in map(image.face_bins, models)
        ]

    def _inspected(self, source: Source, with_red: bool = False) -> InspectedSection:
        plane = self._plane(source.path)
        pixel_size_um = self.pixel_size_um or plane.pixel_size_um
        if pixel_size_um is None:
            raise InputError(f"{source.path} does not record its pixel size. Give --pixel-size-um.")
        red = None
        if with_red:
            red = self._plane(source.red).read() if source.red else None
            if red is None or red.shape != plane.shape:
                raise InputError(
                    f"The red channel of {source.path} is missing or of another size. Save it "
                    f"beside the section as {source.path.stem}_red{source.path.suffix}."
                )
        return inspect_section(plane.read(), pixel_size_um, red)

    @staticmethod
    def _plane(path: Path) -> Plane:
        first, *others = list_planes(path)
        if others:
            raise InputError(
                f"{path} holds {len(others) + 1} images, not one section. Turn raw frames into a "
                "case with `marginscope process`, and put that case in the class's folder."
            )
        return first


def _specimens_with_copies_joined(faces: Sequence[LabelledFace]) -> dict[str, str]:
    """Copies of an image are one specimen, or a fit would be tested on what it was trained on."""
    joined = {face.specimen: face.specimen for face in faces}
    owners: list[LabelledFace] = []
    known: list[str] = []
    for face in faces:
        for views in face.fingerprints:
            if (index := find_copy(views, known)) is None:
                owners.append(face)
                known.append(views[0])
                continue
            first = owners[index]
            if (first.positive and face.negative) or (first.negative and face.positive):
                raise InputError(
                    f"{first.name} and {face.name} are the same image, labelled both tumour and "
                    "normal. Remove the wrong one."
                )
            old, new = joined[face.specimen], joined[first.specimen]
            joined = {name: new if group == old else group for name, group in joined.items()}
    return joined
