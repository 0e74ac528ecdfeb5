"""The command, on a stranger's plugin and with no cluster."""

import itertools
import json
import signal
import sys
import threading
from types import SimpleNamespace

import pytest

from autoscaler.cli.signals import caught_signals
from nodegroups import BadConfiguration, Check, Denied, DriverProvider, Verdict
from nodegroups.testing import GroupSpec, MemoryCloud, VirtualClock
from nodegroups.testing._memory import MemoryDriver

SECRET = "hunter2-hunter2"
FIRST = Check("its endpoint", Verdict.PASSED)


@pytest.fixture
def doctor(cli, monkeypatch):
    """Runs the command on a plugin whose driver has these methods."""

    def run(*flags, create=None, env=None, **methods):
        cloud = MemoryCloud(VirtualClock())
        cloud.add_group(GroupSpec("web", size=1))
        driver = MemoryDriver(cloud)
        vars(driver).update(methods)
        plugin = SimpleNamespace(flags=(), create=create or (lambda _: DriverProvider(driver, cloud.clock)))
        monkeypatch.setattr("autoscaler.cli.cloud.load_plugin", lambda _: plugin)
        return cli("doctor", "--cloud-provider=acme", *flags, env=env)

    return run


def having(result, verdict):
    return [check for check in json.loads(result.out)["checks"] if check["verdict"] == verdict]


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_a_drivers_checks_are_given_its_groups_and_a_failure_sets_the_exit_status(doctor):
    def run_checks(groups):
        print("a stray line")
        yield Check("permission to delete", Verdict.FAILED, "it is denied", "Allow it.", groups[0].id)

    result = doctor("-o", "json", run_checks=run_checks)

    report = json.loads(result.out)
    assert (result.status, report["version"], report["provider"]) == (1, 1, "acme")
    assert report["summary"] == {"passed": 5, "warnings": 0, "failed": 1, "notChecked": 4}
    assert having(result, "failed") == [
        {
            "area": "cloud",
            "subject": "permission to delete",
            "group": "web",
            "verdict": "failed",
            "found": "it is denied",
            "remedy": "Allow it.",
        }
    ]


def test_a_warning_is_shown_as_plain_text_with_its_remedy_and_does_not_fail(doctor):
    result = doctor(run_checks=lambda _: [FIRST, Check("quota", Verdict.WARNING, "low\x1b[2J", "Raise it.")])

    assert result.status == 0
    assert "Cloud: 2 of 3 passed\n  warning      quota: low\\x1b[2J\n               Raise it.\n" in result.out
    assert "its endpoint" not in result.out
    assert "its endpoint" in doctor("--all", run_checks=lambda _: [FIRST]).out


@pytest.mark.parametrize(
    ("then", "found"),
    [
        pytest.param(raising(KeyError(SECRET)), "KeyError at test_command.py", id="raises"),
        pytest.param(lambda: sys.exit(SECRET), "SystemExit at test_command.py", id="exits"),
        pytest.param(raising(Denied("the key has expired")), "the key has expired", id="raises the kit's"),
        pytest.param(lambda: [SECRET], "gave a str in place of a Check", id="gives text"),
        pytest.param(lambda: None, "TypeError", id="gives nothing"),
        pytest.param(lambda: [Check("quota", "fine")], "TypeError", id="makes up a verdict"),
        pytest.param(lambda: [Check("quota", Verdict.FAILED)], "ValueError", id="has no remedy"),
        pytest.param(lambda: itertools.repeat(FIRST), "more than", id="never ends", marks=pytest.mark.slow),
    ],
)
def test_a_plugin_whose_checks_go_wrong_fails_alone_and_its_words_stay_hidden(doctor, then, found):
    def run_checks(_):
        yield FIRST
        yield from then()

    result = doctor("-o", "json", run_checks=run_checks)

    (failed,) = having(result, "failed")
    assert found in failed["found"]
    assert {"its endpoint", "bounds"} <= {check["subject"] for check in having(result, "passed")}
    assert SECRET not in result.out + result.err


