"""MachineSets whose machines become nodes that, like real ones, register a while before they take pods."""

import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress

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
def machines(control_plane, specs, warm_up, cloud_class=ClusterCloud):
    """Yields the kubelets, and the client whose `seconds` say how long a node stays not ready."""
    client, stopped = WarmingClient(control_plane.client, warm_up), threading.Event()

    def play():
        while not stopped.wait(0.25):
            with suppress(CloudError):  # the next round makes up for it
                client.release()
                kubelets.sync()

    with ExitStack() as stack:
        cloud = stack.enter_context(closing(cloud_class(SystemClock(), control_plane.kubeconfig)))
        for spec in specs:
            cloud.add_group(spec)
        kubelets = Kubelets(client, cloud, cloud.groups)
        thread = threading.Thread(target=play)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stopped.set)
        yield kubelets, client
