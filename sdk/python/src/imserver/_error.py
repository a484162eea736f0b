import random
from collections.abc import Mapping
from typing import Any


class ImError(Exception):
    """A refusal by the server, or a failure to reach it (`unavailable`)."""

    def __init__(
        self, code: str, message: str, retry_after: float | None = None, erased: bool = False, field: str | None = None
    ) -> None:
        super().__init__(code, message, retry_after, erased, field)
        self.code = code
        self.message = message
        self.retry_after = retry_after  # in seconds
        self.erased = erased  # the user whom the request names, or whose token it has, has been erased
        self.field = field  # the request's field that is at fault, such as audience.tags

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def refusal(error: Mapping[str, Any]) -> ImError:
    wait_ms = error.get("retry_after_ms")
    retry_after = wait_ms / 1000 if wait_ms else None
    return ImError(error["code"], error["message"], retry_after, error.get("erased", False), error.get("field"))


def refuses_token(error: ImError) -> bool:
    return error.code in ("unauthorized", "token_expired")


def retry_delay(error: ImError, failures: int) -> float:
    """The jitter spreads out the clients that lost the same server at the same moment."""
    ceiling = min(0.25 * 2.0 ** min(failures, 10), 15.0)
    return error.retry_after or ceiling * random.uniform(0.25, 1)
