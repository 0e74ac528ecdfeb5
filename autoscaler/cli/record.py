"""`autoscaler record`: writes a cluster's pods to a history that `simulate` replays. It only reads."""

import math
import os
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from autoscaler.cli import values
from autoscaler.cli.parsing import Option, parse
from autoscaler.cli.signals import caught_signals
from autoscaler.cli.terminal import plain
from autoscaler.cluster import wire
from autoscaler.cluster.pod_history import MAX_ROWS
from autoscaler.cluster.snapshot import Snapshot
from autoscaler.live.pod_log import PodLog
from autoscaler.live.watches import Watches
from autoscaler.planning.reasons import count, span
from nodegroups import BadConfiguration, Denied, NodeGroupsError
from nodegroups.kube import Client, connect

_SUMMARY = (
    "Write the cluster's pods to a new .csv FILE, with their requests, starts and ends, until Ctrl-C. "
    "`autoscaler simulate FILE` replays it. It only lists and watches pods."
)
_FLAGS = [
    Option(
        "kubeconfig", lambda text: Path(text).expanduser(), "the cluster's kubeconfig; not needed inside it"
    ),
    Option("duration", values.interval, "stop after this long, such as 24h"),
]
_POLL_TIME, _SAVE_TIME = 0.2, 60
_MOST_ROWS = MAX_ROWS * 9 // 10  # the last changes may be many


def main(argv: Sequence[str]) -> int:
    flags = parse("record", _SUMMARY, {"record": _FLAGS}, argv, operand="file")
    path, log = Path(flags["file"]).expanduser(), PodLog(time.time)
    if path.suffix.lower() != ".csv":
        raise BadConfiguration(f"{path} is not a CSV file. Write it like pods.csv.")
    with closing(connect(flags["kubeconfig"], env=os.environ)) as client:
        _check_access(client, log.kind.path)
        watches = Watches(client, "", lambda: None, [log.kind])
        with caught_signals() as caught:
            _create(path)
            watches.start()
            try:
                seconds = _follow(watches, log, path, flags["duration"] or math.inf, caught)
            finally:
                watches.stop()
    print(f"Recorded {count(len(log), 'pod')} over {span(seconds)}.")
    print(plain(f"To replay them: autoscaler simulate {path}"))
    return 0


def _check_access(client: Client, pods: str) -> None:
    try:
        client.get(pods, wire.Wire, params={"limit": 1})
    except Denied as error:
        raise NodeGroupsError(
            f"{error}. Sign in as someone who may list and watch pods in all namespaces."
        ) from None


def _create(path: Path) -> None:
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        raise BadConfiguration(f"{path} exists already. Give another name, or remove it first.") from None
    except OSError as error:
        raise BadConfiguration(f"{path} cannot be created ({error.strerror}). Check its folder.") from None


def _follow(watches: Watches, log: PodLog, path: Path, duration: float, caught: Sequence[int]) -> float:
    """Returns how long the recording is. It spans the moments at which the watch was fresh."""
    snapshot, told = Snapshot(), set[str]()
    began, ended, save_at, stop_at = math.inf, math.inf, 0.0, time.monotonic() + duration
    while True:
        is_last = bool(caught) or time.monotonic() >= stop_at
        news = watches.sync(snapshot)
        if news.fresh:
            if began == math.inf:
                began = time.time()
                _tell(f"recording to {path}; stop with Ctrl-C")
            ended = time.time()
        warnings = {each.replace("not scaling", "not recording") for each in news.warnings}
        if warnings and not news.fresh and began < math.inf:
            warnings.add("a pod that ends meanwhile is recorded as ending once the watch is back")
        for warning in sorted(warnings - told):
            _tell(warning)
        told = warnings
        if len(log) > _MOST_ROWS:
            _tell(f"stopping, as a history may have only {MAX_ROWS:,} rows")
            is_last = True
        if began < math.inf and (is_last or time.monotonic() >= save_at):
            save_at = time.monotonic() + _SAVE_TIME
            _save(log, path, began, ended, is_last)
        if is_last and began == math.inf:
            path.unlink()
            raise NodeGroupsError("It stopped before the pods were listed, so nothing is recorded.")
        if is_last:
            return ended - began
        time.sleep(_POLL_TIME)


def _save(log: PodLog, path: Path, began: float, ended: float, is_last: bool) -> None:
    try:
        log.write(path, began, max(ended, began + 1))  # times are written in whole seconds
    except OSError as error:
        problem = f"{path} cannot be written ({error.strerror}), and stays as it was last saved"
        if is_last:
            raise NodeGroupsError(f"{problem}.") from None
        _tell(f"{problem}; trying again in {span(_SAVE_TIME)}")


def _tell(text: str) -> None:
    with suppress(OSError):  # a terminal that has closed must not cost the recording
        print(f"autoscaler: {plain(text)}", file=sys.stderr, flush=True)
