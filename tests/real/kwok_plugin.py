"""The provider `kwok`, by which an `autoscaler` process reaches a cloud in a test's memory."""

import threading
from multiprocessing.managers import BaseManager
from types import MappingProxyType

from nodegroups import DriverProvider
from nodegroups.testing._memory import MemoryDriver
from tests.kit.distributions import ROOT, install

_KEY = b"dummy"


class _Drivers(BaseManager):
    pass


def serve(cloud, folder):
    """Serves it on loopback until this process ends. Returns the variables of a process that is to use it."""
    _Drivers.register("driver", lambda: MemoryDriver(cloud))
    server = _Drivers(("127.0.0.1", 0), _KEY).get_server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    install(folder, "kwok", {"kwok": f"{__name__}:plugin"})
    return {"PYTHONPATH": f"{folder}:{ROOT}", "KWOK_PORT": str(server.address[1])}


class _Plugin:
    description = "a test's cloud in memory"
    requires, flags = MappingProxyType({}), ()

    def create(self, context):
        _Drivers.register("driver")
        drivers = _Drivers(("127.0.0.1", int(context.env["KWOK_PORT"])), _KEY)
        drivers.connect()
        return DriverProvider(drivers.driver(), context.clock)


plugin = _Plugin()
