"""Keeps a program's arguments and environment, which may hold a licence key, out of its failures' text."""

import re
from collections.abc import Iterator, Mapping, Sequence

_SHORTEST_ARGUMENT, _SHORTEST_VALUE = 4, 6
"""Anything shorter is no secret, and would match the ordinary words and numbers of a message."""
_INNER_VALUES = (
    r"""=\s*["']?([^\s"';,&]+)""",  # --key=VALUE, also in a script or a URL's query
    r"""\s--?\w[\w-]*\s+["']?([^\s"';]+)""",  # --key VALUE in a script
    r"://(?:[^\s/:@]*:)?([^\s/@]+)@",  # A URL's password
    r"^--?[\w-]+[=:](.+)",
    r"^-\w(.+)",  # -kVALUE
)


class Redactor:
    """Programs repeat what they were given: in a usage message, under `set -x`, or in a dump of settings."""

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        sources = [(f"${name}", value, _SHORTEST_VALUE) for name, value in environment.items()]
        sources += [(f"<argument {i}>", word, _SHORTEST_ARGUMENT) for i, word in enumerate(arguments, 1)]
        self._labels = {
            part: label
            for label, value, shortest in sources
            for part in _parts(value)
            if len(part) >= shortest
        }

    def __call__(self, text: str) -> str:
        found = sorted((part for part in self._labels if part in text), key=len, reverse=True)
        if not found:
            return text
        return re.sub("|".join(map(re.escape, found)), lambda match: self._labels[match[0]], text)


def _parts(value: str) -> Iterator[str]:
    for line in map(str.strip, value.splitlines()):
        yield line
        for pattern in _INNER_VALUES:
            yield from re.findall(pattern, line)
