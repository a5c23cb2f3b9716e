"""The names by which the flow and those who wait for it know each other in Prefect."""

from typing import Final

FLOW_NAME: Final = "nightgate"
STATE_OF_ACTION: Final[dict[str | None, str]] = {"ALLOW": "Allowed", "WARN": "Warned", None: "Measured"}
BLOCKED: Final = "Blocked"
REFUSED: Final = "Refused"
RESULT_ARTIFACT: Final = "result"
