"""The mock refuses what Azure refuses."""

import pytest
import requests

from nodegroups._clock import SystemClock
from nodegroups.testing import GroupSpec
from providers.azure import plugin

GROUP = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/mock-nodes"
WEB = f"{GROUP}/providers/Microsoft.Compute/virtualMachineScaleSets/web"


def call(azure, method, path, body=None, **headers):
    with requests.Session() as session:
        session.trust_env = False
        return session.request(
            method, f"{azure.url}{path}?api-version=1", json=body, headers=headers, timeout=5
        )


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "status"),
    [
        ("POST", f"{WEB}/delete", {"instance_ids": ["1"]}, {}, 400),
        ("POST", f"{WEB}/delete", {"instanceIds": ["1", "99"]}, {}, 400),
        ("POST", f"{WEB}/delete", {"instanceIds": ["web_1"]}, {}, 400),
        ("POST", f"{WEB}/delete", {"instanceIds": []}, {}, 400),
        ("PATCH", WEB, {"sku": {"capacity": -1}}, {}, 400),
        ("PATCH", WEB, {"sku": {"capacity": 101}}, {}, 400),
        ("PATCH", WEB, {"sku": {"capacity": 3}}, {"If-Match": '"0"'}, 412),
        ("PATCH", f"{WEB}2", {"sku": {"capacity": 3}}, {}, 404),
        ("PATCH", WEB.replace("mock-nodes", "other"), {"sku": {"capacity": 3}}, {}, 404),
    ],
)
def test_a_bad_request_changes_nothing(azure, method, path, body, headers, status):
    azure.add(patch={"properties": {"singlePlacementGroup": True}}, size=2)

    assert call(azure, method, path, body, **headers).status_code == status
    assert azure.ids() == ["web_1", "web_2"]


def test_a_lower_capacity_costs_a_busy_machine(azure):
    azure.add(size=2)
    azure.mark_busy("web_1", False)

    call(azure, "PATCH", WEB, {"sku": {"capacity": 1}})

    assert azure.unnamed_victims == ["web_2"]


def test_a_set_takes_twelve_updates_in_a_burst(azure):
    azure.add()

    replies = [call(azure, "PATCH", WEB, {"sku": {"capacity": size}}) for size in range(13)]

    assert [reply.status_code for reply in replies] == [200] * 12 + [429]
    assert replies[-1].headers["Retry-After"] == "15"


def test_the_plugins_mock_serves_on_the_system_clock():
    cloud = plugin.mock(SystemClock())
    cloud.add_group(GroupSpec("web"))
    provider = cloud.open()
    provider.refresh()

    provider.node_groups()[0].increase_size(2)

    assert [machine.node is not None for machine in cloud.machines("web")] == [True, True]
    cloud.close()
