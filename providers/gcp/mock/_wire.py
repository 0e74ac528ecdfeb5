"""Compute Engine's conventions for replies, errors and pages."""

import json
from collections.abc import Sequence
from typing import TypeVar

from werkzeug import Request, Response

from providers.gcp.mock._catalog import Json

T = TypeVar("T")

MAX_PAGE = 500


class ApiError(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        errors = [{"domain": "global", "reason": reason, "message": message}]
        self.response = reply({"error": {"code": status, "message": message, "errors": errors}}, status)


class OperationFailed(Exception):
    """Raised by what an accepted request does. Its argument is the operation's error code."""


def invalid(field: str, problem: str) -> ApiError:
    return ApiError(400, "invalid", f"Invalid value for field '{field}': {problem}")


def not_found(resource: str) -> ApiError:
    return ApiError(404, "notFound", f"The resource '{resource}' was not found")


def reply(body: Json, status: int = 200) -> Response:
    return Response(json.dumps(body), status, content_type="application/json")


def number(request: Request, field: str, default: str = "") -> int:
    if not (text := request.args.get(field, default)).isdecimal():
        raise invalid(field, "it must be a number, and not negative")
    return int(text)


def page(request: Request, items: Sequence[T], limit: int) -> tuple[Sequence[T], Json]:
    """The page that was asked for, and the field that leads to the next."""
    start, size = number(request, "pageToken", "0"), number(request, "maxResults", "0") or MAX_PAGE
    if size > MAX_PAGE:
        raise invalid("maxResults", f"it must be at most {MAX_PAGE}")
    end = start + min(size, limit)
    return items[start:end], {"nextPageToken": str(end)} if end < len(items) else {}
