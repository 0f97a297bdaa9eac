"""Writing files whole or not at all, and the user's state and cache folders."""

import errno
import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from hint_adaptive.errors import SpecError

FilePath = str | os.PathLike[str]


def state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "hint-adaptive"


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hint-adaptive"


def write_text(path: FilePath, chunks: Iterable[str]) -> None:
    """As UTF-8."""
    write_bytes(path, (chunk.encode(errors="backslashreplace") for chunk in chunks))


def write_bytes(path: FilePath, chunks: Iterable[bytes]) -> None:
    """To a file that the user named."""
    target = Path(path).expanduser()
    try:
        # A device or a pipe, such as /dev/stdout, is written to and not replaced.
        if target.exists() and not target.is_file():
            with target.open("wb") as file:
                return file.writelines(chunks)
        replace_file(target.resolve(), chunks)
    except OSError as error:
        raise SpecError(f"cannot write {path}: {error.strerror}") from None


def replace_file(path: Path, chunks: Iterable[bytes], *, private: bool = False) -> None:
    """A crash leaves the old file or the whole new one. It keeps its mode, unless it is for its owner only."""
    partial = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o600 if private else 0o666), "wb") as file:
            if path.exists() and not private:
                partial.chmod(path.stat().st_mode)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        move(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def move(source: Path, target: Path) -> None:
    """Renames, and returns once that would outlast a power cut."""
    source.replace(target)
    for folder in {source.parent, target.parent}:
        sync_folder(folder)


def sync_folder(folder: Path) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # A drop box cannot be opened, nor any folder on Windows, and some network file systems sync no folders.
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise
