"""Kueue's own manager, with a queue whose workloads wait for a ProvisioningRequest."""

import json
import shutil
from contextlib import ExitStack, contextmanager

from tests.cluster import workloads
from tests.cluster.control_plane import ControlPlane, free_port
from tests.real.controllers import controller, documents, install, supplied

KUEUE = "kueue.x-k8s.io/v1beta2"
QUEUE, _NAMESPACE = "training", "kueue-system"


@contextmanager
def cluster_with_kueue():
    """Its admission webhooks are not registered, so a Job must be created suspended."""
    manager = supplied("KUEUE_MANAGER", "the binary of Kueue's manager")
    ours = supplied("KUEUE_CRDS", "that release's folder config/components/crd/bases", folder=True)
    theirs = supplied("AUTOSCALER_CRDS", "the Cluster Autoscaler's folder apis/config/crd", folder=True)
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane())
        port = free_port()
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": f"https://127.0.0.1:{port}"}}
        definitions = _definitions(ours, "*.yaml")
        for definition in definitions:  # it does not start until it has given these its certificate
            definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        install(plane.client, definitions + _definitions(theirs, "*provisioningrequests.yaml"))
        stack.enter_context(controller(plane, manager, f"--config={_configure(plane, port)}"))
        _add_queue(plane.client)
        yield plane


def _definitions(folder, pattern):
    return [each for file in folder.glob(pattern) for each in documents(file, "CustomResourceDefinition")]


def _configure(plane, port):
    workloads.namespace(plane.client, _NAMESPACE)
    secret = {"metadata": {"name": "kueue-webhook-server-cert"}}
    plane.client.post(f"/api/v1/namespaces/{_NAMESPACE}/secrets", secret)
    certificates = plane.folder / "certs"
    for ending in ("crt", "key"):
        shutil.copy(certificates / f"apiserver.{ending}", certificates / f"tls.{ending}")
    configuration = {
        "apiVersion": f"config.{KUEUE}",
        "kind": "Configuration",
        "namespace": _NAMESPACE,
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(certificates)},
        "metrics": {"bindAddress": "0"},
        "health": {"healthProbeBindAddress": "0"},
        "leaderElection": {"leaderElect": False},
        "featureGates": {"VisibilityOnDemand": False},  # one more server
        "integrations": {"frameworks": ["batch/job"]},
    }
    (path := plane.folder / "kueue.json").write_text(json.dumps(configuration))
    return path


def _add_queue(api):
    def create(kind, name, scope="", **spec):
        body = {"apiVersion": KUEUE, "kind": kind, "metadata": {"name": name}, "spec": spec}
        api.post(f"/apis/{KUEUE}{scope}/{kind.lower()}s", body)

    create("ResourceFlavor", "any")
    create(
        "ProvisioningRequestConfig",
        "atomic",
        provisioningClassName="best-effort-atomic-scale-up.autoscaling.x-k8s.io",
        retryStrategy={"backoffLimitCount": 1, "backoffBaseSeconds": 1},
    )
    config = {"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": "atomic"}
    create("AdmissionCheck", "nodes", controllerName="kueue.x-k8s.io/provisioning-request", parameters=config)
    quotas = [{"name": "cpu", "nominalQuota": 10_000}, {"name": "memory", "nominalQuota": "1Ti"}]
    create(
        "ClusterQueue",
        QUEUE,
        namespaceSelector={},
        resourceGroups=[
            {"coveredResources": ["cpu", "memory"], "flavors": [{"name": "any", "resources": quotas}]}
        ],
        admissionChecksStrategy={"admissionChecks": [{"name": "nodes"}]},
    )
    create("LocalQueue", QUEUE, "/namespaces/default", clusterQueue=QUEUE)
