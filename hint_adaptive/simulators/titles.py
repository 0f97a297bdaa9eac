"""A model's name, as a report gives it."""

from pathlib import PurePath

from hint_adaptive.simulators import targets
from hint_adaptive.simulators.base import Backend


def title(backend: Backend) -> str:
    """Such as "python: model.py:simulate". Folders, addresses and arguments may be private, and stay out."""
    keys = vars(backend)
    if "target" in keys:
        names = [PurePath(targets.title(keys["target"])).name.rpartition("<locals>.")[2]]
        names = ["an unnamed function"] if names == ["<lambda>"] else names
    elif isinstance(keys.get("model"), str):
        names = [keys["model"]]
    else:
        names = [PurePath(name).name for name in backend.files()[:2] or keys.get("command", ())[:1]]
    return f"{backend.kind}: {', '.join(dict.fromkeys(names))}" if names else backend.kind
