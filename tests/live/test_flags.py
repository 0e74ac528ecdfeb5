import subprocess
import sys

import pytest

from autoscaler.cli import main
from autoscaler.cli.command_line import read_command_line
from autoscaler.cli.process_flags import options_from
from autoscaler.live.options import Options
from autoscaler.planning.settings import Settings
from nodegroups import BadConfiguration
from tests.live import flag_table
from tests.live.their_flags import DEFAULTS, OTHER_VALUES, WITHOUT_EFFECT, words


def read(line="", **env):
    return read_command_line(line.split(), env)


def test_the_cluster_autoscalers_defaults_are_ours():
    line = read_command_line(words(DEFAULTS), {})

    assert (line.settings, options_from(line.flags)) == (Settings(), Options())
    assert (line.ignored, line.refused) == ({}, {})


def test_its_other_working_flags_are_neither_ignored_nor_refused():
    line = read_command_line(words(OTHER_VALUES), {})

    assert (line.ignored, line.refused) == ({}, {})
    assert line.settings.health.startup_taint == ("a", "b")


def test_each_flag_without_effect_is_named_as_ignored():
    line = read_command_line(words(WITHOUT_EFFECT), {})

    assert set(line.ignored) == {flag.partition("=")[0] for flag in WITHOUT_EFFECT.split()}
    assert (line.settings, line.refused) == (Settings(), {})


def test_a_providers_flag_works_for_it_and_is_ignored_by_the_others():
    assert read("--cloud-provider=gce --regional").ignored == {}
    assert "another provider" in read("--cloud-provider=clusterapi --regional").ignored["regional"]


@pytest.mark.parametrize(
    "flag",
    [
        "--leader-elect-resource-lock=endpoints",
        "--scheduler-config-file=scheduler.yaml",
        "--kubernetes=https://127.0.0.1:1",
    ],
)
def test_a_feature_that_we_lack_is_refused_by_name(flag, capsys):
    name = flag.partition("=")[0]

    assert (list(read(flag).refused), read(flag).settings) == ([name[2:]], Settings())
    assert main([flag]) == 2
    assert f"{name} is refused" in capsys.readouterr().err


def test_a_provider_that_we_lack_can_be_classified_too():
    line = read_command_line(["--cloud-provider=hetzner", "--max-nodes-total=7"], {}, any_provider=True)

    assert (list(line.refused), line.settings.limits.max_nodes_total) == (["cloud-provider"], 7)


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("-v=4", "v", 4),
        ("-v 4", "v", 4),
        ("--v=4", "v", 4),
        ("--scan_interval 1m30s", "scan_interval", 90),
        ("--scan-interval=1s --scan-interval=2s", "scan_interval", 2),
        ("--expendable-pods-priority-cutoff -20", "expendable_pods_priority_cutoff", -20),
        ("--leader-elect=F", "leader_elect", False),
        ("--dry-run -v 1", "dry_run", True),
        ("--status-taint=a,b --status-taint=c", "status_taint", ("a,b", "c")),
        ("--address=[::1]:80", "address", ("::1", 80)),
        ("--kube-client-qps=-1", "kube_client_qps", 0),
        ("--capacity-quotas-enabled --capacity-quotas-enabled=false", "capacity_quotas_enabled", False),
    ],
)
def test_flags_have_gos_syntax(line, field, value):
    assert (read(line).flags[field], read(line).refused) == (value, {})


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--scale-down-uneeded-time=1m", "did you mean --scale-down-unneeded-time"),
        ("--dryrun", "did you mean --dry-run"),
        ("--scale-down-enabled false", "--flag=false"),
        ("--address=8085", "write it like :8085"),
        ("--namespace=../default", "not a Kubernetes name"),
        ("--leader-elect-renew-deadline=20s", "must be longer than --leader-elect-renew-deadline"),
    ],
)
def test_a_mistake_is_told_with_its_remedy(line, complaint):
    with pytest.raises(BadConfiguration, match=complaint):
        options_from(read(line).flags)


def test_the_older_limit_on_deletions_still_brakes():
    assert read("--max-empty-bulk-delete=2").settings.scale_down.max_scale_down_parallelism == 2


def test_a_variable_stands_for_a_flag_that_is_not_given():
    line = read(
        "--scan-interval=1s",
        NODEGROUPS_SCAN_INTERVAL="2s",
        NODEGROUPS_DRY_RUN="True\n",
        NODEGROUPS_STATUS_TAINT="a b",
        NODEGROUPS_CLOUD_PROVIDER="clusterapi",
        NODEGROUPS_CONSOLIDATION_ENABLED="",
    )

    assert (line.flags["scan_interval"], line.flags["dry_run"], line.cloud.name) == (1, True, "clusterapi")
    assert (line.flags["status_taint"], line.flags["consolidation_enabled"]) == (("a", "b"), False)


@pytest.mark.parametrize("name", ["NODEGROUPS_DRYRUN", "nodegroups_dry_run", "NODEGROUPS_DRY-RUN"])
def test_a_mistyped_variable_does_not_turn_a_dry_run_into_a_real_one(name):
    with pytest.raises(BadConfiguration, match="did you mean NODEGROUPS_DRY_RUN"):
        read(**{name: "true"})


def test_a_bad_value_names_its_variable():
    with pytest.raises(BadConfiguration, match=r"^NODEGROUPS_DRY_RUN: "):
        read(NODEGROUPS_DRY_RUN="perhaps")


def test_the_variables_of_a_service_or_a_plugin_are_left_alone():
    line = read(NODEGROUPS_PORT="tcp://a", NODEGROUPS_DRY_RUN_PORT="tcp://a", NODEGROUPS_RACK_TOKEN="a")

    assert line.settings == Settings()


def test_settings_from_the_cluster_go_on_top_of_the_command_line():
    line = read("--max-nodes-total=5 --status-taint=a", NODEGROUPS_SCAN_INTERVAL="3s")

    changed = line.overridden(["--max-nodes-total=9", "--status-taint=b", "--v=4"])

    assert (changed.limits.max_nodes_total, changed.health.status_taint) == (9, ("a", "b"))
    assert changed.loop.scan_interval == 3


@pytest.mark.parametrize(("flag", "all_shown"), [("--help", False), ("--help-all", True)])
def test_help_shows_the_flags_that_matter_in_groups(flag, all_shown, capsys):
    with pytest.raises(SystemExit):
        main(["run", flag])

    text = capsys.readouterr().out
    assert text.index("scale-down:") < text.index("--scale-down-unneeded-time") < text.index("draining:")
    assert ("--logtostderr" in text, "--max-inactivity" in text) == (all_shown, all_shown)


def test_help_loads_no_heavy_library():
    script = "import sys, autoscaler.cli.run; print(*{'numpy', 'kubernetes', 'structlog'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_the_table_in_the_docs_is_current():
    assert flag_table.PAGE.read_text() == flag_table.current_page(), "run: python -m tests.live.flag_table"


@pytest.mark.parametrize(
    ("flags", "unused"),
    [
        ([], ("drift", "repaired_by")),
        (["--replace-drifted-nodes"], ("repaired_by",)),
        (["--repair-after=1h"], ("drift",)),
    ],
)
def test_the_provider_is_told_what_will_not_be_read(flags, unused):
    line = read_command_line(["--cloud-provider=clusterapi", *flags], {})

    assert line.context(read_only=True).unused == unused
