"""The other end of the link: a caller like the Cluster Autoscaler, and a server like a stranger's."""

import struct
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc

from nodegroups.grpc._wire import CALLS, SERVICE, pb

STAND_IN = "k8s.io/cluster-autoscaler/fake-node-reason"


def node(name, provider_id=None):
    return pb.NodeRef(name=name, provider_id=f"memory:///{name}" if provider_id is None else provider_id)


def stand_in(instance_id):
    """How the Cluster Autoscaler names an instance that has no node."""
    return pb.NodeRef(name=instance_id, provider_id=instance_id, annotations={STAND_IN: "unregistered"})


class Caller:
    def __init__(self, channel):
        self.channel = channel

    def __call__(self, call, timeout=30, **fields):
        request, reply = CALLS[call]
        return reply.FromString(self.raw(call, request(**fields).SerializeToString(), timeout))

    def raw(self, call, request, timeout=30):
        return self.channel.unary_unary(f"/{SERVICE}/{call}")(request, timeout=timeout)

    def failure(self, call, **fields):
        try:
            self(call, **fields)
        except grpc.RpcError as error:
            return error.code().name, error.details()
        raise AssertionError(f"{call} succeeded")

    def instances(self, group="web"):
        self("Refresh")
        return list(self("NodeGroupNodes", id=group).instances)


def fail(code):
    return lambda _, context: context.abort(grpc.StatusCode[code], "the stranger says no")


class Stranger:
    """Serves one group, `web`, with the required calls only. Tests replace or add `answers`."""

    def __init__(self):
        self.machines = ["rack://1", "rack://2"]
        self.target = 2
        self.requests = defaultdict(list)
        self.answers = {
            "Refresh": pb.Empty(),
            "GPULabel": pb.GpuLabel(label="rack/gpu"),
            "NodeGroups": pb.Groups(groups=[pb.Group(id="web", max_size=5)]),
            "NodeGroupForNode": pb.NodeOwner(),
            "NodeGroupTargetSize": lambda *_: pb.TargetSize(size=self.target),
            "NodeGroupNodes": lambda *_: pb.Instances(instances=[pb.Instance(id=i) for i in self.machines]),
            "NodeGroupIncreaseSize": self.resize,
            "NodeGroupDecreaseTargetSize": self.resize,
            "NodeGroupDeleteNodes": self.delete,
        }
        handlers = {
            call: grpc.unary_unary_rpc_method_handler(partial(self._answer, call), request.FromString)
            for call, (request, _) in CALLS.items()
        }
        self.server = grpc.server(
            ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler(SERVICE, handlers)]
        )
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def close(self):
        self.server.stop(None).wait()

    def resize(self, request, _):
        self.target += request.delta
        return pb.Empty()

    def delete(self, request, _):
        for named in request.nodes:
            self.machines.remove(named.provider_id)
            self.target -= 1
        return pb.Empty()

    def _answer(self, call, request, context):
        self.requests[call].append(request)
        answer = self.answers.get(call, fail("UNIMPLEMENTED"))
        reply = answer(request, context) if callable(answer) else answer
        return reply if isinstance(reply, bytes) else reply.SerializeToString()


def encode(*fields):
    """Protobuf bytes from (number, value) pairs, independent of the message tables under test."""

    def varint(value):
        value %= 2**64
        return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)

    def field(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        if isinstance(value, float):
            return varint(number << 3 | 1) + struct.pack("<d", value)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(field(*pair) for pair in fields)
