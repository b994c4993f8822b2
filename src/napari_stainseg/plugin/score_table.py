"""The table of color scores, in which methods are chosen, shown and hidden."""

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from napari_stainseg.normalization.registry import METHODS
from napari_stainseg.workflows.scores import (
    ORIGINAL,
    REFERENCE,
    SCORE_EXPLANATIONS,
    SCORE_TITLES,
    Scores,
    method_title,
    score_cells,
)


class ScoreTable(QTableWidget):
    """A row for the original, for each method and for the reference. Methods can be selected."""

    ticks_changed = Signal()

    def __init__(self) -> None:
        self.names = [ORIGINAL, *METHODS, REFERENCE]
        super().__init__(len(self.names), len(SCORE_TITLES))
        self.setHorizontalHeaderLabels([title.replace("AMCE ", "AMCE\n") for title in SCORE_TITLES])
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        header = self.horizontalHeader()
        header.setStyleSheet("QHeaderView::section { padding: 0px; }")
        header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        header.setFixedHeight(2 * self.fontMetrics().height() + 8)
        explanations = ("Click a method to choose it; untick it to hide it", *SCORE_EXPLANATIONS)
        for column, explanation in enumerate(explanations):
            self.horizontalHeaderItem(column).setToolTip(explanation)
            for row, name in enumerate(self.names):
                self.setItem(row, column, _cell(name, column))
        self.setFixedHeight(self.verticalHeader().length() + header.height() + 8)
        self.itemChanged.connect(lambda item: item.column() or self.ticks_changed.emit())

    @property
    def unticked(self) -> set[str]:
        """The methods that the user does not want to see."""
        states = {name: self.item(row, 0).checkState() for row, name in enumerate(self.names)}
        return {name for name in METHODS if states[name] != Qt.CheckState.Checked}

    def show_scores(self, rows: list[Scores]) -> None:
        """Fill in the figures, and blank those of methods that have none."""
        texts = {row.method: score_cells(row) for row in rows}
        for row, name in enumerate(self.names):
            for column in range(1, self.columnCount()):
                self.item(row, column).setText(texts[name][column] if name in texts else "")


def _cell(name: str, column: int) -> QTableWidgetItem:
    item = QTableWidgetItem("" if column else method_title(name))
    flags = Qt.ItemFlag.ItemIsEnabled
    if column:
        item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
    if name in METHODS:
        flags |= Qt.ItemFlag.ItemIsSelectable
        item.setToolTip(METHODS[name].summary())
        if not column:
            flags |= Qt.ItemFlag.ItemIsUserCheckable
            item.setCheckState(Qt.CheckState.Checked)
    else:
        font = item.font()
        font.setItalic(True)
        item.setFont(font)
    item.setFlags(flags)
    return item