@pytest.mark.slow
def test_a_plugin_whose_checks_hang_fails_alone(doctor):
    released = threading.Event()

    def run_checks(_):
        yield FIRST
        released.wait()

    result = doctor("-o", "json", "--check-timeout=3s", run_checks=run_checks)
    released.set()

    assert [check["found"] for check in having(result, "failed")] == ["there was no answer within 3s"]
    assert {"its endpoint", "bounds"} <= {check["subject"] for check in having(result, "passed")}


def test_the_provider_is_told_to_write_nothing_and_is_asked_for_no_write(doctor):
    contexts, writes = [], []
    doctor(create=lambda context: contexts.append(context))
    result = doctor(**dict.fromkeys(["grow", "withdraw", "delete"], lambda *call: writes.append(call)))

    assert [context.read_only for context in contexts] == [True]
    assert (result.status, writes) == (0, [])


def test_a_plugins_checks_still_run_when_sign_in_fails(doctor):
    result = doctor("-o", "json", read_all=raising(Denied("no such key")), run_checks=lambda _: [FIRST])

    assert [(each["subject"], each["found"]) for each in having(result, "failed")] == [
        ("sign-in", "no such key")
    ]
    assert [check["subject"] for check in having(result, "passed")] == ["its endpoint"]


def test_bad_settings_are_findings_like_any_other(doctor):
    create = raising(BadConfiguration("Name a region."))

    result = doctor("-o", "json", "--kubeconfig=/no/such/file", "--estimator=other", create=create)

    assert result.status == 1
    assert [check["area"] for check in having(result, "failed")] == ["flags", "cloud", "cluster"]


@pytest.mark.parametrize("output", ["text", "json"])
def test_a_secret_that_a_plugin_quotes_is_taken_out(doctor, output):
    check = Check("proxy", Verdict.FAILED, f"http://me:pa55@proxy:3128 refused {SECRET} of /key", "Mend it.")
    env = {"ACME_API_KEY": SECRET, "ACME_TOKEN_FILE": "of /key"}

    result = doctor("-o", output, run_checks=lambda _: [check], env=env)

    assert "http://[redacted]@proxy:3128 refused [redacted] of /key" in result.out


def test_a_canary_needs_a_cluster_a_known_group_and_no_dry_run(doctor):
    assert "--dry-run writes nothing" in doctor("--canary=web", "--dry-run").refusal
    assert "nothing was changed, as the cluster was not read" in doctor("--canary=web", "--yes").out
    assert "there is no group 'wbe'. Use one of: web." in doctor("--canary=wbe", "--yes").out


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ACME_TOKEN", f"{SECRET}\n"),
        ("ACME_APIKEY", SECRET),
        ("ACME_PASS", SECRET),
        ("ACME_PASSPHRASE", SECRET),
    ],
)
def test_a_secret_is_known_by_its_usual_names_and_without_its_line_end(doctor, name, value):
    result = doctor(read_all=raising(Denied(f"{SECRET} is refused")), env={name: value})

    assert "sign-in: [redacted] is refused" in result.out


def test_no_variable_starts_or_confirms_a_canary(doctor):
    result = doctor(env={"NODEGROUPS_CANARY": "web", "NODEGROUPS_YES": "true"})

    assert (result.status, "Canary" in result.out) == (0, False)


@pytest.mark.parametrize(
    ("second", "seconds_later", "counted"),
    [
        pytest.param(signal.SIGINT, 0.01, 1, id="a wrapper passes Ctrl-C on"),
        pytest.param(signal.SIGHUP, 30, 1, id="the terminal is closed"),
        pytest.param(signal.SIGINT, 3, 2, id="the user insists"),
    ],
)
def test_only_a_second_signal_that_is_meant_counts(monkeypatch, second, seconds_later, counted):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("autoscaler.cli.signals.time", clock)

    with caught_signals() as signals:
        signal.raise_signal(signal.SIGINT)
        clock.monotonic = lambda: seconds_later
        signal.raise_signal(second)

    assert len(signals) == counted
