import pytest

from autoscaler.cli.scenario_settings import read_settings
from autoscaler.sandbox.scenario.reader import read_scenario
from tests.builders import budget
from tests.sandbox.conftest import WEB
from tests.sandbox.test_simulate import DUMP

APP = {"name": "app", "cpu": 1, "replicas": 1}
JOB = {"name": "job", "cpu": 1, "runTime": "1s"}
WISH = {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1}]}}}
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"version": 2}, "This release reads `version: 1`"),
        ({"workload": []}, "Did you mean 'workloads'?"),
        (
            {"workloads": [APP | {"memroy": "1Gi"}]},
            "workloads[0]: there is no key 'memroy'. Did you mean 'memory'?",
        ),
        ({"workloads": [APP | {"memory": "1GB"}]}, "workloads[0]: '1GB' is not a quantity"),
        ({"workloads": [APP | {"replicas": {"08:00": 1}}]}, "replicas: '08:00' is not a duration"),
        ({"workloads": [APP | {"replicas": {"1h": 1, "60m": 2}}]}, "give each time once"),
        ({"workloads": [APP | {"spec": {"nodeSelector": ["a"]}}]}, "workloads[0] (Deployment default/app)"),
        ({"workloads": [APP | {"spec": WISH}]}, "missing required field `preference`"),
        ({"workloads": [APP, APP]}, "two workloads are named 'app'"),
        ({"workloads": [{"name": "store/crat", "replicas": 1}], "start": DUMP}, "Did you mean 'store/cart'?"),
        ({"jobs": [JOB | {"devices": {"class": "gpu"}}]}, "jobs[0]: there is no device class 'gpu'. Give a"),
        (
            {"groups": [WEB | {"devices": "driver=a.io"}], "jobs": [JOB | {"devices": {"class": "b.io"}}]},
            "Use one of a.io, or include the DeviceClass",
        ),
        ({"jobs": [JOB | {"devices": {"class": "a.io", "count": 33}}]}, "32"),
        ({"jobs": [JOB | {"devices": {"class": "a.io", "cuont": 2}}]}, "Did you mean 'count'?"),
        (
            {"jobs": [JOB | {"devices": {"class": "a.io"}, "spec": {"resourceClaims": []}}]},
            "both devices and spec.resourceClaims",
        ),
        ({"jobs": [JOB | {"spec": {"resourceClaims": [{"name": "a"}] * 2}}]}, "have the same name"),
        ({"jobs": [JOB | {"provisioningClass": "atomic"}]}, "Use best-effort-atomic-scale-up or check-"),
        ({"groups": []}, "it has no group"),
        ({"groups": [WEB | {"minSize": 11}]}, "group web: it has minSize 11 but maxSize 10"),
        ({"start": DUMP | {"groups": [{"name": "new"}]}}, "no group is named 'new'. The dump has old"),
        (
            {"faults": [{"kind": "preempt", "group": "wbe"}]},
            "faults[0]: there is no group 'wbe'. Use one of web",
        ),
        ({"faults": [{"kind": "stock-out"}]}, "Use one of out-of-capacity, "),
        ({"faults": [{"kind": "retire", "for": "1m"}]}, "retire happens at one moment"),
        ({"faults": [{"kind": "new-template", "machines": 2}]}, "retire take machines or a node"),
        ({"faults": [{"kind": "heal", "machines": 2, "node": "web-1"}]}, "both machines and a node"),
        ({"faults": [{"kind": "notice", "condition": "Terminating"}]}, "only unhealthy takes a condition"),
        ({"faults": [{"kind": "unhealthy", "condition": "not ready"}]}, "is not TYPE[=STATUS]"),
        ({"faults": [{"kind": "unhealthy", "condition": "Ready"}]}, "write Ready=False or Ready=Unknown"),
        ({"faults": [{"kind": "unhealthy", "condition": "Ready=False:5m"}]}, "how long it lasts with `for`"),
        ({"workloads": [APP | {"minAvailable": 1, "maxUnavailable": 1}]}, "leave one of them out"),
        (
            {"settings": [{"name": "a", "flags": ["--expandr=price"]}]},
            "settings a: There is no flag --expandr",
        ),
        (
            {"settings": [{"name": "a", "config": {"version": 1, "pool": []}}]},
            "settings[0].config: there is no key",
        ),
        ({"manifests": ["missing.yaml"]}, "missing.yaml: it cannot be read"),
        ({"manifests": [budget("app", minAvailable="half")]}, "manifests[0] (PodDisruptionBudget"),
        ({"duration": "745h"}, "use 1s to 744h"),
        ({"workloads": [APP | {"name": n, "replicas": 150_000} for n in "ab"]}, "over 200,000 pods"),
        ({"jobs": [JOB | {"every": "1s", "pods": 1000}]}, "over 2,000,000 pods in all"),
        ({"jobs": [JOB | {"every": "1s"}], "duration": "100h"}, "over 200,000 changes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_with_its_place(cli, scenario, keys, said):
    assert said in cli("simulate", scenario(**keys)).refusal


@pytest.mark.parametrize(
    ("text", "said"),
    [
        pytest.param("", "it has 0 scenarios", id="empty"),
        pytest.param("version: 1\n---\nversion: 1", "it has 2 scenarios", id="two"),
        pytest.param("version: 1\ngroups: [", "line 3", id="cut short"),
        pytest.param(BOMB, "aliases stand for over", id="aliases"),
        pytest.param("a: " + "[" * 5000, "nest", id="nesting"),
        pytest.param("# padding\n" * 30_000, "over 256 KiB", id="size"),
    ],
)
def test_a_file_that_is_no_scenario_is_refused(cli, tmp_path, text, said):
    (path := tmp_path / "day.yaml").write_text(text)

    refusal = cli("simulate", path).refusal

    assert str(path) in refusal
    assert said in refusal


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(scenario, encoding):
    clean = read_scenario(path := scenario(workloads=[APP]), read_settings)

    path.write_text(f"---\n---\n{path.read_text()}---\n", encoding=encoding, newline="\r\n")

    assert read_scenario(path, read_settings) == clean


def test_manifests_may_follow_as_documents_of_their_own(scenario):
    path = scenario()
    path.write_text(
        path.read_text() + "---\nkind: Pod\nmetadata: {name: lone}\nspec: {containers: [{name: a}]}\n"
    )

    ((_, put),) = read_scenario(path, read_settings)[0].events

    assert put.manifest["metadata"]["name"] == "lone"


def test_a_report_may_not_overwrite_the_scenario(cli, scenario):
    assert "not an HTML file" in cli("simulate", path := scenario(), "--report", path).refusal
