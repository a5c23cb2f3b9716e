"""The settings that every kind of HTTP call shares."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from nightgate.calls import templates
from nightgate.settings import Period, Settings, Text


def _same_for_all_cases(text: str) -> str:
    if not text.strip():
        raise ValueError("this setting is empty")
    if any(slot.source == "input" for slot in templates.slots(text)):
        raise ValueError("this setting is the same for every case, so it cannot read 'input'")
    return text


Fixed = Annotated[Text, AfterValidator(_same_for_all_cases)]
Retries = Annotated[int, Field(ge=0, le=20)]
Timeout = Annotated[float, Field(gt=0, le=86400)]


class RateLimit(Settings):
    calls: float = Field(gt=0)
    """How many calls the whole run may start in each period, retries included. They are spaced evenly."""
    per: Period = Field(default=1, gt=0)
    """The period, such as `1s` or `1m`."""


class Budget(Settings):
    calls: int | None = Field(default=None, ge=0)
    """The most calls that one run may make, retries included. Never exceeded."""
    tokens: int | None = Field(default=None, ge=0)
    """No call starts once this many input and output tokens are spent."""
    usd: float | None = Field(default=None, ge=0)
    """No call starts once this many US dollars are spent."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.calls is None and self.tokens is None and self.usd is None:
            raise ValueError("a budget needs calls, tokens or usd")
        return self


class Pricing(Settings):
    input_per_million: float = Field(default=0, ge=0)
    """US dollars for a million input tokens."""
    output_per_million: float = Field(default=0, ge=0)
    """US dollars for a million output tokens."""
    per_call: float = Field(default=0, ge=0)
    """US dollars for each answered call."""

    @model_validator(mode="after")
    def _prices_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("pricing needs a price: input_per_million, output_per_million or per_call")
        return self

    def cost(self, input_tokens: int | None, output_tokens: int | None) -> float | None:
        """The cost of one call, unless a count that has a price is unknown."""
        if (self.input_per_million and input_tokens is None) or (self.output_per_million and output_tokens is None):
            return None
        millionths = (input_tokens or 0) * self.input_per_million + (output_tokens or 0) * self.output_per_million
        return self.per_call + millionths / 1e6


class Tls(Settings):
    ca_file: Fixed | None = None
    """A PEM file of the authorities to trust, in place of the public ones."""
    cert_file: Fixed | None = None
    """A PEM file with the client certificate, and its key unless `key_file` is set."""
    key_file: Fixed | None = None
    """A PEM file with the client certificate's private key."""
    key_password: Fixed | None = Field(default=None, repr=False)
    """The password of an encrypted key, such as `${KEY_PASSWORD}`."""

    @model_validator(mode="after")
    def _key_has_a_certificate(self) -> Self:
        if (self.key_file or self.key_password) and not self.cert_file:
            raise ValueError("a client key needs cert_file")
        return self
