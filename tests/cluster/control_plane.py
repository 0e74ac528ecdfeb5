"""A real etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback."""

import fcntl
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nodegroups import CloudError, Conflict
from nodegroups.kube import NotFound, connect

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")
PACKAGES = ("kubernetes-server=1.34", "etcd")
CONTROLLERS = (
    *("deployment", "replicaset", "daemonset", "job", "statefulset"),
    *("disruption", "garbagecollector", "persistentvolume-binder"),
)
USERS = ("autoscaler", "alice", "bob", "nobody")
"""They may do nothing until `grant` lets them."""

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
NOT_BUILT_IN = "kubernetes.io/bootstrapping!=rbac-defaults"
# Owners come before what they own, so that nothing is made again.
SWEPT = {
    **{f"/apis/apps/v1/{kind}": {} for kind in ("deployments", "statefulsets", "daemonsets", "replicasets")},
    "/apis/batch/v1/jobs": {},
    "/apis/policy/v1/poddisruptionbudgets": {},
    **{f"/api/v1/{kind}": {} for kind in ("pods", "nodes", "persistentvolumeclaims", "persistentvolumes")},
    **{f"/apis/storage.k8s.io/v1/{kind}": {} for kind in ("storageclasses", "csinodes", "csidrivers")},
    "/apis/scheduling.k8s.io/v1/priorityclasses": {
        "fieldSelector": "metadata.name!=system-node-critical,metadata.name!=system-cluster-critical"
    },
    "/apis/coordination.k8s.io/v1/leases": {"labelSelector": "!apiserver.kubernetes.io/identity"},
    "/api/v1/configmaps": {
        "fieldSelector": "metadata.name!=extension-apiserver-authentication,"
        "metadata.name!=kube-apiserver-legacy-service-account-token-tracking"
    },
    "/api/v1/events": {},
    **{
        f"{RBAC}/{kind}": {"labelSelector": NOT_BUILT_IN}
        for kind in ("clusterrolebindings", "clusterroles", "rolebindings", "roles")
    },
}


class NoControlPlane(Exception):
    pass


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def binaries():
    """The folder that $KUBE_BIN names, else conda-forge's builds, installed under .venv on first use."""
    if named := os.environ.get("KUBE_BIN"):
        if missing := [name for name in PROGRAMS if not Path(named, name).exists()]:
            raise NoControlPlane(f"$KUBE_BIN ({named}) lacks {', '.join(missing)}. Add them, or unset it.")
        return Path(named)
    return installed(
        "kubernetes", PACKAGES, PROGRAMS, f"set KUBE_BIN to a folder with {', '.join(PROGRAMS)}."
    )


def helm():
    """The one on the PATH, else conda-forge's."""
    remedy = "put helm on the PATH."
    return shutil.which("helm") or installed("helm", ["kubernetes-helm"], ["helm"], remedy) / "helm"


