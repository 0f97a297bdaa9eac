"""Takes a model's files to nodes that share no disk with us."""

import os
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hint_adaptive.errors import SimulatorError
from hint_adaptive.system.digest import file_digest

MOST_BYTES = 10**9
"""Each worker that lacks them gets a copy of its own."""
_CHUNK_BYTES = 2**23

Contents = list[NDArray[np.uint8]]
"""Of a manifest's files. A node's actors read arrays from Ray's store without copying them."""


class File(NamedTuple):
    path: Path
    executable: bool
    digest: str | None
    """None if the files are too large to send."""

    def is_here(self) -> bool:
        try:
            return self.path.is_file() and (not self.digest or file_digest(self.path) == self.digest)
        except OSError:
            return False


class Manifest(NamedTuple):
    files: tuple[File, ...] = ()
    folders: tuple[Path, ...] = ()

    def is_needed(self) -> bool:
        """On a worker: whether its machine lacks a file, or has another version of one."""
        absent = next((file for file in self.files if not file.is_here()), None)
        if absent and not absent.digest:
            raise SimulatorError(
                f"{absent.path} is not on this worker's machine, and the model's files are over the limit of "
                f"{MOST_BYTES / 1e9:g} GB for sending; put them at the same paths on every node"
            )
        return absent is not None or not all(map(os.path.isdir, self.folders))

    def receive(self, connection: "Connection[Any, Any]", root: Path) -> dict[Path, Path]:
        """Writes what `send` sends, and returns each path's copy. They lie as the originals do to each other."""
        paths = (*self.folders, *(file.path for file in self.files))
        places = {path: root / os.path.normpath(path).lstrip("/") for path in paths}
        for folder in self.folders:
            places[folder].mkdir(parents=True, exist_ok=True)
        for file in self.files:
            place = places[file.path]
            place.parent.mkdir(parents=True, exist_ok=True)
            with place.open("wb") as copy:
                copy.writelines(iter(connection.recv_bytes, b""))
            place.chmod(0o700 if file.executable else 0o600)
        return places


def pack(paths: Sequence[Path]) -> tuple[Manifest, Contents]:
    try:
        files = [path for path in dict.fromkeys(paths) if not path.is_dir()]
        sent = sum(path.stat().st_size for path in files) <= MOST_BYTES
        contents = [np.frombuffer(path.read_bytes(), np.uint8) for path in files if sent]
        listed = [File(path, os.access(path, os.X_OK), file_digest(path) if sent else None) for path in files]
    except OSError as error:
        raise SimulatorError(f"cannot read {error.filename}: {error.strerror}") from None
    return Manifest(tuple(listed), tuple(path for path in paths if sent and path.is_dir())), contents


def send(connection: "Connection[Any, Any]", contents: Contents) -> None:
    for content in contents:
        for start in range(0, len(content), _CHUNK_BYTES):
            connection.send_bytes(content[start : start + _CHUNK_BYTES].data)
        connection.send_bytes(b"")
