"""Reading and writing files so that a failure is explained and loses nothing."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from napari_stainseg.core.errors import (
    FileError,
    OptionError,
    OutputExistsError,
    StainSegError,
    TooLargeError,
)

PathLike = str | os.PathLike[str]

JOURNAL_NAME = "corrections.jsonl"
"""The file, inside an OME-Zarr result, that holds the corrections made to it."""


def as_paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    """Take one path or several."""
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def is_zarr(path: Path) -> bool:
    """Tell a zarr group's folder."""
    return any((path / name).is_file() for name in (".zgroup", "zarr.json"))


def check_writable(path: PathLike, *, overwrite: bool, keeps_corrections: bool = False) -> None:
    """Refuse a name that is taken, so that callers can fail before slow work.

    A store with corrections is replaced only by a writer that `keeps_corrections`: all of them.
    """
    if Path(path).is_dir() and not is_zarr(Path(path)):
        raise OutputExistsError(
            f"{path} is a folder, which is never replaced. Choose another name."
        )
    if Path(path, JOURNAL_NAME).is_file() and not keeps_corrections:
        raise OutputExistsError(
            f"{path} holds corrections, so it is never replaced. Choose another name."
        )
    if not overwrite and os.path.lexists(path):
        raise OutputExistsError(
            f"{path} already exists. Choose another name, or ask to overwrite it."
        )


def check_not_an_input(out: Path, *inputs: Path) -> None:
    """Refuse to replace an input, which asking to overwrite is not meant to allow."""
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise OptionError(f"{out} is one of the inputs. Choose another name for the output.")


@contextmanager
def atomic_write(
    path: PathLike, *, overwrite: bool = False, sweep: bool = True, keeps_corrections: bool = False
) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` on success.

    It may be made a file or a folder. `sweep` first removes what killed writes of `path` left.
    """
    path = Path(path)
    check_writable(path, overwrite=overwrite, keeps_corrections=keeps_corrections)
    prefix = f".partial-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}-"
    temporary = path.with_name(f"{prefix}{secrets.token_hex(4)}{path.suffix}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        for leftover in path.parent.glob(f"{prefix}*") if sweep else ():
            remove(leftover)
        try:
            yield temporary
            if temporary.is_file():
                with temporary.open("r+b") as written:
                    os.fsync(written.fileno())
            check_writable(path, overwrite=overwrite, keeps_corrections=keeps_corrections)
            replaced = path.with_name(f"{prefix}replaced")
            if path.is_dir():  # a folder cannot be replaced in one step
                path.rename(replaced)
            temporary.replace(path)
            remove(replaced)
        finally:
            remove(temporary)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Explain what the system refuses while `path` is written."""
    try:
        yield
    except OSError as error:
        raise FileError(
            f"{path} could not be written ({error.strerror or error}). "
            "Check the folder, its permissions and the free space."
        ) from error


@contextmanager
def reading(
    path: PathLike, kind: str, *, max_bytes: int | None = None, folders: bool = False
) -> Iterator[Path]:
    """Yield an existing file's path, and explain whatever goes wrong while it is parsed.

    `kind` completes "is not ...", as in "an image". Decoders raise nearly every type of
    exception on bad bytes, so all of them are taken to mean a damaged file.
    """
    path = Path(path)
    try:
        if not path.is_file() and not folders:
            problem = "is a folder, not a file" if path.is_dir() else "does not exist"
            raise FileError(f"{path} {problem}. Check the name.")
        if max_bytes is not None and path.stat().st_size > max_bytes:
            raise TooLargeError(
                f"{path} is over the limit of {max_bytes >> 20} MiB for {kind}. "
                "Check that it is the right file."
            )
        yield path
    except (StainSegError, MemoryError, ImportError):
        raise
    except PermissionError as error:
        raise FileError(f"{path} may not be read. Check its permissions.") from error
    except Exception as error:
        raise FileError(
            f"{path} is damaged, or is not {kind}. Check that it is the right file, "
            "or get a fresh copy."
        ) from error
