"""With this folder on PYTHONPATH, Python has no Ray, and gives hint_adaptive only what it has on Windows.

Other packages keep Unix's functions, since on Windows they would take their own other way.
"""

import copyreg
import errno
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import filelock  # noqa: F401
import psutil  # noqa: F401

sys.modules.update(dict.fromkeys(["ray", "fcntl", "resource", "pwd", "grp", "termios", "pty", "tty"]))

UNIX_ONLY = {
    os: "fork killpg setsid getpgid getuid geteuid nice sched_getaffinity memfd_create pread pwrite set_blocking "
    "fchmod fdatasync mkfifo statvfs sysconf uname WNOHANG O_DIRECTORY O_NOFOLLOW O_NONBLOCK RTLD_DEEPBIND",
    signal: "SIGKILL SIGALRM SIGCHLD SIGHUP SIGPIPE SIGUSR1 alarm setitimer pthread_sigmask",
    select: "poll epoll",
    socket: "AF_UNIX send_fds recv_fds",
    sys: "getdlopenflags setdlopenflags",
}


def is_ours(frame):
    return frame and frame.f_globals.get("__name__", "").startswith("hint_adaptive")


def withheld(name):
    def get(module):
        if is_ours(sys._getframe().f_back) or name not in vars(module):
            raise AttributeError(f"Windows has no {module.__name__}.{name}")
        return vars(module)[name]

    return property(get)


for module, names in UNIX_ONLY.items():
    module.__class__ = type("module", (type(os),), {name: withheld(name) for name in names.split()})
    copyreg.pickle(type(module), lambda module: (__import__, (module.__name__,)))


def is_open(name):
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if descriptor.samefile(name):
                return True
    return False


def refuse(event, arguments):
    if event not in ("open", "os.remove", "os.rename") or not isinstance(arguments[0], str | Path):
        return
    frame = sys._getframe().f_back
    while frame and frame.f_globals.get("__name__", "").startswith("pathlib"):
        frame = frame.f_back
    if not is_ours(frame):
        return
    if event != "open":
        if any(map(is_open, arguments[: 1 + (event == "os.rename")])):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
    elif str(arguments[0]).startswith(("/proc/", "/sys/", "/dev/")):
        raise FileNotFoundError(errno.ENOENT, "No such file or directory")
    elif Path(arguments[0]).is_dir():
        raise PermissionError(errno.EACCES, "Permission denied")


sys.addaudithook(refuse)
