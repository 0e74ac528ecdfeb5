from msgspec import inspect

from autoscaler.cluster import wire
from autoscaler.live.pod_numbers import POD
from nodegroups.kube._protobuf import INLINE


def unnumbered(kind, numbers):
    while not isinstance(kind, inspect.StructType):
        kind = kind.types[0] if isinstance(kind, inspect.UnionType) else getattr(kind, "item_type", None)
        if kind is None:
            return
    numbers = numbers | numbers.get(INLINE, (0, {}))[1]
    for field in kind.fields if kind.cls is not wire.Source else ():  # each source has only some of these
        if (entry := numbers.get(field.name)) is None:
            yield f"{kind.cls.__name__}.{field.name}"
        else:
            yield from unnumbered(field.type, {} if isinstance(entry, int) else entry[1])


def test_no_field_that_we_read_of_a_pod_is_lost_in_protobuf():
    pod = inspect.type_info(wire.Pod)

    assert list(unnumbered(pod, POD)) == []
    assert "PodStatus.phase" in unnumbered(pod, POD | {"status": 3})
