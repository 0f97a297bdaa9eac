"""The user's files: writing a result to one that they named, and their state folder."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from hint_adaptive.errors import SpecError

FilePath = str | os.PathLike[str]


def state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "hint-adaptive"


def write_text(path: FilePath, chunks: Iterable[str]) -> None:
    """As UTF-8."""
    write_bytes(path, (chunk.encode(errors="backslashreplace") for chunk in chunks))


def write_bytes(path: FilePath, chunks: Iterable[bytes]) -> None:
    """A file that is there already is replaced only once the new one is whole."""
    target = Path(path).expanduser()
    try:
        # A device or a pipe, such as /dev/stdout, is written to and not replaced.
        if target.exists() and not target.is_file():
            with target.open("wb") as file:
                return file.writelines(chunks)
        target = target.resolve()
        draft = target.with_name(f".{secrets.token_hex(8)}.part")
        try:
            with draft.open("wb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                file.writelines(chunks)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SpecError(f"cannot write {path}: {error.strerror}") from None
