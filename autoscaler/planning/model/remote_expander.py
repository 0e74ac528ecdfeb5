"""What a plan needs of the server that `--expander=grpc` asks."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from autoscaler.cluster.nodes import Node
from autoscaler.cluster.pods import Pod


class RemoteOption(NamedTuple):
    """One group's new nodes, and the pods that they would hold."""

    group: str
    nodes: int
    pods: Sequence[Pod]


class RemoteExpander(Protocol):
    """It never raises, and never takes more than a few seconds."""

    @property
    def warning(self) -> str | None:
        """What was wrong with the last call."""

    def best(self, options: Sequence[RemoteOption], templates: Mapping[str, Node]) -> Collection[str]:
        """The groups that it keeps: some of these, perhaps none. If it gives no usable answer, all."""
