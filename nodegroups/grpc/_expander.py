"""The client's end of the Cluster Autoscaler's gRPC expander protocol."""

import ssl
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import grpc

from nodegroups import BadConfiguration, CloudError
from nodegroups.grpc._link import CHANNEL_OPTIONS, Address, read_pem
from nodegroups.grpc._wire import pb

_CALL = "/grpcplugin.Expander/BestOptions"
_LARGEST_REPLY = 128 * 2**20

Fields = Mapping[str, Any]
"""Those of a message in `_wire`."""


def encode_pod(fields: Fields) -> bytes:
    return bytes(pb.Pod(**fields).SerializeToString())


class ExpanderClient:
    """A TLS channel to one expander, whose certificate must be `cert` or be signed by it."""

    def __init__(self, url: str, cert: Path) -> None:
        address = Address.parse(url.removeprefix("dns:///"))
        authority = read_pem("cert", cert)
        try:  # gRPC would only fail to connect
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cert)
        except ssl.SSLError:
            raise BadConfiguration(
                f"The TLS cert {cert} holds no certificate. Give the server's or its authority's, as PEM."
            ) from None
        self._channel = grpc.secure_channel(
            f"dns:///{address.host or 'localhost'}:{address.port}",
            grpc.ssl_channel_credentials(authority),
            [*CHANNEL_OPTIONS, ("grpc.max_receive_message_length", _LARGEST_REPLY)],
        )
        self._call = self._channel.unary_unary(
            _CALL, pb.ExpanderQuery.SerializeToString, pb.ExpanderReply.FromString
        )

    def best_options(
        self, options: Iterable[tuple[str, int, Sequence[bytes]]], nodes: Mapping[str, Fields], timeout: float
    ) -> list[str]:
        """The group ids in the reply. Each option is a group's id, its new nodes and their encoded pods.

        Raises:
            CloudError: There was no reply in time, or it was an error.
        """
        encoded = {group: pb.Node(**fields).SerializeToString() for group, fields in nodes.items()}
        sent = [
            pb.ExpanderOption(id=group, nodes=number, debug=group, pods=pods, old_pods=pods)
            for group, number, pods in options
        ]
        try:
            reply = self._call(
                pb.ExpanderQuery(options=sent, nodes=encoded, old_nodes=encoded), timeout=timeout
            )
        except grpc.RpcError as error:
            raise CloudError(f"{error.code().name}: {error.details()}") from None
        return [option.id for option in reply.options]

    def close(self) -> None:
        self._channel.close()
