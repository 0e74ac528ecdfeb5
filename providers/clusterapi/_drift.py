"""Which Machines were made from an older template than their group's, where nothing else replaces them."""

from collections.abc import Iterator
from typing import Any

from nodegroups import parse_quantity
from providers.clusterapi._group import Group
from providers.clusterapi._objects import MACHINE_DEPLOYMENT, MACHINE_SET, Machine, Scalable
from providers.clusterapi._rollouts import outdated_sets, set_of

# The fields of a providerSpec that shape a machine at its launch, and that no controller edits.
_LAUNCH_FIELDS = frozenset(
    {
        *("instanceType", "cpuOptions", "blockDevices", "iamInstanceProfile", "keyName", "securityGroups"),
        *("subnet", "placement", "metadataServiceOptions"),  # AWS
        *("vmSize", "osDisk", "dataDisks", "vnet", "zone", "managedIdentity"),  # Azure
        *("machineType", "disks", "gpus", "networkInterfaces", "serviceAccounts"),  # GCP
        *("numCPUs", "numCoresPerSocket", "memoryMiB", "diskGiB"),  # vSphere
        *("vcpuSockets", "vcpusPerSocket", "memorySize", "systemDiskSize"),  # Nutanix
        *("flavor", "availabilityZone"),  # OpenStack
        *("systemType", "processors", "memoryGiB"),  # Power Virtual Server
    }
)
# OpenShift updates a Linux node in place, and at each upgrade rewrites the boot image in its MachineSet.
_BOOT_IMAGES = frozenset({"ami", "image", "template"})
_OS_LABEL = "machine.openshift.io/os-id"


def drift(group: Group) -> dict[str, str]:
    """By name, how each drifted Machine differs. One of which that is not known is left out."""
    if group.resource.kind == MACHINE_DEPLOYMENT:
        outdated = {each.metadata.name for each in outdated_sets(group)}
        newest = group.sets_by_revision[-1].metadata.name if outdated else ""
        return {
            machine.name: f"its MachineSet {set_of(machine)} has been superseded by {newest}"
            for machine in group.staying
            if set_of(machine) in outdated
        }
    if group.resource.kind != MACHINE_SET:
        return {}
    differences = _in_provider_spec if group.api.is_machine_api else _in_template
    return {
        machine.name: how for machine in group.staying if (how := next(differences(group, machine), None))
    }


def _in_template(group: Group, machine: Machine) -> Iterator[str]:
    wanted, spec = group.resource.spec.template.spec, machine.spec
    origin = group.origins.get(spec.infrastructure_ref.name) if spec.infrastructure_ref else None
    for what, has, wants in (
        ("version", spec.version, wanted.version),
        ("failure domain", spec.failure_domain, wanted.failure_domain),
        ("infrastructure template", origin, wanted.infrastructure_ref and wanted.infrastructure_ref.name),
    ):
        if has and wants and has != wants:
            yield f"its {what} is {has}, and its MachineSet's is {wants}"


def _in_provider_spec(group: Group, machine: Machine) -> Iterator[str]:
    template = group.resource.spec.template
    has, wants = machine.spec.provider_spec.value, template.spec.provider_spec.value
    if not (isinstance(has, dict) and isinstance(wants, dict)):
        return
    ignored = _ignored_fields(group.resource)
    for key in sorted(wants.keys() & ((_LAUNCH_FIELDS | _BOOT_IMAGES) - ignored)):
        if _conflicts(has.get(key), wants[key], ignored):
            if isinstance(wants[key], dict | list):
                yield f"its providerSpec differs from its MachineSet's in {key}"
            else:
                yield f"its {key} is {has[key]}, and its MachineSet's is {wants[key]}"


def without_boot_images(machine_set: Scalable, value: Any) -> Any:
    """A part of its providerSpec, without the images whose change is no drift."""
    if isinstance(value, dict):
        kept = value.keys() - _ignored_fields(machine_set)
        return {key: without_boot_images(machine_set, value[key]) for key in kept}
    return [without_boot_images(machine_set, item) for item in value] if isinstance(value, list) else value


def _ignored_fields(machine_set: Scalable) -> frozenset[str]:
    is_windows = machine_set.spec.template.metadata.labels.get(_OS_LABEL) == "Windows"
    return frozenset() if is_windows else _BOOT_IMAGES


def _conflicts(has: Any, wants: Any, ignored: frozenset[str]) -> bool:
    """Whether both set something, to different values.

    What only one sets is no evidence: OpenShift's webhook adds defaults, and drops the fields that it does
    not know, so each new Machine could differ again.
    """
    if has == wants or _is_unset(has) or _is_unset(wants):
        return False
    if isinstance(has, dict) and isinstance(wants, dict):
        return any(_conflicts(has.get(key), wants[key], ignored) for key in wants.keys() - ignored)
    if isinstance(has, list) and isinstance(wants, list):
        unmatched = (all(_conflicts(had, wanted, ignored) for had in has) for wanted in wants)
        return len(has) != len(wants) or any(unmatched)
    if isinstance(has, dict | list) or isinstance(wants, dict | list):
        return False
    try:  # the webhook also respells quantities
        return parse_quantity(str(has)) != parse_quantity(str(wants))
    except ValueError:
        return True


def _is_unset(value: Any) -> bool:
    return not value and value is not False
