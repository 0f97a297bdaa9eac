"""Errors that a user can cause. Each message says what was wrong and what is allowed."""


class HintError(Exception):
    """The base of every error that is the user's to fix."""


class SpecError(HintError, ValueError):
    """A study, a parameter or an argument is not valid."""


class SimulatorError(HintError):
    """A simulator cannot be built, or gives nothing usable."""


class OutageError(SimulatorError):
    """A simulator fails where it worked before. Its study can go on once the cause is mended."""


class StoreError(HintError):
    """A store cannot be opened or written, or belongs to another study."""
