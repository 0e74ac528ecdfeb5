"""All that a plugin is given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from nodegroups._clock import Clock, SystemClock
from nodegroups._errors import BadConfiguration
from nodegroups._paths import redact_path

if TYPE_CHECKING:
    from nodegroups.kube import Client


@dataclass(frozen=True, slots=True)
class Flag:
    """A command-line flag of one plugin, named without dashes in front. Its default gives its type."""

    name: str
    default: bool | str
    help: str


@dataclass(frozen=True, slots=True)
class NodesSpec:
    """One `--nodes=MIN:MAX:NAME`: a group named outright, with its bounds."""

    min_size: int
    max_size: int
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `MIN:MAX:NAME`, where the name may hold colons, or raise `BadConfiguration`."""
        low, _, rest = text.partition(":")
        high, _, name = rest.partition(":")
        if not (name and all(bound.isdecimal() and len(bound) < 10 for bound in (low, high))):
            raise BadConfiguration(f"--nodes={text!r} is not MIN:MAX:NAME. Write it like --nodes=0:10:web.")
        if int(low) > int(high):
            raise BadConfiguration(
                f"--nodes={text!r} has minimum {low} but maximum {high}. "
                f"Lower the minimum, or raise the maximum to at least {low}."
            )
        return cls(int(low), int(high), name)

    def __str__(self) -> str:
        return f"{self.min_size}:{self.max_size}:{self.name}"


@dataclass(frozen=True, kw_only=True)
class Context:
    """A provider's settings. An adapter takes its time and environment from here and nowhere else."""

    nodes: Sequence[NodesSpec] = ()
    discovery: Sequence[str] = ()
    """Each `--node-group-auto-discovery`, as typed."""
    cloud_config: Path | None = None
    cluster_name: str = ""
    flags: Mapping[str, bool | str] = field(default_factory=dict)
    """The plugin's own flags by name. `open_provider` and the autoscaler fill in the defaults."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    clock: Clock = field(default_factory=SystemClock)
    kubeconfig: Path | None = None
    read_only: bool = False
    """The caller only looks, as in a dry run: `refresh` must not write either, not even to tidy up."""
    unused: Collection[str] = ()
    """The fields of `Instance` that the caller will not read, out of `drift` and `repaired_by`.

    A provider makes no call for their sake, and needs no permission for them.
    """
    node_classes: bool = False
    """The caller may give patterns that have a node class, so it need not choose any group."""

    def kube_client(self) -> "Client":
        """A new client for the workload cluster: by `kubeconfig`, else the cluster that we run in.

        Raises:
            BadConfiguration: There is no usable kubeconfig.
        """
        from nodegroups.kube import connect

        return connect(self.kubeconfig, env=self.env)

    def read_cloud_config(self) -> str:
        """The text of `cloud_config`; empty if none was given.

        Raises:
            BadConfiguration: The file cannot be read.
        """
        if self.cloud_config is None:
            return ""
        try:
            return self.cloud_config.read_text(encoding="utf-8-sig")
        except OSError as error:
            problem = f"cannot be read ({error.strerror}). Check the path and its permissions."
        except UnicodeDecodeError:
            problem = "is not UTF-8 text. Save it as UTF-8."
        raise BadConfiguration(f"--cloud-config {redact_path(self.cloud_config)} {problem}")

    def discovery_terms(self, kind: str, example: str) -> list[list[tuple[str, str]]]:
        """Each discovery spec `kind:a=1,b` as its terms, `[("a", "1"), ("b", "")]`.

        Raises:
            BadConfiguration: A spec is of another kind. The message shows `example`.
        """
        specs = []
        for spec in self.discovery:
            found, colon, terms = spec.partition(":")
            if found != kind or not colon:
                raise BadConfiguration(
                    f"--node-group-auto-discovery={spec!r} does not suit this provider. "
                    f"Write it like {example}."
                )
            specs.append([term.partition("=")[::2] for term in terms.split(",") if term])
        return specs
