"""The exception of this package."""

from sb3_ringattractor.checks import UserError


class StudyError(UserError, ValueError):
    """A study's settings or files are invalid."""
