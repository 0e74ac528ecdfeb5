"""The contents of a node class's launch template, apart from its image and user data."""

import math
from collections.abc import Mapping, Sequence

from nodegroups import CapacityType, Origin, parse_quantity
from providers.aws._api import Json
from providers.aws._fleet_orders import tag_specifications
from providers.aws._images import GIB
from providers.aws._node_class import shape
from providers.aws._node_class.spec import Disk, NodeClass, Spec


def machine_settings(
    node_class: NodeClass, origin: Origin, groups: Sequence[str], tags: Mapping[str, str], *, ipv6: bool
) -> Json:
    """`groups` are the ids of its security groups."""
    spec, options = node_class.spec, node_class.spec.metadata_options
    is_spot = origin.capacity_type is CapacityType.SPOT
    return _given(
        IamInstanceProfile={"Name": node_class.profile},
        BlockDeviceMappings=list(map(_mapping, shape.disks(node_class))) or None,
        NetworkInterfaces=[_interface(spec, groups, ipv6)],
        Monitoring={"Enabled": spec.detailed_monitoring},
        MetadataOptions=_given(
            HttpEndpoint=options.http_endpoint,
            # Some regions refuse the field, and it is disabled by default.
            HttpProtocolIpv6="enabled" if options.http_protocol_ipv6 == "enabled" else None,
            HttpPutResponseHopLimit=options.http_put_response_hop_limit,
            HttpTokens=options.http_tokens,
            # An account's default may enable it, and it forbids tags whose keys have a slash.
            InstanceMetadataTags="disabled",
        ),
        CapacityReservationSpecification=_reservation(origin),
        TagSpecifications=tag_specifications(
            ["network-interface", *["spot-instances-request"] * is_spot], tags
        ),
    )


def _interface(spec: Spec, groups: Sequence[str], ipv6: bool) -> Json:
    prefixes = {"Ipv6PrefixCount" if ipv6 else "Ipv4PrefixCount": spec.ip_prefix_count or None}
    return _given(
        DeviceIndex=0,
        Groups=list(groups),
        AssociatePublicIpAddress=spec.associate_public_ip_address,
        **prefixes,
        **{"PrimaryIpv6": True, "Ipv6AddressCount": 1} if ipv6 else {},
    )


def _reservation(origin: Origin) -> Json | None:
    if not origin.reservation:
        return None
    return {
        "CapacityReservationPreference": "capacity-reservations-only",
        "CapacityReservationTarget": {"CapacityReservationId": origin.reservation},
    }


def _mapping(disk: Disk) -> Json:
    ebs = disk.ebs
    volume = _given(
        DeleteOnTermination=ebs.delete_on_termination,
        Encrypted=ebs.encrypted,
        Iops=ebs.iops or None,
        KmsKeyId=ebs.kms_key_id,
        SnapshotId=ebs.snapshot_id,
        Throughput=ebs.throughput or None,
        VolumeInitializationRate=ebs.volume_initialization_rate,
        VolumeSize=math.ceil(parse_quantity(ebs.volume_size) / GIB) if ebs.volume_size else None,
        VolumeType=ebs.volume_type,
    )
    return {"DeviceName": disk.device_name, "Ebs": volume}


def _given(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
