"""Opens the expander that `--expander=grpc` asks for."""

from contextlib import AbstractContextManager, closing, nullcontext
from typing import TYPE_CHECKING

from autoscaler.cli.command_line import CommandLine
from nodegroups import BadConfiguration, Clock

if TYPE_CHECKING:
    from autoscaler.planning.model import RemoteExpander


def open_grpc_expander(line: CommandLine, clock: Clock) -> AbstractContextManager["RemoteExpander | None"]:
    """It reads the certificate, and connects only when it is first asked."""
    if "grpc" not in line.settings.scale_up.expander:
        return nullcontext()
    url, cert = line.flags["grpc_expander_url"], line.flags["grpc_expander_cert"]
    if not (url and cert):
        raise BadConfiguration(
            "--expander=grpc needs a server and TLS. Give both --grpc-expander-url and --grpc-expander-cert."
        )
    try:
        from autoscaler.live.grpc_expander import GrpcExpander
    except ModuleNotFoundError as error:
        raise BadConfiguration(
            f"--expander=grpc needs {error.name}, which is not installed. "
            "Reinstall nodegroups with its [grpc] extra."
        ) from None
    return closing(GrpcExpander(url, cert, clock))
