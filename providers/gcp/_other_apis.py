"""Calls to Google's APIs other than Compute Engine's, for which there is no SDK here."""

from urllib.parse import urlsplit

from nodegroups import Clock, CloudError
from providers.gcp._auth import CLOUD_SCOPE, TokenCredentials, fetch
from providers.gcp._settings import Settings, is_loopback

_GOOGLE_HOSTS = (None, "compute.googleapis.com", "www.googleapis.com")


class OtherApis:
    """An `api-endpoint` on loopback stands for all of them."""

    def __init__(self, settings: Settings, credentials: TokenCredentials, clock: Clock) -> None:
        self._endpoint = settings.endpoint
        # They do not accept the scope that a key's token has for Compute Engine.
        has_key = settings.key_file and not settings.token_url
        self._credentials = TokenCredentials(settings, clock, CLOUD_SCOPE) if has_key else credentials

    def call(self, method: str, root: str, path: str, body: str = "", *, opt_out: str) -> str:
        """The reply's text. `opt_out` is the flag that does without the call.

        Raises:
            CloudError: It was not sent.
            requests.RequestException: It failed.
        """
        local = is_loopback(self._endpoint)
        if not (local or urlsplit(self._endpoint).hostname in _GOOGLE_HOSTS):
            raise CloudError(
                f"api-endpoint is not Google's, and its token is sent nowhere else. Pass {opt_out}."
            )
        url, headers = (self._endpoint if local else root) + path, {"Content-Type": "application/json"}
        self._credentials.before_request(None, method, url, headers)
        return fetch(method, url, headers, body, direct=local)
