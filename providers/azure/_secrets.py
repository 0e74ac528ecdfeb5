"""What Azure leaves out when a scale set is read, from the files that the user supplies."""

import base64
import codecs
import hmac
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from nodegroups import BadConfiguration, redact_path
from providers.azure._wire import Json

FLAG = "azure-pattern-secrets"
_KEY_FILE, _SHORTEST_KEY = "versionKey", 16
_LARGEST = 65535
"""Azure's limit for custom data, in bytes. No other file needs more."""
_BASE64 = re.compile(rb"[A-Za-z0-9+/\r\n]{16,}={0,2}\s*")
_SHORTEST_HIDDEN = 6


@dataclass(frozen=True, repr=False)
class Secrets:
    """Those of one pattern."""

    key: bytes
    custom_data: str
    """In base64, as Azure takes it."""
    password: str
    protected_settings: Mapping[str, Json]
    """By the extension's name in lower case."""

    def digest(self, text: str) -> str:
        """Of `text` and the secrets. It is keyed, so that whoever reads it cannot test a guess against it."""
        message = json.dumps([text, self.custom_data, self.password, self.protected_settings], sort_keys=True)
        return hmac.new(self.key, message.encode(), "sha256").hexdigest()[:12]

    def added_to(self, profile: Json) -> Json:
        """A `virtualMachineProfile` with them in it."""
        own = {"customData": self.custom_data, "adminPassword": self.password}
        profile = profile | {"osProfile": profile["osProfile"] | {k: v for k, v in own.items() if v}}
        if extensions := [self._protected(each) for each in _extensions(profile)]:
            profile["extensionProfile"] = profile["extensionProfile"] | {"extensions": extensions}
        return profile

    def hidden_in(self, message: str) -> str:
        """Azure may quote a value that it refuses."""
        long = (text for text in _texts(self.protected_settings) if len(text) >= _SHORTEST_HIDDEN)
        for text in sorted(filter(None, (self.custom_data, self.password, *long)), key=len, reverse=True):
            message = message.replace(text, "(hidden)").replace(json.dumps(text)[1:-1], "(hidden)")
        return message

    def _protected(self, extension: Json) -> Json:
        if not (settings := self.protected_settings.get(extension["name"].lower())):
            return extension
        return extension | {"properties": extension["properties"] | {"protectedSettings": settings}}


def read_secrets(folder: str, name: str, profile: Json, *, windows: bool) -> Secrets:
    """Those of the set `name`. A read does not show whether it has any, so even "none" must be said."""
    if not folder:
        raise BadConfiguration(
            "Azure does not show its custom data, protected settings or password, and without them the "
            f"machines of a copy would not join. Put {name}.customData and {_KEY_FILE} in a folder, "
            f"and pass --{FLAG}=FOLDER."
        )
    files = _Files(Path(folder))
    custom_data = _custom_data(files, f"{name}.customData", windows=windows)
    key = files.text(_KEY_FILE, "Put random text in it, as from `openssl rand -hex 16`.").strip()
    if len(key) < _SHORTEST_KEY:
        raise files.error(_KEY_FILE, f"is short. Put at least {_SHORTEST_KEY} random characters in it.")
    password = ""
    if not profile["osProfile"].get("linuxConfiguration", {}).get("disablePasswordAuthentication"):
        file, remedy = f"{name}.adminPassword", "Put the set's password in it."
        if not (password := files.text(file, remedy).strip("\r\n")):
            raise files.error(file, f"is empty. {remedy}")
    settings = _protected_settings(files, f"{name}.protectedSettings", profile)
    return Secrets(key.encode(), base64.b64encode(custom_data).decode(), password, settings)


class _Files:
    """One folder, such as a mounted Secret. A message names a file, and never shows what is in it."""

    def __init__(self, folder: Path) -> None:
        self._folder = f"--{FLAG} {redact_path(folder)}"
        try:
            self._paths = {path.name.lower(): path for path in sorted(folder.iterdir())}
        except OSError as error:
            raise BadConfiguration(
                f"{self._folder} cannot be listed ({error.strerror}). Name a folder that we may read."
            ) from None

    def error(self, name: str, problem: str) -> BadConfiguration:
        return BadConfiguration(f"{self._folder}: {name} {problem}")

    def data(self, name: str, remedy: str) -> bytes:
        if not ((path := self._paths.get(name.lower())) and path.is_file()):
            raise self.error(name, f"is missing. {remedy}")
        try:
            with path.open("rb") as file:
                data = file.read(_LARGEST + 1)
        except OSError as error:
            raise self.error(name, f"cannot be read ({error.strerror}). Check its permissions.") from None
        if len(data) > _LARGEST:
            raise self.error(name, f"has more than {_LARGEST:,} bytes. Shorten it.")
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise self.error(name, "is UTF-16. Save it as UTF-8.")
        return data

    def text(self, name: str, remedy: str) -> str:
        try:
            return self.data(name, remedy).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise self.error(name, "is not UTF-8 text. Save it as UTF-8.") from None


def _custom_data(files: _Files, name: str, *, windows: bool) -> bytes:
    data = files.data(name, "Put the set's custom data in it, or leave it empty if the set has none.")
    if _BASE64.fullmatch(data):
        raise files.error(name, "is in base64. Decode it, as by `base64 -d`.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:  # as when it is compressed
        return data
    if not text.strip():
        return b""
    return data if windows else text.replace("\r\n", "\n").encode()  # a mark or a CR spoils a `#!` line


def _protected_settings(files: _Files, name: str, profile: Json) -> dict[str, Json]:
    wanted = [
        each["name"]
        for each in _extensions(profile)
        if "protectedSettingsFromKeyVault" not in each["properties"]
    ]
    if not wanted:
        return {}
    example = json.dumps({each: {} for each in wanted})
    remedy = f"Give each extension's protected settings, with {{}} for none, like {example}."
    try:
        document = json.loads(files.text(name, remedy))
    except json.JSONDecodeError as error:
        raise files.error(name, f"is not JSON ({error.msg}, line {error.lineno}). {remedy}") from None
    except RecursionError:
        raise files.error(name, f"is nested too deeply. {remedy}") from None
    given = {key.lower(): value for key, value in document.items()} if isinstance(document, dict) else {}
    for extension in wanted:
        if not isinstance(given.get(extension.lower()), dict):
            raise files.error(name, f"has no object for the extension {extension}. {remedy}")
    return {each.lower(): given[each.lower()] for each in wanted}


def _extensions(profile: Json) -> list[Json]:
    return list(profile.get("extensionProfile", {}).get("extensions", ()))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
