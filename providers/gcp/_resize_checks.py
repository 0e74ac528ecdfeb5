"""What `autoscaler doctor` says of the groups that are meant for resize requests."""

from collections.abc import Iterator, Sequence
from functools import partial

from nodegroups import Check, CloudError, GroupState, Verdict
from providers.gcp._api import Compute
from providers.gcp._mig import Reading
from providers.gcp._policy import OTHER_MODEL


def check_resize_requests(compute: Compute, groups: Sequence[GroupState[Reading]]) -> Iterator[Check]:
    """A group of ordinary VMs is not meant for them, and is no finding."""
    remedy = "See Resize requests in docs/gcp.md."
    meant = [group for group in groups if group.cannot_grow_atomically != OTHER_MODEL]
    if not meant:
        found = "no group's provisioning model is FLEX_START or RESERVATION_BOUND"
        yield Check("resize requests", Verdict.WARNING, found, remedy)
    for group in meant:
        ref, why = group.native.group.ref, group.cannot_grow_atomically
        check = partial(Check, f"resize requests of {ref.name}", group_id=group.id)
        try:
            compute.resize_requests(ref)
        except CloudError as error:
            why = str(error)
        if why:
            yield check(Verdict.WARNING, f"{why}, so a gang gets a plain increase", remedy)
        else:
            yield check(Verdict.PASSED, "its settings allow them; only a request shows more")
