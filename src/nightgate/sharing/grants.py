"""A workspace's word that a reviewer may see one output, for a short while."""

import re
import time
from typing import NamedTuple, Self

from nightgate.sharing.signing import Signer, is_signed

LIFETIME_S = 120


class Place(NamedTuple):
    """One output. Its record's salted digest is known only to a workspace that was pushed this very evidence."""

    run_id: str
    position: int
    digest: str

    def __str__(self) -> str:
        return "/".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> Self | None:
        match = re.fullmatch(r"(run_[0-9A-Z]{26})/([0-9]{1,10})/([0-9a-f]{32})", text)
        return cls(match[1], int(match[2]), match[3]) if match else None


def grant(signer: Signer, place: str, lifetime_s: int = LIFETIME_S) -> str:
    expires = str(int(time.time()) + lifetime_s)
    return f"{expires}.{signer.sign(_message(place, expires))}"


def is_granted(given: str, place: str, public_key: str) -> bool:
    expires, _, signature = given.partition(".")
    return is_signed(_message(place, expires), signature, public_key) and int(expires) >= time.time()


def _message(place: str, expires: str) -> bytes:
    return f"nightgate grant 1\n{expires}\n{place}".encode()
