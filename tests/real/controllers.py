"""Runs a controller that the user supplies, with its CRDs, beside a test's control plane."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.cluster.control_plane import DEFINITIONS
from tests.cluster.workloads import until

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1


def supplied(variable, what, *, folder=False):
    """The file or folder that a variable names. Without the variable the test is skipped."""
    if not (named := os.environ.get(variable)):
        pytest.skip(f"set {variable} to {what}")
    if not (Path(named).is_dir() if folder else Path(named).is_file()):
        kind = "folder" if folder else "file"
        pytest.fail(f"{variable} ({named}) is not a {kind}. Set it to {what}.", pytrace=False)
    return Path(named)


def documents(path, kind):
    found = yaml.load_all(path.read_bytes(), yaml.CSafeLoader)
    return [each for each in found if each and each["kind"] == kind]


def install(api, definitions):
    def established(name):
        conditions = api.get(f"{DEFINITIONS}/{name}")["status"].get("conditions") or []
        return any((c["type"], c["status"]) == ("Established", "True") for c in conditions)

    names = [api.post(DEFINITIONS, definition)["metadata"]["name"] for definition in definitions]
    until(lambda: all(map(established, names)))


@contextmanager
def only_loopback():
    """Moves this thread, and all that it starts meanwhile, to a network that has no other interface."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as usual:
        if libc.unshare(CLONE_NEWNET):
            pytest.skip(
                "it needs a network namespace: run it as root, or under `unshare --map-root-user --net`"
            )
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield
        finally:
            if libc.setns(usual.fileno(), CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "the usual network cannot be entered again")


@contextmanager
def controller(plane, program, *flags):
    """Runs it with no variable but `KUBECONFIG`. The end of its log is printed on the way out."""
    path = plane.folder / f"{program.name}.log"
    with path.open("wb") as log:
        environment = {"KUBECONFIG": str(plane.kubeconfig)}
        process = subprocess.Popen([program, *flags], stdout=log, stderr=log, env=environment)
    try:
        yield
    finally:
        process.kill()
        process.wait()
        print(path.read_text()[-4000:])
