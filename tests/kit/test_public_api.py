"""Whatever is public is frozen, so a change here must be deliberate and documented."""

import importlib
import re

import pytest

from tests.kit.distributions import ROOT

PUBLIC = {
    "nodegroups": """
        BadConfiguration Clock CloudError Conflict Context Declared Deletion Denied Driver DriverProvider
        AtomicGroup Device DevicePool
        DumpSource Flag GroupOptions GroupState GroupStatus InstalledProvider Instance InstanceState
        LaunchError LaunchFailure Membership NodeGroup NodeGroupsError NodeIdentity NodeTemplate NodesSpec
        OutOfCapacity OutcomeUnknown OverQuota Plugin PriceFetcher PriceSource Provider ProviderUnavailable
        RecordedDriver Refused SettingsSource Taint Throttled TtlCache
        Check CheckSource Verdict check_access Notice NoticeSource ReplacingGroup ForcingGroup
        format_quantity installed_providers load_plugin open_provider parse_bool parse_duration parse_quantity
        parse_versioned redact_path
        CapacityType Catalogue CreatingDriver Offering OfferingSource Origin Pattern
    """,
    "nodegroups.grpc": "MutualTls RemoteProvider Server",
    "nodegroups.kube": "ApiError Client NotFound Store connect",
    "nodegroups.machines": "InstanceType Machine MachineApi MachineProvider MachineRequest TypeListingApi",
    "nodegroups.testing": """
        MachineType
        Fault GroupSpec MachineCloud MemoryCloud MockCloud MockMachine MockablePlugin ScratchCloud
        ServedCloud SimulatedCloud SimulatedGroup SimulatedInstance VirtualClock
    """,
    "nodegroups.testing.conformance": "MachineConformance ProviderConformance",
    "nodegroups.testing.fixtures": """
        aws_cloud azure_cloud clock clusterapi_cloud gce_cloud magnum_cloud memory_cloud mock_cloud
        openshift_cloud
    """,
}
MEMBERS = {
    "NodeGroup": """
        id min_size max_size target_size increase_size decrease_target_size delete_nodes instances
        template_node_info options status
    """,
    "Provider": "gpu_label balancing_ignored_labels refresh node_groups instance_for_node warnings close",
    "Plugin": "description requires flags create",
    "PriceSource": "declared_price group_price node_price node_is_spot",
    "SettingsSource": "flag_overrides",
    "CheckSource": "run_checks",
    "NoticeSource": "watch_notices notices",
    "ReplacingGroup": "can_replace replace_node",
    "ForcingGroup": "floor force_delete_nodes",
    "AtomicGroup": "can_increase_atomically increase_atomically atomic_requests",
    "OfferingSource": "use_patterns catalogue created_group_id created_groups create_group delete_group",
    "CreatingDriver": "use_patterns read_offerings created_group_id create destroy",
    "DumpSource": "read_dump",
    "Driver": "read_all read grow withdraw delete",
}


@pytest.mark.parametrize("module", PUBLIC)
def test_public_names_are_pinned_and_in_the_reference(module):
    imported = importlib.import_module(module)
    section = (ROOT / "docs/api.md").read_text().split(f"\n## `{module}`\n")[1].split("\n## ")[0]

    assert {name for name in imported.__all__ if hasattr(imported, name)} == set(PUBLIC[module].split())
    assert set(imported.__all__) <= set(re.findall(r"`(\w+)[`(]", section))


def test_every_public_module_is_pinned():
    paths = [path.relative_to(ROOT) for path in (ROOT / "nodegroups").rglob("*.py")]
    modules = {".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in paths}

    assert {module for module in modules if "._" not in module} == PUBLIC.keys()


@pytest.mark.parametrize("protocol", MEMBERS)
def test_a_protocol_gains_no_member(protocol):
    members = vars(getattr(importlib.import_module("nodegroups"), protocol))

    assert {name for name in members if not name.startswith("_")} == set(MEMBERS[protocol].split())
