"""The `schedule` and `notify` blocks of the project file."""

from typing import Literal, Self

from pydantic import Field, model_validator

from nightgate.calls.settings import Fixed
from nightgate.settings import Period, Settings, Text

Alarm = Literal["blocked", "error", "dead", "late"]


class Schedule(Settings):
    """When a deployment runs by itself."""

    cron: Text | None = None
    """Such as `0 2 * * *`, for two o'clock every night."""
    every: Period | None = Field(default=None, ge=1, le=366 * 86400)
    """A period such as `6h`, in place of `cron`."""
    timezone: Text = "UTC"
    """Such as `Europe/Paris`."""
    fresh: bool = True
    """Whether a scheduled run calls the system again, whatever is cached."""

    @model_validator(mode="after")
    def _has_one_rhythm(self) -> Self:
        if (self.cron is None) == (self.every is None):
            raise ValueError("a schedule has either `cron` or `every`")
        return self


class Notify(Settings):
    """Where to post when a deployment's run needs attention."""

    webhook: Fixed = Field(repr=False)
    """A Slack-compatible URL. It is a secret, so write it as `${NAME}` or `${secret:block-name}`."""
    when: list[Alarm] = Field(default=["blocked", "error", "dead", "late"], min_length=1)
    late_after: Period = Field(default=900, ge=10, le=7 * 86400)
    """How long a run may be overdue before it counts as never started."""
