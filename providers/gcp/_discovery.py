"""Which groups are ours, and where to look for them."""

from nodegroups import Clock, TtlCache
from providers.gcp._api import Compute, Message
from providers.gcp._auth import read_metadata
from providers.gcp._mark import origin_of
from providers.gcp._names import GroupRef, Scope, last_part
from providers.gcp._policy import narrowed
from providers.gcp._settings import Bounds, Settings


class Finder:
    """The search for our groups, by name and by discovery pattern."""

    def __init__(self, settings: Settings, compute: Compute, clock: Clock) -> None:
        self._settings, self._compute = settings, compute
        self._searched: TtlCache[None, list[Scope]] = TtlCache(clock, 3600, retry=0)
        self.named_scopes = {ref.scope for ref in settings.named}

    def searched_scopes(self) -> list[Scope]:
        """Where discovery looks. Raises `CloudError` if that cannot be found out."""
        return self._searched.get(None, self._find_scopes) if self._settings.discovery else []

    def groups_in(self, scope: Scope, *, searched: bool) -> dict[GroupRef, Message]:
        """Our groups in one zone or region. Discovery skips created ones, which may be another cluster's."""
        named, discovery = self._settings.named, self._settings.discovery if searched else ()
        # The API takes one pattern per request.
        pattern = (
            discovery[0].pattern.pattern if len(discovery) == 1 and scope not in self.named_scopes else None
        )
        found = {GroupRef(scope, mig.name): mig for mig in self._compute.groups(scope, pattern)}
        return {
            ref: mig
            for ref, mig in found.items()
            if ref in named
            or (any(spec.pattern.fullmatch(ref.name) for spec in discovery) and not origin_of(mig))
        }

    def bounds(self, ref: GroupRef, mig: Message) -> Bounds:
        """`--nodes` wins; after it, the first discovery spec that matches."""
        if ref in self._settings.named:
            return self._settings.named[ref]
        return narrowed(
            next(s.bounds for s in self._settings.discovery if s.pattern.fullmatch(ref.name)), mig
        )

    def home(self) -> Scope:
        """The zone that discovery starts from. Raises `CloudError` if that cannot be found out."""
        settings, remedy = self._settings, "Set project-id and local-zone in --cloud-config."
        project = settings.project or read_metadata(settings, "project/project-id", remedy)
        return Scope(project, settings.zone or last_part(read_metadata(settings, "instance/zone", remedy)))

    def _find_scopes(self) -> list[Scope]:
        home = self.home()
        project = home.project
        if not self._settings.regional:
            return [home]
        # With --regional, the Cluster Autoscaler takes local-zone to be the region itself.
        region = Scope(project, home.place if home.place[-1].isdecimal() else home.region, regional=True)
        return [region, *(Scope(project, zone) for zone in self._compute.zones(region))]
