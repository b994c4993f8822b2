"""Telling which images are one patient's, from a table or from their names."""

import re
from collections.abc import Iterable, Sequence

_HEADING = re.compile(
    r"(bcr_)?(patient|case|subject)s?[\W_]*(submitter_)?(id|no|nr|number|(bar)?code|name)?\W*"
)


def patient_column(headings: Iterable[str]) -> str:
    """Return the heading, such as 'patient id' but not 'patient age', that names patients."""
    found = filter(_HEADING.fullmatch, headings)
    return min(found, key=lambda name: not name.startswith("patient"), default="")


def guess_patients(stems: Sequence[str]) -> list[str]:
    """Take a TCGA barcode's patient, else the fewest words of a name that tell any two apart."""
    words, count = list(map(_words, stems)), 1
    while count < max(map(len, words)) and len({tuple(each[:count]) for each in words}) < 2:
        count += 1
    return ["-".join(each[: 3 if each[0] == "tcga" else count]) for each in words]


def is_named_after(stem: str, patient: str) -> bool:
    """Tell a file name that begins with a patient's. A bare number is no sign of one."""
    return not stem.isdigit() and _words(stem)[: len(_words(patient))] == _words(patient)


def _words(name: str) -> list[str]:
    return re.split(r"[_\-. ]+", name.casefold())
