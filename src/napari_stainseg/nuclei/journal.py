"""The journal of a user's corrections: a line of JSON for each, on disk before it is shown."""

import json
import os
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_stainseg.core.errors import FileError
from napari_stainseg.core.files import reading, writing
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.runs import Runs

MAX_JOURNAL_BYTES = 1 << 30
_HEADER = {"format": "napari-stainseg-corrections", "version": 1}
_LOCK = threading.RLock()

NucleusKey = tuple[str, int]
"""The edit that drew a nucleus, and its number within that edit."""


class Edit(NamedTuple):
    """One correction, in the slide's pixels. It names no id, so it suits any result.

    Attributes
    ----------
    key
        Unique to this edit.
    cleared
        The shapes of the model's nuclei that it replaces.
    dropped
        The nuclei of earlier edits that it replaces.
    added
        The nuclei that it draws, numbered from 1.
    view
        What the user was looking at, which counts as reviewed.
    """

    key: str
    cleared: Runs
    dropped: tuple[NucleusKey, ...]
    added: Runs
    view: Region

    def as_json(self) -> dict[str, Any]:
        """Return plain values."""
        runs = {"cleared": self.cleared.tolist(), "added": self.added.tolist()}
        return self._asdict() | runs | {"view": astuple(self.view)}

    @classmethod
    def from_json(cls, line: dict[str, Any]) -> "Edit":
        """Invert `as_json`."""
        cleared, added = (np.array(line[name], np.int32).reshape(-1, 4) for name in _RUNS)
        if not (0 < added[:, 0].min(initial=1) <= added[:, 0].max(initial=1) <= len(added) + 1):
            raise ValueError("the nuclei are misnumbered")
        dropped = tuple((str(key), int(number)) for key, number in line["dropped"])
        return cls(str(line["key"]), cleared, dropped, added, Region(*line["view"]))


_RUNS = ("cleared", "added")


class Journal:
    """Edits in order, with undo. Lines are only ever appended. With no `path` it is not kept.

    Attributes
    ----------
    edits
        Those in force.
    offsets
        For each edit ever made, how many nuclei were drawn before it: no number is given twice.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path, self._size = path, 0
        self._forget()
        self.catch_up()

    def _forget(self) -> None:
        self.edits: tuple[Edit, ...] = ()
        self.undone: tuple[Edit, ...] = ()
        self.offsets: dict[str, int] = {}
        self.drawn = 0
        self._turns: Counter[str] = Counter()
        self._history: list[tuple[Edit, int]] = []

    def add(self, *edits: Edit) -> None:
        """Put edits in force."""
        self._append([edit.as_json() for edit in edits])

    def undo(self, count: int = 1) -> None:
        """Take back the last edits, as far as there are any."""
        self._append([{"undo": edit.key} for edit in self.edits[::-1][:count]])

    def redo(self) -> None:
        """Repeat the edit that was last taken back, if nothing was edited since."""
        self.add(*self.undone[-1:])

    def absorb(self, other: "Journal") -> None:
        """Repeat what another journal has done or undone more often than this one."""
        with _LOCK:
            self.catch_up()
            missing = [each for each in other._history if each[1] >= self._turns[each[0].key]]
            self._append(
                [{"undo": edit.key} if turn % 2 else edit.as_json() for edit, turn in missing]
            )

    def catch_up(self) -> None:
        """Read the lines that another window wrote. One that a crash cut short is ignored."""
        with _LOCK:
            size = self.path.stat().st_size if self.path and self.path.exists() else 0
            if size < self._size:  # deleted, to start afresh
                self._forget()
                self._size = 0
            if self.path and size > self._size:
                self._read(self.path)

    def _read(self, path: Path) -> None:
        kind = "a journal of corrections"
        with reading(path, kind, max_bytes=MAX_JOURNAL_BYTES), path.open("rb") as file:
            file.seek(self._size)
            whole = file.read().split(b"\n")[:-1]
            lines = [json.loads(line) for line in whole]
            if lines and not self._size and lines[0] != _HEADER:
                raise FileError(f"{path} is damaged, or from a newer napari-stainseg.")
            self._replay(line for line in lines if line != _HEADER)
            self._size += sum(len(line) + 1 for line in whole)

    def _append(self, lines: list[dict[str, Any]]) -> None:
        if not (self.path and lines):
            self._replay(lines)
            return
        with _LOCK, writing(self.path):
            self.catch_up()
            written = lines if self._size else [_HEADER, *lines]
            text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in written)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b") as file:
                file.seek(self._size)
                if (rest := file.read()) and not rest.endswith(b"\n"):  # cut short by a crash
                    file.truncate(self._size + rest.rfind(b"\n") + 1)
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
            self.catch_up()

    def _replay(self, lines: Iterable[dict[str, Any]]) -> None:
        edits, undone = {edit.key: edit for edit in self.edits}, list(self.undone)
        for line in lines:
            is_undo = "undo" in line
            if ((key := line["undo" if is_undo else "key"]) in edits) != is_undo:
                continue  # two windows did the same
            edit = edits.pop(key) if is_undo else Edit.from_json(line)
            self._history.append((edit, self._turns[key]))
            self._turns[key] += 1
            if is_undo:
                undone.append(edit)
                continue
            edits[key] = edit
            undone = undone[:-1] if undone and undone[-1].key == edit.key else []
            if edit.key not in self.offsets:
                self.offsets[edit.key] = self.drawn
                self.drawn += int(edit.added[:, 0].max(initial=0))
        self.edits, self.undone = tuple(edits.values()), tuple(undone)
