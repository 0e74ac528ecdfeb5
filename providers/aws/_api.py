"""Calls to AWS: reads are retried and paged, writes are sent once, and failures become the kit's."""

import random
import re
import threading
from collections.abc import Iterator
from typing import Any

from botocore import exceptions, xform_name
from botocore.parsers import ResponseParserError

from nodegroups import (
    BadConfiguration,
    CloudError,
    Conflict,
    Context,
    Denied,
    OutcomeUnknown,
    Refused,
    Throttled,
    redact_path,
)
from providers.aws._session import ClientFactory, Route

Json = dict[str, Any]

DESCRIBE_GROUPS = "autoscaling:DescribeAutoScalingGroups"
"""The one read that the provider cannot do without."""
SET_SIZE = "autoscaling:SetDesiredCapacity"
TERMINATE = "autoscaling:TerminateInstanceInAutoScalingGroup"

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 5
_BY_CODE: dict[str, type[CloudError]] = {
    **dict.fromkeys(
        (
            "Throttling",
            "ThrottlingException",
            "RequestLimitExceeded",
            "TooManyRequestsException",
            "RequestThrottled",
        ),
        Throttled,
    ),
    **dict.fromkeys(("AccessDenied", "AccessDeniedException", "UnauthorizedOperation"), Denied),
    **dict.fromkeys(("ScalingActivityInProgress", "ResourceContention"), Conflict),
}
_BAD_CREDENTIALS = ("AuthFailure", "ExpiredToken", "InvalidIdentityToken")
_UNSENT = (
    exceptions.EndpointConnectionError,
    exceptions.ConnectTimeoutError,
    exceptions.ProxyConnectionError,
)
_USER_IN_URL = re.compile(r"(?<=//)\S*@")
_BROKEN_OFF = (exceptions.ConnectionError, exceptions.HTTPClientError, ResponseParserError)


class Unreachable(CloudError):
    """The service took no connection, or did not answer a read in time."""


class NotAllowed(Denied):
    """The credentials are good, and the IAM policy lacks this action."""


class Api:
    """The calls to AWS, named as IAM names them, such as `ec2:DescribeImages`.

    Botocore's retries are off. They are set for a whole client, so they would repeat writes too, and they
    wait on the system's clock instead of the context's. Its paginators are not used either: they would
    send each page past our retries, and there is none for `DescribeInstanceRefreshes`.
    """

    def __init__(self, context: Context) -> None:
        attempts = context.env.get("AWS_MAX_ATTEMPTS", "").strip() or "3"
        if not attempts.isdecimal():
            raise BadConfiguration(f"AWS_MAX_ATTEMPTS={attempts!r} is not a whole number. Write it like 3.")
        self._attempts, self._clock = int(attempts), context.clock
        self._factory = ClientFactory(context)
        self.region = self._factory.region
        self._jitter = random.Random(context.clock.now())
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()

    def read(self, action: str, **parameters: Any) -> Json:
        pause = _FIRST_PAUSE
        for _ in range(self._attempts - 1):
            try:
                return self._send(action, parameters, CloudError)
            except (Denied, Refused):
                raise
            except CloudError as error:
                if isinstance(error, Unreachable) and action != DESCRIBE_GROUPS:
                    raise  # another time-out would hold up the refresh
                self._clock.sleep(self._jitter.uniform(pause / 2, pause))
                pause = min(2 * pause, _LONGEST_PAUSE)
        return self._send(action, parameters, CloudError)

    def read_if_routed(self, action: str, **parameters: Any) -> Json:
        """Refuses to leave a mock or a private cloud for public AWS."""
        if self.lacks_endpoint(service := action.partition(":")[0]):
            raise Refused(f"there is no endpoint for {service} here; set AWS_ENDPOINT_URL_{service.upper()}")
        return self.read(action, **parameters)

    def read_once(self, action: str, **parameters: Any) -> Json:
        """For a thread of its own, which must not sleep on the context's clock."""
        return self._send(action, parameters, CloudError)

    def items(self, action: str, key: str, *, retry: bool = True, **parameters: Any) -> Iterator[Json]:
        """The list `key` of every page, fetched as it is consumed. A short page need not be the last."""
        while True:
            page = (self.read if retry else self.read_once)(action, **parameters)
            yield from page.get(key, ())
            if not page.get("NextToken"):
                return
            parameters["NextToken"] = page["NextToken"]

    def write(self, action: str, **parameters: Any) -> Json:
        return self._send(action, parameters, OutcomeUnknown)

    def lacks_endpoint(self, service: str) -> bool:
        with self._lock:
            return self._factory.lacks_endpoint(service)

    def route(self, service: str) -> Route:
        with self._lock:
            return self._factory.route(service)

    def close(self) -> None:
        with self._lock:
            while self._clients:
                self._clients.popitem()[1].close()

    def _client(self, service: str) -> Any:
        with self._lock:
            if service not in self._clients:
                self._clients[service] = self._factory.client(service)
            return self._clients[service]

    def _send(self, action: str, parameters: Json, unclear: type[CloudError]) -> Json:
        service, _, operation = action.partition(":")
        try:
            reply: Json = getattr(self._client(service), xform_name(operation))(**parameters)
        except exceptions.ClientError as error:
            if error.operation_name != operation:  # a call for credentials, such as to STS
                code = error.response.get("Error", {}).get("Code")
                raise Denied(
                    f"{error.operation_name} gave no credentials ({code}). Check the role's trust policy."
                ) from None
            raise _rejection(action, error.response, unclear) from None
        except _UNSENT as error:
            raise Unreachable(f"{action}: {_USER_IN_URL.sub('', str(error))}") from None
        except _BROKEN_OFF as error:
            silent = unclear is CloudError and isinstance(error, exceptions.ReadTimeoutError)
            kind = Unreachable if silent else unclear
            raise kind(f"{action} got no usable reply ({type(error).__name__})") from None
        except exceptions.NoCredentialsError:
            raise Denied(
                "no AWS credentials were found. Give the pod an IAM role, or set AWS_PROFILE, or "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            ) from None
        except OSError as error:  # as for an unreadable token file
            file = redact_path(error.filename or "a file")
            raise CloudError(
                f"{action} could not be sent: {file} cannot be read ({error.strerror})"
            ) from None
        except exceptions.BotoCoreError as error:
            raise CloudError(f"{action} could not be sent: {error}") from None
        except Exception as error:  # botocore lets others out of a garbled reply; they may quote headers
            raise unclear(f"{action} failed in the SDK ({type(error).__name__})") from None
        return reply


def _rejection(action: str, response: Json, unclear: type[CloudError]) -> CloudError:
    error, status = response.get("Error", {}), response["ResponseMetadata"]["HTTPStatusCode"]
    if error.get("Code") == str(status):  # not AWS's error, but a page that botocore passes on whole
        error = {}
    code = error.get("Code") or f"HTTP {status}"
    kind = _BY_CODE.get(code)
    if kind is None and (status in (401, 403) or code in _BAD_CREDENTIALS):
        # Without AWS's words: for a bad signature they quote the request, session token and all.
        return Denied(f"{action}: AWS does not accept the credentials ({code}). Check them, and the clock.")
    text = f"{action}: {code}: {error.get('Message', '')}".rstrip(":. ")
    if kind is Denied:
        return NotAllowed(f"{text}. Allow {action.removesuffix('Batch')} in the IAM policy.")
    if kind is None and status == 429:
        kind = Throttled
    return (kind or (Refused if 400 <= status < 500 and status != 408 else unclear))(text)
