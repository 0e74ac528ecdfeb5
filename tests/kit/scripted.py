"""A driver over a memory cloud whose calls a test can replace."""

from nodegroups import DriverProvider
from nodegroups.testing import GroupSpec, MemoryCloud, VirtualClock
from nodegroups.testing._memory import MemoryDriver


class Scripted:
    """One group, `web`, with its cloud, driver and refreshed provider."""

    def __init__(self, **spec):
        self.clock = VirtualClock()
        self.cloud = MemoryCloud(self.clock)
        self.cloud.add_group(GroupSpec("web", **spec))
        self.driver = MemoryDriver(self.cloud)
        self.honest = MemoryDriver(self.cloud)
        self.provider = DriverProvider(self.driver, self.clock)
        self.provider.refresh()
        (self.group,) = self.provider.node_groups()

    def machines(self):
        return [machine.id for machine in self.cloud.machines("web")]

    def mend(self):
        vars(self.driver).clear()
        vars(self.driver).update(vars(self.honest))

    def show(self, state):
        """Answer every read with `state`."""
        self.driver.read_all = lambda: {"web": state}
        self.driver.read = lambda _: state


def raising(error, after=lambda *_: None):
    def call(*args):
        after(*args)
        raise error

    return call
