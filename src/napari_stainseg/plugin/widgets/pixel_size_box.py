"""The box that shows an image's pixel size, and asks for an unknown one."""

from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QDoubleSpinBox
from superqt.utils import signals_blocked

from napari_stainseg.plugin.bridge import bindings
from napari_stainseg.plugin.widgets.session import Session
from napari_stainseg.slides.slide import MPP_RANGE


class PixelSizeBox(QDoubleSpinBox):
    """A typed size is kept in the workspace, for every dock. The layer itself stays where it is."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.setToolTip("Microns per pixel: about 0.25 for a 40× scan and 0.5 for 20×")
        self.setDecimals(4)
        self.setRange(0, MPP_RANGE[1])
        self.setSingleStep(0.25)
        self.setSuffix(" µm")
        self.setSpecialValueText("unknown")
        self.valueChanged.connect(self._on_typed)
        session.image_changed.connect(self.refresh)
        session.pixel_size_changed.connect(self._on_changed_elsewhere)
        self._is_typing = False

    def refresh(self) -> None:
        """Show the chosen image's size."""
        image = self._session.image
        with signals_blocked(self):
            self.setValue(0 if image is None else self._session.mpp(image) or 0)

    def require(self) -> float:
        """Return the chosen image's size. If it is unknown, ask for it, ready for typing."""
        image = self._session.require_image()
        if self._session.mpp(image) is None:
            self.setFocus()
            self.selectAll()
        return self._session.require_mpp(image)

    def _on_typed(self, mpp: float) -> None:
        if (image := self._session.image) is not None:
            self._is_typing = True
            self._session.workspace.type_pixel_size(bindings.state_of(image), mpp)
            self._is_typing = False

    def _on_changed_elsewhere(self) -> None:
        if not self._is_typing:
            self.refresh()

    def showEvent(self, event: QShowEvent) -> None:
        """Catch up with the layer's own scale, which the user can change in napari."""
        self.refresh()