def installed(folder, packages, programs, remedy):
    prefix = Path(__file__).parents[2] / ".venv" / folder
    prefix.parent.mkdir(exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel workers install once
        if not all((prefix / "bin" / name).exists() for name in programs):
            install(prefix, packages, remedy)
    return prefix / "bin"


def install(prefix, packages, remedy):
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer is None:
        raise NoControlPlane(f"Cluster tests need {' and '.join(packages)}: install micromamba, or {remedy}")
    shutil.rmtree(prefix, ignore_errors=True)
    command = [installer, "create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge"]
    if subprocess.run([*command, *packages], check=False).returncode:
        raise NoControlPlane(f"{installer} could not install {' and '.join(packages)}: retry, or {remedy}")


class ControlPlane:
    """A context manager. With no `controllers` it runs only etcd and the API server.

    There is no node lifecycle controller unless `controllers` names it, so a node stays as it was posted.
    """

    def __init__(self, *, controllers=CONTROLLERS, api_server_flags=(), controller_flags=()):
        self.controllers = CONTROLLERS if controllers is True else controllers
        self.api_server_flags, self.controller_flags = api_server_flags, controller_flags
        self.processes = {}

    def __enter__(self):
        self.bin = binaries()
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="control-plane-")))
            stack.callback(lambda: [self.kill(name) for name in reversed(list(self.processes))])
            self.port = free_port()
            self.etcd = f"http://127.0.0.1:{free_port()}"
            self._write_secrets()
            self.start_etcd()
            self.start_api_server()
            self.kubeconfig = self.kubeconfig_for("admin")
            self.client = connect(self.kubeconfig, env={})
            stack.callback(self.client.close)
            if self.controllers:
                self._start_controllers()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def kubeconfig_for(self, user):
        """A kubeconfig file for `admin` or one of `USERS`."""
        assert user in ("admin", *USERS), f"the API server knows only {USERS}"
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": f"{self.folder}/certs/apiserver.crt",
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": f"{user}-token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        }
        path = self.folder / f"{user}.kubeconfig"
        if not path.exists():
            path.write_text(json.dumps(config))
        return path

    def grant(self, user, rules):
        """Give a user these RBAC rules in all namespaces, until the next `clean`."""
        role = self.client.post(
            f"{RBAC}/clusterroles", {"metadata": {"generateName": f"{user}-"}, "rules": rules}
        )
        name = role["metadata"]["name"]
        binding = {
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": user}],
        }
        self.client.post(f"{RBAC}/clusterrolebindings", binding)

    def restart_api_server(self):
        """Kill it, and return once a new one is ready on the same port and data."""
        self.kill("kube-apiserver")
        self.start_api_server()

    def kill(self, program):
        process = self.processes.pop(program)
        process.kill()
        process.wait()

    def start_etcd(self):
        peer = f"http://127.0.0.1:{free_port()}"
        self._spawn(
            "etcd",
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={self.etcd}",
            f"--advertise-client-urls={self.etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            f"--quota-backend-bytes={8 * 2**30}",  # for the largest benchmark
        )

    def start_api_server(self):
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self.etcd}",
            f"--cert-dir={self.folder}/certs",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--token-auth-file={self.folder}/tokens",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--service-account-key-file={self.folder}/accounts.key",
            f"--service-account-signing-key-file={self.folder}/accounts.key",
            "--service-account-issuer=https://127.0.0.1",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            *self.api_server_flags,
        )
        self._await((self.folder / "certs" / "apiserver.key").stat)  # written after the certificate
        client = connect(self.kubeconfig_for("admin"), env={})
        for namespace in ("default", "kube-system", "kube-node-lease"):
            self._await(client.get, f"/api/v1/namespaces/{namespace}")
        self._await(
            client.get, f"{RBAC}/namespaces/kube-public/rolebindings/system:controller:bootstrap-signer"
        )
        self._await(client.get, "/apis/scheduling.k8s.io/v1/priorityclasses/system-cluster-critical")
        client.close()

    def clean(self):
        """Delete what tests made. Namespaces and custom resource definitions stay."""
        custom = {
            f"/apis/{spec['group']}/{version['name']}/{spec['names']['plural']}": {}
            for spec in (definition["spec"] for definition in self.client.items(DEFINITIONS))
            for version in spec["versions"]
            if version["storage"]
        }
        deadline = time.monotonic() + 120
        while left := [path for path, params in (custom | SWEPT).items() if self._sweep(path, params)]:
            assert time.monotonic() < deadline, f"objects keep coming back in {left}"

    def _sweep(self, collection, params):
        root, _, plural = collection.rpartition("/")
        try:
            found = [item["metadata"] for item in self.client.items(collection, params=params)]
        except NotFound:  # its definition was just deleted
            return False
        for meta in found:
            scope = f"/namespaces/{meta['namespace']}" if "namespace" in meta else ""
            path = f"{root}{scope}/{plural}/{meta['name']}"
            with suppress(NotFound, Conflict):
                if meta.get("finalizers"):
                    self.client.patch(path, {"metadata": {"finalizers": None}})
                self.client.delete(path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
        return bool(found)

    def _write_secrets(self):
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self.folder / "accounts.key").write_bytes(key)
        users = ["admin-token,admin,admin,system:masters", *(f"{u}-token,{u},{u}" for u in USERS)]
        (self.folder / "tokens").write_text("\n".join(users) + "\n")

    def _start_controllers(self):
        flags = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        flags += ["--kube-api-qps=500", "--kube-api-burst=1000"]
        self._spawn("kube-scheduler", *flags)
        flags += [f"--controllers={','.join(self.controllers)}", *self.controller_flags]
        self._spawn("kube-controller-manager", *flags)

    def _spawn(self, program, *flags):
        with (self.folder / f"{program}.log").open("ab") as log:
            self.processes[program] = subprocess.Popen([self.bin / program, *flags], stdout=log, stderr=log)

    def _await(self, attempt, *args):
        deadline = time.monotonic() + 180
        while True:
            try:
                return attempt(*args)
            except (CloudError, FileNotFoundError) as error:
                dead = [name for name, process in self.processes.items() if process.poll() is not None]
                if dead or time.monotonic() > deadline:
                    program = dead[0] if dead else "kube-apiserver"
                    log = (self.folder / f"{program}.log").read_text()[-2000:]
                    raise NoControlPlane(f"{program} did not start ({error}):\n{log}") from None
                time.sleep(0.1)
