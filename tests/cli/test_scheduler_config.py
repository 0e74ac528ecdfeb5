"""`--scheduler-config-file` is accepted only if it changes no filter."""

import pytest

from autoscaler.cli.command_line import read_command_line

HEAD = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
PACKING = (
    "profiles: [{pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]}]"
)


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        (HEAD, None),
        (HEAD + PACKING, None),
        (HEAD + "profiles: [{plugins: {score: {disabled: [{name: '*'}]}, filter: {}}}]", None),
        (HEAD + "profiles: [{plugins: {multiPoint: {disabled: [{name: NodePorts}]}}}]", "plugins.multiPoint"),
        (HEAD + PACKING.replace("scoringStrategy", "ignoredResources"), "NodeResourcesFit.ignoredResources"),
        (HEAD + "extenders: [{filterVerb: filter}]", "extenders"),
        ("apiVersion: v1\nkind: Secret", "not one KubeSchedulerConfiguration"),
        ("{[", "not one KubeSchedulerConfiguration"),
        ("", "not one KubeSchedulerConfiguration"),
    ],
)
def test_a_file_that_only_ranks_nodes_is_ignored_and_any_other_refused(tmp_path, text, refusal):
    (path := tmp_path / "scheduler.yaml").write_text(text)

    line = read_command_line([f"--scheduler-config-file={path}"], {})

    assert list(line.refused if refusal else line.ignored) == ["scheduler-config-file"]
    assert not refusal or refusal in line.refused["scheduler-config-file"]
