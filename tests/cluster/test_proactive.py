"""Proactive scale-up behind the real Job controller, with the chart's role."""

import pytest

from tests.cli.conftest import cli  # noqa: F401
from tests.cluster.operated import workers
from tests.cluster.running import Autoscaler
from tests.cluster.test_chart import FAST, apply, as_its_account, pod_of, render
from tests.cluster.workloads import PODS, node_names, pod_template, running, stays, until

QUOTAS = "/api/v1/namespaces/default/resourcequotas"
JOBS = "/apis/batch/v1/namespaces/default/jobs"


@pytest.mark.long
def test_nodes_come_before_their_pods_and_are_bought_once(api, control_plane, tmp_path, cli):  # noqa: F811
    """A quota on limits, which we do not read, holds the controller after its first pod."""
    objects = render(replicas=0, extraArgs=FAST | {"enable-proactive-scaleup": True})
    template = pod_template("train", 3, restartPolicy="Never")
    template["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "3"}
    with workers(control_plane, tmp_path, size=1):
        apply(api, objects)
        hard = {"hard": {"limits.cpu": "3"}}
        api.post(QUOTAS, {"metadata": {"name": "one"}, "spec": hard})
        api.patch(f"{QUOTAS}/one/status", {"status": hard | {"used": {"limits.cpu": "0"}}})
        try:
            api.post(JOBS, {"metadata": {"name": "train"}, "spec": {"parallelism": 3, "template": template}})
            until(lambda: running(api), 1)
            kubeconfig = as_its_account(api, control_plane, objects, tmp_path)
            asked = cli("plan", f"--kubeconfig={kubeconfig}", "--enable-proactive-scaleup")
            assert "for default/job:train-1" in asked.out

            args = pod_of(objects)["containers"][0]["args"]
            with Autoscaler(*args, env={"KUBECONFIG": str(kubeconfig)}) as loop:
                until(lambda: (len(node_names(api)), len(api.items(PODS))), (3, 1))
                api.delete(QUOTAS)
                api.patch(f"{JOBS}/train", {"spec": {"backoffLimit": 7}})  # ends the controller's back-off
                until(lambda: running(api), 3)
                stays(lambda: len(node_names(api)), 3, seconds=1)
                assert "level='warning'" not in loop.log
        finally:
            api.delete(QUOTAS)
            api.delete(JOBS)
