"""`record` on a real API server, and `simulate` on what it wrote."""

import csv
import json
import sys

from tests.cli.conftest import cli  # noqa: F401
from tests.cluster.running import Autoscaler
from tests.cluster.workloads import PODS, pod, until

SAVING_OFTEN = "from autoscaler.cli import main, record; record._SAVE_TIME = 0; raise SystemExit(main())"


def test_a_reader_records_a_history_that_replays(api, control_plane, tmp_path, cli, capsys):  # noqa: F811
    path, kubeconfig = tmp_path / "pods.csv", f"--kubeconfig={control_plane.kubeconfig_for('alice')}"

    def recorded():
        rows = csv.DictReader(path.read_text().splitlines() if path.exists() else [])
        own = (row for row in rows if row["namespace"] == "default")
        return {row["name"]: (row["cpu"], row["memory"], row["gpus"], bool(row["end"])) for row in own}

    refused = cli("record", path, kubeconfig)
    assert (refused.status, "may list and watch pods" in refused.err, path.exists()) == (1, True, False)
    control_plane.grant("alice", [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}])
    (taken := tmp_path / "taken.csv").write_text("mine")
    until(lambda: "exists already" in cli("record", taken, kubeconfig).err)  # once the role holds
    pod(api, "old")
    whole = {"old": ("100m", "128Mi", "0", True), "new": ("1500m", "1Gi", "1", False)}

    with Autoscaler("record", str(path), kubeconfig, command=(sys.executable, "-c", SAVING_OFTEN)) as record:
        until(lambda: "old" in recorded())
        api.delete(f"{PODS}/old")
        pod(api, "new", "1500m", "1Gi", gpu=1)
        until(recorded, whole)
        assert record.stop() == 0

    assert (recorded(), taken.read_text(), sorted(tmp_path.iterdir())) == (whole, "mine", [path, taken])
    capsys.readouterr()  # its log
    runs = json.loads(cli("simulate", path, "--duration=5m", "-o=json").out)["runs"]
    assert [group["nodesAtEnd"] for run in runs for group in run["groups"] if group["name"] == "gpu"] == [
        1,
        1,
    ]
