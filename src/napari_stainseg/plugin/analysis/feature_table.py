"""A table of nuclei of any size: only the cells on screen are ever formatted."""

from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, Qt, Signal
from qtpy.QtWidgets import QTableView


class FeatureTable(QTableView):
    """Shows a data frame with an `id` column. Headings sort it."""

    nucleus_clicked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.setToolTip("Click a row to go to its nucleus, and a heading to sort by it")
        self.setModel(_Model(self))
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setShowGrid(False)
        self.setFixedHeight(190)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 5)
        self.horizontalHeader().setDefaultSectionSize(120)
        self.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.horizontalHeader().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.selectionModel().currentRowChanged.connect(self._on_row_changed)

    def show_frame(self, frame: Any) -> None:
        """Show another frame, or with None nothing."""
        self.model().fill(frame)
        self.setColumnWidth(0, 60)

    def reveal(self, column: str) -> None:
        """Move a column next to the ids."""
        header = self.horizontalHeader()
        header.moveSection(header.visualIndex(self.model().names.index(column)), 1)

    def _on_row_changed(self, index: Any) -> None:
        if index.isValid():
            self.nucleus_clicked.emit(int(self.model().order[index.row()]))


class _Model(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.fill(None)

    def fill(self, frame: Any) -> None:
        self.beginResetModel()
        self._frame, self.names = frame, [] if frame is None else list(frame)
        self.order = np.arange(0 if frame is None else len(frame))
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.order)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.names)

    def headerData(self, section: int, orientation: Any, role: int = 0) -> str | None:
        is_text = role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole)
        return self.names[section] if is_text and orientation == Qt.Orientation.Horizontal else None

    def data(self, index: Any, role: int = 0) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self._frame.iat[int(self.order[index.row()]), index.column()]
        return "" if np.isnan(value) else f"{value:.5g}" if index.column() else f"{value}"

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        if self.names:
            self.beginResetModel()
            sign = 1 if order == Qt.SortOrder.AscendingOrder else -1
            self.order = np.argsort(sign * self._frame.iloc[:, column].to_numpy(), kind="stable")
            self.endResetModel()
