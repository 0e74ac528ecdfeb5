"""MachineSets whose machines become nodes that, like real ones, register a while before they take pods."""

import threading
import time
from contextlib import closing, contextmanager, suppress

from nodegroups import CloudError
from nodegroups._clock import SystemClock
from nodegroups.kube import NotFound
from nodegroups.testing._kubelets import Kubelets
from providers.clusterapi.mock import ClusterCloud
from tests.cluster.workloads import NODES


class WarmingClient:
    """Gives a new node the not-ready taint, and holds back the patch by which `Kubelets` lifts it."""

    def __init__(self, client, seconds):
        self._client, self._held, self.seconds = client, {}, seconds

    def __getattr__(self, name):
        return getattr(self._client, name)

    def post(self, path, body, *into):
        if path == NODES:  # as the admission plugin would, which this control plane runs without
            taints = [
                *body["spec"]["taints"],
                {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"},
            ]
            body = body | {"spec": body["spec"] | {"taints": taints}}
        return self._client.post(path, body, *into)

    def patch(self, path, body):
        if path.startswith(NODES) and "spec" in body:
            self._held[path] = time.monotonic(), body
        else:
            self._client.patch(path, body)

    def release(self):
        for path, (since, body) in list(self._held.items()):
            if time.monotonic() - since >= self.seconds:
                with suppress(NotFound):
                    self._client.patch(path, body)
                del self._held[path]


@contextmanager
def kubelets_of(api, cloud, warm_up, *steps):
    """Plays them on a thread, which calls `steps` before each round.

    Yields the kubelets, and the client whose `seconds` say how long a node stays not ready.
    """
    client, stopped = WarmingClient(api, warm_up), threading.Event()
    kubelets = Kubelets(client, cloud, cloud.groups)

    def play():
        while not stopped.wait(0.25):
            # The next round makes up for a failed call, and for a group that was deleted meanwhile.
            with suppress(CloudError, KeyError):
                for step in (*steps, client.release, kubelets.sync):
                    step()

    thread = threading.Thread(target=play)
    thread.start()
    try:
        yield kubelets, client
    finally:
        stopped.set()
        thread.join()


@contextmanager
def machines(control_plane, specs, warm_up):
    """Yields what `kubelets_of` does."""
    with closing(ClusterCloud(SystemClock(), control_plane.kubeconfig)) as cloud:
        for spec in specs:
            cloud.add_group(spec)
        with kubelets_of(control_plane.client, cloud, warm_up) as played:
            yield played
