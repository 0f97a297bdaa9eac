"""The state folder: its lock, its tokens, and how clients find a service."""

import hashlib
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from hint_adaptive.errors import StoreError
from hint_adaptive.service.documents import Role, ServiceError
from hint_adaptive.system.files import move, replace_file, state_home, sync_folder

TOKEN_VARIABLES: dict[Role, str] = {"operator": "HINT_ADAPTIVE_TOKEN", "reader": "HINT_ADAPTIVE_READ_TOKEN"}
TOKEN_FILES: dict[Role, str] = {"operator": "token", "reader": "read-token"}


@contextmanager
def on_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot use {path}: {error.strerror or error}") from error


def write(path: Path, text: str) -> None:
    with on_disk(path):
        replace_file(path, [text.encode()], private=True)


def as_json(value: Any) -> str:
    """Keeps a simulator's infinite options, which pydantic would turn into null."""
    return json.dumps(value, default=str)


class StateFolder:
    def __init__(self, path: Path | str | None = None) -> None:
        given = path or os.environ.get("HINT_ADAPTIVE_STATE") or state_home() / "state"
        self.path = Path(given).expanduser().absolute()
        self.simulators = self.path / "simulators"
        self.studies = self.path / "studies"
        self._scratch = self.path / ".hint-scratch"
        self._address = self.path / "address.json"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Creates the folder, and keeps any other service out of it."""
        lock = FileLock(self.path / "service.lock", blocking=False, mode=0o600)
        with on_disk(self.path):
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                where = f", at {url}" if (url := self.url()) else ""
                raise ServiceError(
                    f"another service is already using {self.path}{where}; stop it, or give another --state"
                ) from None
        try:
            with on_disk(self.path):
                shutil.rmtree(self._scratch, ignore_errors=True)
                for folder in (self.simulators, self.studies, self._scratch):
                    folder.mkdir(0o700, exist_ok=True)
                sync_folder(self.path)
            yield
        finally:
            lock.release()

    def scratch(self) -> "tempfile.TemporaryDirectory[str]":
        """A folder on the same disk, which the next start removes if a crash leaves it."""
        return tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True)

    def discard(self, path: Path) -> None:
        """A folder goes whole or not at all. It needs no free space."""
        move(path, doomed := self._scratch / secrets.token_hex(8))
        if doomed.is_dir():
            shutil.rmtree(doomed)
        else:
            doomed.unlink()

    def take_tokens(self) -> dict[Role, str]:
        """From the environment, which then loses them so that no model inherits one, or else from here."""
        tokens = {}
        for role, variable in TOKEN_VARIABLES.items():
            path = self.path / TOKEN_FILES[role]
            token = os.environ.pop(variable, "").strip() or self.stored_token(role)
            if not token:
                write(path, (token := secrets.token_urlsafe(32)) + "\n")
            with suppress(FileNotFoundError):
                path.chmod(0o600)
            tokens[role] = token
        if tokens["operator"] == tokens["reader"]:
            raise ServiceError("the read-only token must differ from the operator's")
        return tokens

    def stored_token(self, role: Role) -> str:
        path = self.path / TOKEN_FILES[role]
        with on_disk(path):
            return path.read_text("utf-8-sig", "replace").strip() if path.exists() else ""

    @contextmanager
    def announced(self, url: str) -> Iterator[None]:
        """Lets this user's clients find the service, whatever its folder."""
        sign = state_home() / "running" / hashlib.sha256(bytes(self.path)).hexdigest()[:16]
        # A full disk or a read-only home must not keep the service down.
        with suppress(OSError, StoreError):
            write(self._address, json.dumps({"url": url, "process": _identity(os.getpid())}))
            sign.parent.mkdir(0o700, parents=True, exist_ok=True)
            sign.unlink(missing_ok=True)
            sign.symlink_to(self.path)
        try:
            yield
        finally:
            for path in (self._address, sign):
                with suppress(OSError):
                    path.unlink()

    def url(self) -> str | None:
        """The address of its service, if that is alive: a dead one's port may be someone else's by now."""
        with suppress(OSError, ValueError, LookupError, psutil.Error):
            address = json.loads(self._address.read_bytes())
            if _identity(address["process"][0]) == address["process"]:
                return str(address["url"])
        return None


def _identity(pid: int) -> list[int]:
    process = psutil.Process(pid)
    if process.status() == psutil.STATUS_ZOMBIE:
        raise psutil.ZombieProcess(pid)
    # Counted from the boot, its start stays the same when the clock is set.
    return [pid, round(100 * (process.create_time() - psutil.boot_time()))]


def running(state: Path | str | None = None) -> dict[str, StateFolder]:
    """This user's services here, by URL. A named folder, or the default one, hides the others."""
    first = StateFolder(state)
    if url := first.url():
        return {url: first}
    if state or os.environ.get("HINT_ADAPTIVE_STATE"):
        return {}
    folders = (StateFolder(sign.resolve()) for sign in state_home().glob("running/*"))
    return {url: folder for folder in folders if (url := folder.url())}
