"""The table of color scores."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from napari_stainseg.normalization.registry import METHODS
from napari_stainseg.workflows.comparison import (
    ORIGINAL,
    REFERENCE,
    SCORE_TITLES,
    Scores,
    score_cells,
)

_EXPLANATIONS = (
    "Click a method to choose it",
    "Normalized median hue. It has no best value: look for the reference's own",
    "Mean color error from green to red (CIELAB a*). Lower is closer to the reference",
    "Mean color error from blue to yellow (CIELAB b*). Lower is closer to the reference",
)


class ScoreTable(QTableWidget):
    """A row for the original, for each method and for the reference. Methods can be selected."""

    def __init__(self) -> None:
        self.names = [ORIGINAL, *METHODS, REFERENCE]
        super().__init__(len(self.names), len(SCORE_TITLES))
        self.setHorizontalHeaderLabels(SCORE_TITLES)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setShowGrid(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 10)
        header = self.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        header.setFixedHeight(self.fontMetrics().height() + 14)
        for column, explanation in enumerate(_EXPLANATIONS):
            self.horizontalHeaderItem(column).setToolTip(explanation)
            for row, name in enumerate(self.names):
                self.setItem(row, column, _cell(name, column))
        self.setFixedHeight(self.verticalHeader().length() + header.height() + 8)

    def show_scores(self, rows: list[Scores]) -> None:
        """Fill in the figures; with no rows, blank them."""
        texts = {row.method: score_cells(row) for row in rows}
        for row, name in enumerate(self.names):
            for column in range(1, self.columnCount()):
                self.item(row, column).setText(texts[name][column] if texts else "")


def _cell(name: str, column: int) -> QTableWidgetItem:
    item = QTableWidgetItem("" if column else name.capitalize())
    item.setFlags(Qt.ItemFlag.ItemIsEnabled)
    if column:
        item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
    if name in METHODS:
        item.setFlags(Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable)
        item.setToolTip(METHODS[name].summary())
    else:
        font = item.font()
        font.setItalic(True)
        item.setFont(font)
    return item
