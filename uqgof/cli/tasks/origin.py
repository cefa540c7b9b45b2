"""What a sweep's job was made from, so that a repeated sweep keeps only the results that it would make again."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from uqgof.cli.config import Config, input_paths
from uqgof.cli.tasks.user_code import users_object
from uqgof.errors import InputError
from uqgof.report.folder import RESULT_FILE
from uqgof.report.settings import settings_of
from uqgof.storage.atomic import whole_file
from uqgof.storage.digests import digest
from uqgof.storage.model_file import ModelFile
from uqgof.storage.provenance import code_digest

ORIGIN_FILE = ".origin.json"
_FIRST_SEEN: dict[str, tuple[Any, str]] = {}  # by name, the user's code and its digest


def origin_of(config: Config) -> dict[str, str]:
    """A digest of each thing on which the result depends, under the words by which a message names it."""
    settings = settings_of(config)
    return {
        "the version of uqgof": digest(version("uqgof"), code_digest()),
        **{f"the setting {key}": digest(value) for key, value in settings.items()},
        **{f"the code of {name}": _digest_before_use(name, each) for name, each in _users_code(settings).items()},
        **{str(file): _stamp(file) for path in input_paths(config) for file in _files_at(path)},
    }


def has_finished(folder: Path, origin: dict[str, str]) -> bool:
    """Does the folder hold this job's result? One that was made from anything else is refused."""
    if not (folder / RESULT_FILE).exists():
        return False
    try:
        earlier = json.loads((folder / ORIGIN_FILE).read_bytes())
    except (FileNotFoundError, ValueError) as error:
        raise InputError(f"{folder} holds a result of unknown origin; choose another output folder") from error
    if changed := [name for name in origin | earlier if origin.get(name) != earlier.get(name)]:
        raise InputError(f"{changed[0]} has changed since {folder} was made; choose another output folder")
    return True


@contextmanager
def recorded(folder: Path, origin: dict[str, str]) -> Iterator[None]:
    """The record is written first, so that no kill leaves a result without it."""
    with whole_file(folder / ORIGIN_FILE) as draft:
        draft.write_text(json.dumps(origin))
    try:
        yield
    finally:
        if not (folder / RESULT_FILE).exists():
            (folder / ORIGIN_FILE).unlink(missing_ok=True)


def _users_code(settings: Config) -> dict[str, Any]:
    code = {}
    for key, name in settings.items():
        section, last = key.partition(".")[0], key.rpartition(".")[2]
        is_named = last == "_target_" or key == "theory" or (section, last) == ("systematics", "transform")
        if is_named and isinstance(name, str) and "." in name.replace(":", ".") and not name.startswith("uqgof."):
            code[name] = users_object(name, section if last == "_target_" else last)
    if (path := settings.get("model_file")) is not None:
        from uqgof.models.loading import BUILT_IN, class_of  # late: not every task has a model

        file = ModelFile.read(Path(path).expanduser())
        if file.class_name not in BUILT_IN:  # it may be an installed plugin's, which no setting names
            code[file.class_name] = class_of(file, path)
    return code


def _digest_before_use(name: str, code: Any) -> str:
    """Once in each process, since an earlier job may have filled a cache that the code can reach."""
    if name not in _FIRST_SEEN or _FIRST_SEEN[name][0] != code:
        _FIRST_SEEN[name] = code, code_digest(code)
    return _FIRST_SEEN[name][1]


def _files_at(path: Path) -> list[Path]:
    """A folder holds files of events, or the jobs whose models are the members of an ensemble."""
    from uqgof.data.formats.hdf5_links import linked_files  # late: only a sweep needs h5py for this

    files = [*filter(Path.is_file, [path, *path.glob("[!.]*"), *path.glob("*/**/*.safetensors")])]
    return sorted({*files, *(linked for file in files for linked in linked_files(file))})


def _stamp(file: Path) -> str:
    status = file.stat()
    return digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
