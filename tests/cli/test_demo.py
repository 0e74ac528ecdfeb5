import re

from tests.cli.names import every_mock


@every_mock(quick=["openshift"])
def test_the_day_grows_survives_a_stock_out_drains_and_ends_at_zero(cli, name, tmp_path):
    report = tmp_path / "day.html"

    status, out, err = cli("demo", f"--cloud-provider={name}", "--report", report)

    assert (status, err) == (0, "")
    assert {"grow", "back-off", "evict", "delete"} <= set(re.findall(r"^\d\d:\d\d  (\S+)", out, re.MULTILINE))
    assert re.search(r"everything stops +0 \+ 0$", out, re.MULTILINE)
    assert re.search(r"lost undrained +0$", out, re.MULTILINE)
    assert re.search(r"Cluster Autoscaler's rules +ours\ncost +\d+\.\d\d +\d+\.\d\d ", out)
    assert "Both are simulated" in out
    assert "Both are simulated" in report.read_text()
