"""Writing a file so that it appears whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

DRAFT = ".draft-"


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a draft to write to, which becomes `path` if the block ends without an error."""
    with writing(path), drafts_in(path.parent) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)


@contextmanager
def drafts_in(folder: Path) -> Iterator[Path]:
    """A hidden folder that goes when the block ends. It is on the same disk, so that moving out of it is atomic."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=DRAFT) as drafts:
        yield Path(drafts)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in an error that names a draft or, as from a full disk, no file at all."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and DRAFT not in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror or f"the disk may be full ({error})", str(path)) from error
