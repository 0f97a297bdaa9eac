"""Linux tells one process of each file that another, or any of its descendants, is about to change.

This is seccomp's user notification (see `man seccomp_unotify`), used only to observe: the kernel holds the
call while we read its path, and then makes it. It needs no privileges, and sees static programs too.
"""

# A model's call waits meanwhile, and pathlib takes eight times as long.
# ruff: noqa: PTH115, PTH116, PTH120, PTH121

import ctypes
import os
import select
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from hint_adaptive.system.unix import c_library

Action = Literal["open", "replace", "execute"]


class Access(NamedTuple):
    action: Action
    """To "replace" is to remove a name, or to rename from or to it."""
    path: str
    flags: int
    """Of an open."""


class UntraceableError(Exception):
    """A process hides its memory, or needs the privileges that a traced one cannot gain."""


class _Call(NamedTuple):
    action: Action
    paths: list[tuple[int | None, int]]
    """For each path, the argument that holds its folder's descriptor, and the one that holds its name."""
    flags: int | None
    numbers: tuple[int | None, int | None, int | None]
    """On each of `_ARCHITECTURES`."""


_ARCHITECTURES = (0xC000003E, 0x40000003, 0xC00000B7)
"""x86-64, the 32-bit programs that it runs, and AArch64."""
_OPENAT2 = _Call("open", [(0, 1)], None, (437, 437, 437))
_CALLS = (
    _Call("open", [(None, 0)], 1, (2, 5, None)),  # open
    _Call("open", [(0, 1)], 2, (257, 295, 56)),  # openat
    _OPENAT2,
    _Call("open", [(None, 0)], None, (85, 8, None)),  # creat
    _Call("open", [(None, 0)], None, (76, 92, 45)),  # truncate
    _Call("replace", [(None, 0)], None, (87, 10, None)),  # unlink
    _Call("replace", [(0, 1)], None, (263, 301, 35)),  # unlinkat
    _Call("replace", [(None, 0), (None, 1)], None, (82, 38, None)),  # rename
    _Call("replace", [(0, 1), (2, 3)], None, (264, 302, 38)),  # renameat
    _Call("replace", [(0, 1), (2, 3)], None, (316, 353, 276)),  # renameat2
    _Call("execute", [(None, 0)], None, (59, 11, 221)),  # execve
)
_BY_NUMBER = {
    (architecture, number): call
    for call in _CALLS
    for architecture, number in zip(_ARCHITECTURES, call.numbers, strict=True)
    if number is not None
}
_SECCOMP = {"x86_64": 317, "aarch64": 277}

# From linux/seccomp.h, linux/filter.h and linux/prctl.h.
_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_TSYNC, _SPEC_ALLOW, _NEW_LISTENER, _TSYNC_ESRCH, _WAIT_KILLABLE_RECV = 1, 4, 8, 16, 32
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _CONTINUE = 0x7FFF0000, 0x7FC00000, 1
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_RECEIVE, _SEND, _SET_FLAGS, _SYNC_WAKE_UP = 0xC0502100, 0xC0182101, 0x40082104, 1
_NOTICE, _RESPONSE = struct.Struct("=QI4xiI8x6Q"), struct.Struct("=Q12xI")
_AT_FDCWD, _PATH_MAX = -100, 4096
_WRITING = os.O_WRONLY | os.O_RDWR


def start_tracing() -> int | None:
    """From now on this process and its descendants wait for whoever reads `accesses` from the descriptor.

    None where that cannot be done: it needs Linux 5.7, and nobody else tracing us in this way.
    """
    if sys.platform != "linux" or not (number := _SECCOMP.get(os.uname().machine)):
        return None
    code = b"".join(struct.pack("=HBBI", *instruction) for instruction in _filter())
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    c_library().prctl(_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    flags = _NEW_LISTENER | _TSYNC | _TSYNC_ESRCH | _SPEC_ALLOW
    for newer in (_WAIT_KILLABLE_RECV, 0):  # From Linux 5.19, a signal need not interrupt the wait.
        if (listener := c_library().syscall(number, _SET_MODE_FILTER, flags | newer, program)) >= 0:
            return int(listener)
    return None


def _filter() -> Iterator[tuple[int, int, int, int]]:
    """BPF instructions: an operation, how many to skip if it is true and if false, and its operand."""
    notify, allow = (_RETURN, 0, 0, _NOTIFY), (_RETURN, 0, 0, _ALLOW)
    for (architecture, number), call in _BY_NUMBER.items():
        body = [notify]
        if call.flags is not None:
            flags = (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * call.flags)
            body = [flags, (_IF_ANY_BIT, 2, 0, os.O_APPEND), (_IF_ANY_BIT, 0, 1, _WRITING), notify, allow]
        yield from [(_LOAD, 0, 0, _NUMBER_AT), (_IF_EQUAL, 0, len(body) + 2, number)]
        yield from [(_LOAD, 0, 0, _ARCHITECTURE_AT), (_IF_EQUAL, 0, len(body), architecture), *body]
    yield allow


def accesses(listener: int) -> Iterator[Access]:
    """Each one before it happens, until the traced processes are gone. Reading and appending are left out."""
    import fcntl

    with suppress(OSError):  # From Linux 6.6, the caller hands us its own core.
        fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    while poll.poll()[0][1] & select.POLLIN:
        try:
            fcntl.ioctl(listener, _RECEIVE, notice := bytearray(_NOTICE.size))
        except (FileNotFoundError, InterruptedError):  # A signal came first.
            continue
        identity, thread, number, architecture, *arguments = _NOTICE.unpack(notice)
        with suppress(OSError, OverflowError):  # The caller has ended, or its call is about to fail.
            yield from _read(f"/proc/{thread}", _BY_NUMBER[architecture, number], arguments)
        with suppress(FileNotFoundError):
            fcntl.ioctl(listener, _SEND, _RESPONSE.pack(identity, _CONTINUE))


def _read(process: str, call: _Call, arguments: list[int]) -> Iterator[Access]:
    try:
        memory = os.open(f"{process}/mem", os.O_RDONLY)
    except PermissionError:
        raise UntraceableError from None
    try:
        names = [os.pread(memory, _PATH_MAX, arguments[name]).partition(b"\0")[0] for _, name in call.paths]
        flags = os.O_WRONLY | os.O_TRUNC if call.flags is None else arguments[call.flags]
        if call is _OPENAT2:
            flags = int.from_bytes(os.pread(memory, 8, arguments[2]), "little")
    finally:
        os.close(memory)
    for (argument, _), name in zip(call.paths, map(os.fsdecode, names), strict=True):
        folder = _AT_FDCWD if argument is None else ctypes.c_int(arguments[argument]).value
        start = f"{process}/cwd" if folder == _AT_FDCWD else f"{process}/fd/{folder}"
        path = name if name.startswith("/") else f"{os.readlink(start)}/{name}"
        if call.action == "execute":
            if _grants_privileges(f"{process}/root{path}"):
                raise UntraceableError
        elif flags & _WRITING and not flags & os.O_APPEND and _is_ours_too(process, os.path.dirname(path)):
            yield Access(call.action, path, flags)


def _is_ours_too(process: str, folder: str) -> bool:
    """In a container the same words may name another folder."""
    return os.path.samefile(folder, f"{process}/root{folder}")


def _grants_privileges(program: str) -> bool:
    """As `sudo` and some container runtimes do."""
    status = os.stat(program)
    return bool(
        (status.st_mode & stat.S_ISUID and status.st_uid != os.geteuid())
        or (status.st_mode & stat.S_ISGID and status.st_gid != os.getegid())
        or "security.capability" in os.listxattr(program)
    )
