"""Run seeds of the fault simulation. A single seed prints all that happened."""

import argparse
import gc
import sys
import time
import traceback
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.faults.batch.scenario import has_batch
from tests.faults.pools.scenario import has_pools
from tests.faults.trial import CLOUDS, run

_FEATURES = {"batch": has_batch, "pools": has_pools}


def seeds(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def verdict(seed, cloud):
    began, trial = time.process_time(), run(seed, cloud)
    digest = zlib.crc32("\n".join(trial.trace).encode())
    return trial.failure and repr(trial.failure), digest, trial.promises.windows, time.process_time() - began


def replay(seed, cloud):
    trial = run(seed, cloud)
    scenario, rules = trial.scenario, trial.scenario.settings
    life = [scenario.life, rules.lifecycle, *rules.config.pools] if scenario.life else []
    batch = [*vars(scenario.batch).values()] if scenario.batch else []
    pools = [scenario.pools] if scenario.pools else []
    print(
        *scenario.groups, *(app[:3] for app in scenario.apps), *life, *batch, *pools, *trial.trace, sep="\n"
    )
    if trial.failure:
        traceback.print_exception(trial.failure)
    return bool(trial.failure)


def collect_seldom():
    """What is imported stays, and a trial's garbage is little."""
    gc.freeze()
    gc.set_threshold(50_000)


def sweep(numbers, cloud, jobs):
    failed = total = windows = seconds = 0
    with ProcessPoolExecutor(jobs, initializer=collect_seldom) as pool:
        results = pool.map(partial(verdict, cloud=cloud), numbers, chunksize=5)
        for done, (seed, (failure, digest, met, cpu)) in enumerate(zip(numbers, results, strict=True), 1):
            failed, windows, seconds = failed + bool(failure), windows + met, seconds + cpu
            total = zlib.crc32(digest.to_bytes(4), total)
            if failure:
                print(f"python -m tests.faults {seed} --cloud={cloud}  # {failure}", flush=True)
            if done % 500 == 0 or done == len(numbers):
                summary = f"{done} seeds, {failed} failed, {windows} writes met an unseen hand"
                print(f"{summary}; digest {total:08x}; {seconds:.0f} s of CPU", flush=True)
    return bool(failed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("seeds", type=seeds, help="one seed, or FIRST:END")
    parser.add_argument("--cloud", choices=CLOUDS, default="memory")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    parser.add_argument("--only", choices=_FEATURES, help="only the seeds that draw this")
    flags = parser.parse_args()
    if len(flags.seeds) == 1:
        sys.exit(replay(flags.seeds[0], flags.cloud))
    chosen = list(filter(_FEATURES[flags.only], flags.seeds)) if flags.only else flags.seeds
    sys.exit(sweep(chosen, flags.cloud, flags.jobs))
