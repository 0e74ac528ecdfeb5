"""The mishaps of a batch cluster. Each kind is a method, as in `Mishaps`."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from functools import partial

from autoscaler.cluster.kinds import kind_of
from nodegroups import CloudError, Denied
from nodegroups.testing import Fault
from tests.builders import HOUR
from tests.faults.mishaps import Mishaps
from tests.faults.scenario import POOL
from tests.scheduling.devices import attribute, device_class

_FAILING = [{"cel": {"expression": f"{attribute('absent')} == 1"}}]


class BatchMishaps(Mishaps):
    def __init__(self, trial):
        super().__init__(trial)
        self._kubelets, self._api = trial.kubelets, trial.api
        self.lasting = Counter()
        """By kind and subject, how many of these mishaps are going on."""
        self._late, self._driverless = {}, defaultdict(set)
        self._declared, trial.kubelets.devices_of = trial.kubelets.devices_of, self._devices_of

    @property
    def unread(self):
        return frozenset(kind for mishap, kind in +self.lasting if mishap == "unreadable_kind")

    @property
    def driver_pause(self):
        """For how long a group may be given up: an hour after two nodes without a driver, four after more."""
        nodes = max(map(len, self._driverless.values()), default=0)
        return 0 if nodes < 2 else HOUR if nodes == 2 else 4 * HOUR

    def _for_a_while(self, mishap, subject=None, then=lambda: None):
        def end():
            self.lasting[mishap.kind, subject] -= 1
            if not self.lasting[mishap.kind, subject]:
                self._trial.log(f"MISHAP over: {mishap.kind} {subject or ''}")
                then()

        self.lasting[mishap.kind, subject] += 1
        self._trial.after(mishap.seconds, end)

    def late_driver(self, mishap, _):
        """New nodes publish their devices only when it ends."""
        self._for_a_while(mishap, then=self._publish_late)

    def missing_driver(self, mishap, _):
        """Those that register meanwhile never do."""
        self._for_a_while(mishap)

    def driver_restart(self, mishap, _):
        """On one node, or on all."""
        names = sorted({each["spec"]["nodeName"] for each in self._api.objects["ResourceSlice"].values()})
        for name in names if mishap.number % 2 else names[mishap.number // 2 % max(len(names), 1) :][:1]:
            self._kubelets.publish(name, ())
            self._late[name] = machine = self._kubelets.machines[name]
            self._driverless[machine.node.labels[POOL]].add(machine.id)
        self._for_a_while(mishap, then=self._publish_late)

    def _devices_of(self, machine):
        pools = self._declared(machine)
        if not (pools and (self.lasting["missing_driver", None] or self.lasting["late_driver", None])):
            return pools
        self._trial.log(f"MISHAP no driver on {machine.node_name}")
        self._driverless[machine.node.labels[POOL]].add(machine.id)
        if not self.lasting["missing_driver", None]:
            self._late[machine.node_name] = machine
        return ()

    def _publish_late(self):
        while self._late:
            name, machine = self._late.popitem()
            if (now := self._kubelets.machines.get(name)) and now.id == machine.id:
                self._kubelets.publish(name, self._declared(machine))

    def failing_selector(self, mishap, _):
        """The device class names an attribute that no device has."""
        self._api.put(device_class(selectors=_FAILING))
        self._for_a_while(mishap, then=partial(self._api.put, device_class()))

    def unreadable_kind(self, mishap, _):
        kinds = self._trial.scenario.batch.kinds
        self._trial.log(f"MISHAP {(kind := kinds[mishap.number % len(kinds)])} cannot be read")
        self._for_a_while(mishap, kind)

    @contextmanager
    def hiding_kinds(self, snapshot):
        """As with a real watch, the loop keeps what it had of such a kind, and hears no more."""
        snapshot.unread, unsent = self.unread, self._api._unsent

        def is_hidden(manifest):
            kind = kind_of(manifest.get("apiVersion", ""), manifest["kind"])
            return kind and kind.name in snapshot.unread

        hidden = {
            key: unsent.pop(key) for key in list(unsent) if snapshot.unread and is_hidden(unsent[key][0])
        }
        yield
        self._api._unsent |= hidden

    def status_fails(self, mishap, _):
        self._for_a_while(mishap, (Denied, CloudError)[mishap.number % 2])

    def may_refuse_status(self):
        for error in (Denied, CloudError):
            if self.lasting["status_fails", error]:
                raise error("the status cannot be written")

    def part_stock_out(self, mishap, group_id):
        """The next increase gets one or two machines, and no more."""
        cloud, has = self._cloud, self._cloud.has
        if Fault.OUT_OF_CAPACITY not in cloud.faults:
            return
        stock = len(self._trial.machines(group_id)) + 1 + mishap.number % 2

        def limited(fault, asked=None):
            is_short = asked == group_id and asked in cloud.groups and self.lasting[mishap.kind, group_id]
            is_out = (
                fault is Fault.OUT_OF_CAPACITY and is_short and len(cloud.groups[asked].staying()) >= stock
            )
            return is_out or has(fault, asked)

        cloud.has = limited
        self._for_a_while(mishap, group_id)
