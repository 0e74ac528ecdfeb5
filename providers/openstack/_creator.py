"""Creates and deletes node groups. Magnum queues both, and its driver may fail them later."""

from contextlib import suppress

from nodegroups import Clock, CloudError, Conflict, LaunchFailure, Origin, OverQuota, Refused
from providers.openstack._copies import copy, version
from providers.openstack._magnum import Detail, Magnum
from providers.openstack._nova import Nova, launch_error
from providers.openstack._settings import Backend
from providers.openstack._writer import Writer

# Magnum learns that a group is ready by a poll of its own, every 10 s.
_PATIENCE, _POLL = 90, 2


class Creator:
    """The maker of one cluster's created groups."""

    def __init__(self, magnum: Magnum, nova: Nova, writer: Writer, clock: Clock) -> None:
        self._magnum, self._nova, self._writer, self._clock = magnum, nova, writer, clock

    def create(self, origin: Origin, pattern_uuid: str, backend: Backend) -> None:
        """Return once the group can be resized."""
        if (group := self._magnum.find_group(origin.name)) is None:
            like = self._magnum.find_group(pattern_uuid)
            if like is None or version(like, backend) != origin.version:
                raise Conflict(f"{origin.pattern} has changed")
            if shortage := self._nova.server_group_shortage():
                raise OverQuota(f"each node group needs a server group, and {shortage}")
            self._writer.create(copy(like, origin, self._nova.flavor_named(origin.machine_type)))
            group = self._magnum.find_group(origin.name)
        deadline = self._clock.now() + _PATIENCE
        while group is None or (group.origin == origin and group.status == "CREATE_IN_PROGRESS"):
            if self._clock.now() >= deadline:
                raise Conflict(f"Magnum has not finished creating {origin.name}")
            self._clock.sleep(_POLL)
            group = self._magnum.find_group(origin.name)
        self._require_ready(group, origin)

    def _require_ready(self, group: Detail, origin: Origin) -> None:
        if group.origin != origin:
            raise Refused(f"node group {group.name} exists already, and we did not create it")
        if group.status == "DELETE_FAILED":  # it may never go, so the pods must not wait for that
            raise Refused(f"Magnum failed to delete an earlier {group.name}: {group.status_reason}")
        if group.leaving:
            raise Conflict(f"{group.name} is {group.status}")
        if group.status == "CREATE_FAILED":
            # It cannot be finished, and it keeps magnum-cluster-api from updating other groups' statuses.
            with suppress(CloudError):  # it is listed as unfinished, and is then deleted in time
                self._writer.delete(group.uuid)
            failure = launch_error(group.status, group.status_reason or "")
            kind = OverQuota if failure.kind is LaunchFailure.OVER_QUOTA else Refused
            raise kind(f"Magnum failed to create {group.name}: {failure.message}")
