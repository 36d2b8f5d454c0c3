"""What the viewer shows, and what the reviewer makes of it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from marginscope.cases.decisions import Decision
from marginscope.console.boxes import XY, Box
from marginscope.console.casebook import Casebook
from marginscope.console.desk import Desk, Notice
from marginscope.console.drawing import Drawing, Outline
from marginscope.console.face_view import Appraisal, FaceView, Finding
from marginscope.console.pictures import FacePicture, Layer, Mosaic, SlidePicture
from marginscope.console.pyramid import Pyramid
from marginscope.errors import InputError, StorageError
from marginscope.files.writing import refuse_existing
from marginscope.images.slides import open_slide


class Review:
    """For the window's thread. Whatever reads or writes a file is passed on to the desk."""

    def __init__(self, book: Casebook, desk: Desk) -> None:
        self.book = book
        self.pyramid = Pyramid(desk.report)
        self.face_name: str | None = next(iter(book.faces), None)
        self.slide: SlidePicture | None = None
        self.layer: Layer = "section"
        self.brightness = 1.0
        self.trial_threshold: float | None = None
        self.picture: FacePicture | SlidePicture | None = None
        self._desk = desk
        self._subject: object = None
        self.selection: XY | None = None
        self._trial: tuple[FaceView, float, Appraisal] | None = None
        self._trying: tuple[FaceView, float] | None = None
        self._drawings: dict[object, Drawing | None] = {}

    @property
    def view(self) -> FaceView | None:
        return None if self.slide else self.book.faces.get(self.face_name or "")

    @property
    def subject(self) -> object:
        """Changes when the viewer turns to another face or slide."""
        return self.slide or (self.book, self.face_name)

    @property
    def extent(self) -> Box | None:
        return self.slide.extent if self.slide else view.box if (view := self.view) else None

    @property
    def in_um(self) -> bool:
        """False for a slide of unknown scale, whose plane is in pixels."""
        return self.slide is None or self.slide.slide.pixel_size_um is not None

    @property
    def trial(self) -> Appraisal | None:
        view, trial = self.view, self._trial
        if view is None or trial is None or self.trial_threshold is None:
            return None
        return trial[2] if trial[0].face.folder == view.face.folder else None

    @property
    def appraisal(self) -> Appraisal | None:
        """What the overlay and the list show. The verdict never comes from here."""
        return self.trial or (view.appraisal if (view := self.view) else None)

    @property
    def selected(self) -> Finding | None:
        """Found again by its place, since ranks change as a scan goes on."""
        appraisal, xy_um = self.appraisal, self.selection
        return appraisal.finding_at(xy_um, 0) if appraisal and xy_um else None

    @property
    def drawing(self) -> Drawing | None:
        return self._drawings.get(self.drawing_key)

    def show_face(self, name: str | None, book: Casebook | None = None) -> None:
        if (self.slide, self.face_name, self.book) == (None, name, book or self.book):
            return
        if (view := self.view) and not view.live:
            view.mosaic.pixels.release()
        self.book, self.face_name, self.slide = book or self.book, name, None
        self.trial_threshold = self.selection = None
        self._desk.changed.set()

    def open_slide(self, path: Path, pixel_size_um: float | None = None) -> None:
        """This reads the file's header; call it on an errand."""
        self.slide = SlidePicture(open_slide(path, pixel_size_um))
        self._desk.changed.set()

    def set_layer(self, layer: Layer) -> None:
        self.layer = layer
        self._desk.changed.set()

    def set_brightness(self, brightness: float) -> None:
        self.brightness = brightness
        self._desk.changed.set()

    def select(self, finding: Finding | None) -> None:
        self.selection = finding.xy_um if finding else None
        self._desk.changed.set()

    def decision(self, finding: Finding) -> Decision | None:
        return self.book.decision(self.face_name or "", finding)

    def decide(self, accepted: bool, comment: str) -> None:
        book, name, finding = self.book, self.face_name, self.selected
        if name is not None and finding is not None:
            self._desk.later(lambda: book.decide(name, finding, accepted, comment))

    def try_threshold(self, threshold: float | None) -> None:
        """Redraw the map and the list under another threshold. Only the log hears of it."""
        view, book = self.view, self.book
        if view is None or threshold is None or abs(threshold - view.model.threshold) < 0.005:
            self.trial_threshold = self._trial = self._trying = None
        else:
            self.trial_threshold = threshold

            def note() -> None:
                # Looking must stay possible on a case that is locked or read-only.
                with suppress(StorageError):
                    book.log(view.face.name, "threshold_tried", threshold=threshold)

            self._desk.later(note)
        self._desk.changed.set()

    def add_region(self, label: str, points_xy: Sequence[XY]) -> None:
        self._redraw(lambda drawing: drawing.with_region(label, points_xy), "region_drawn", label)

    def remove_region(self, outline: Outline) -> None:
        self._redraw(lambda drawing: drawing.without(outline), "region_deleted", outline.label)

    def save_regions_as(self, path: Path) -> None:
        """A slide's regions are kept there from now on; a face's stay in its case as well."""
        key, on_slide = self.drawing_key, self.slide is not None

        def save() -> None:
            if drawing := self._drawings.get(key):
                refuse_existing(path)
                moved = replace(drawing, path=path).saved()
                self._drawings[key] = moved if on_slide else drawing
                self._desk.tell(Notice(f"The regions are saved in {path}."))

        self._desk.later(save)

    def tile_painted(self, mosaic: Mosaic, box: Box) -> None:
        """From any thread."""
        picture = self.picture
        if isinstance(picture, FacePicture) and picture.mosaic is mosaic:
            self.pyramid.touch(box)

    def catch_up(self) -> None:
        """Bring the picture, the trial and the regions into line with the face as it is now."""
        view = self.view
        picture: FacePicture | SlidePicture | None = self.slide
        if view is not None:
            picture = FacePicture(view.mosaic, self.layer, view.scale, view.model, self.brightness)
        if picture != self.picture:
            earlier, self.picture = self.picture, picture
            self.pyramid.show(picture, same_subject=self.subject == self._subject)
            if isinstance(earlier, SlidePicture):
                self.pyramid.when_unused(earlier.slide.close)
        self._subject = self.subject
        threshold = self.trial_threshold
        if view and threshold is not None and self._trying != (view, threshold):
            self._trying = view, threshold
            self._desk.later(self._try)
        if (key := self.drawing_key) and key not in self._drawings:
            self._drawings = {key: None}
            self._desk.later(lambda: self._drawings.update({key: Drawing.load(*key)}))

    def close(self) -> None:
        self.pyramid.close()
        if self.slide:
            self.slide.slide.close()

    def _try(self) -> None:
        if (trying := self._trying) and (self._trial is None or self._trial[:2] != trying):
            self._trial = (*trying, trying[0].trial(trying[1]))

    @property
    def drawing_key(self) -> tuple[Path, XY, float] | None:
        """The file, corner and pixel size of the regions; None where none can be drawn."""
        if slide := self.slide:
            return slide.slide.path.with_suffix(".geojson"), slide.corner_xy, slide.pixel_size
        view = self.view
        # Regions count from the mosaic's corner, which moves until the face is finished.
        if view is None or view.live or not view.face.record.finished:
            return None
        return view.face.regions_path, view.origin_xy_um, view.mosaic.pixel_size_um

    def _redraw(self, change: Callable[[Drawing], Drawing], event: str, label: str) -> None:
        key, view, book = self.drawing_key, self.view, self.book

        def redraw() -> None:
            if key is None:
                raise InputError("Regions can be drawn on a slide, or on a face that is finished.")
            # Read afresh, since another program may have written the file meanwhile.
            known = self._drawings.get(key)
            drawing = Drawing.load(known.path if known else key[0], *key[1:])
            if view is None:
                self._drawings[key] = change(drawing)
                return
            with book.writing():
                self._drawings[key] = change(drawing)
                book.log(view.face.name, event, label=label)

        self._desk.later(redraw)
