"""The benchmark's own way through, on a small cluster. Its times are not judged."""

import pytest

from contrib.benchmarks import scale
from contrib.benchmarks.contestants import CONTESTANTS
from contrib.benchmarks.large_cluster import LargeCluster
from tests.cluster.control_plane import ControlPlane


@pytest.mark.slow
def test_pods_are_bought_for_while_others_change_and_after_a_freeze():
    with ControlPlane(controllers=()) as plane:
        cluster = LargeCluster(plane.client, 50)
        before = cluster.sizes()

        figures = scale.measure(plane, cluster, CONTESTANTS["plain"])

        assert cluster.sizes() == before
    assert figures["changes_per_s"] > 0
    assert 1 <= figures["cores_bought_per_core_asked"] < 1.5
