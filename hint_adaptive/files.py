"""Writing a result to a file that the user named."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from hint_adaptive.errors import SpecError

FilePath = str | os.PathLike[str]


def write_text(path: FilePath, chunks: Iterable[str]) -> None:
    """As UTF-8. A file that is there already is replaced only once the new one is whole."""
    target = Path(path).expanduser()
    try:
        # A device or a pipe, such as /dev/stdout, is written to and not replaced.
        direct = target.exists() and not target.is_file()
        target = target if direct else target.resolve()
        draft = target if direct else target.with_name(f".{secrets.token_hex(8)}.part")
        try:
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                if not direct and target.exists():
                    draft.chmod(target.stat().st_mode)
                file.writelines(chunks)
            if not direct:
                draft.replace(target)
        finally:
            if not direct:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise SpecError(f"cannot write {path}: {error.strerror}") from None
