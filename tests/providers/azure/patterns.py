"""A pool whose pattern is the scale set `web`, and a pattern with much in it."""

import json

from nodegroups import CapacityType, Pattern
from providers.azure.mock._resources import RESOURCE_GROUP, SUBNET, SUBSCRIPTION

PROVIDERS = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{RESOURCE_GROUP}/providers"
IDENTITY = f"{PROVIDERS}/Microsoft.ManagedIdentity/userAssignedIdentities/kubelet"
BALANCER = f"{PROVIDERS}/Microsoft.Network/loadBalancers/kubernetes"
D8 = "Standard_D8s_v5"
TOKEN, PASSWORD, COMMAND = "abcdef.0123456789abcdef", "Correct-Horse-1", "join --key swordfish"


def profile(**settings):
    return {"properties": {"virtualMachineProfile": settings}}


def nic(address=(), **settings):
    addresses = [{"name": "primary", "properties": {"subnet": {"id": SUBNET}, **dict(address)}}]
    own = {"name": "primary", "properties": {"ipConfigurations": addresses, **settings}}
    return {"networkInterfaceConfigurations": [own]}


def extensions(**settings):
    properties = {"publisher": "Microsoft.Azure.Extensions", "type": "CustomScript", "settings": settings}
    return {"extensions": [{"name": "Join", "properties": properties | {"provisioningState": "Succeeded"}}]}


def add_full_pattern(azure):
    """With an identity, a password, an extension, user data, a load balancer and public addresses."""
    public = {"name": "public", "properties": {"dnsSettings": {"domainNameLabel": "web"}}}
    address = {
        "loadBalancerBackendAddressPools": [{"id": f"{BALANCER}/backendAddressPools/nodes"}],
        "loadBalancerInboundNatPools": [{"id": f"{BALANCER}/inboundNatPools/ssh"}],
        "publicIPAddressConfiguration": public,
    }
    machine = profile(
        timeCreated="2026-01-01T00:00:00Z",
        userData="aGVsbG8=",
        osProfile={"linuxConfiguration": {"disablePasswordAuthentication": False}},
        networkProfile=nic(address),
        extensionProfile=extensions(),
        scheduledEventsProfile={"terminateNotificationProfile": {"enable": True}},
    )
    azure.add("web", machine, price=0.5)
    azure.amend(
        "web",
        {
            "zones": ["1", "2"],
            "identity": {"type": "UserAssigned", "userAssignedIdentities": {IDENTITY: {"principalId": "p"}}},
            "properties": {"zoneBalance": True, "uniqueId": "u", "upgradePolicy": {"mode": "Automatic"}},
        },
    )
    (azure.secrets / "web.customData").write_text(f"#!/bin/sh\nkubeadm join --token {TOKEN}\n")
    (azure.secrets / "web.adminPassword").write_text(f"{PASSWORD}\n")
    (azure.secrets / "web.protectedSettings").write_text(json.dumps({"join": {"commandToExecute": COMMAND}}))


def catalogue(azure, **context):
    """As a provider that has just started reads it."""
    provider = azure.connect(**context)
    provider.use_patterns([Pattern(pool="any", groups=["web"])])
    provider.refresh()
    return provider.catalogue("any")


def offering(found, size=D8, kind=CapacityType.ON_DEMAND):
    return next(o for o in found.offerings if (o.origin.machine_type, o.origin.capacity_type) == (size, kind))
