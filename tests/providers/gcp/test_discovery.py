import pytest

from nodegroups import BadConfiguration, Refused

URL = "https://www.googleapis.com/compute/v1/projects/mock-project/zones/us-central1-a/instanceGroups/k8s-web"
UNLABELLED = {"allInstancesConfig": None}


def bounds(project):
    return {i.rpartition("/k8s-")[2]: (g.min_size, g.max_size) for i, g in project.look().items()}


@pytest.mark.parametrize(
    "url",
    [
        URL,
        URL.replace("instanceGroups", "instanceGroupManagers"),
        URL.replace("www.googleapis.com/compute/v1", "content.googleapis.com/compute/beta"),
        URL.removeprefix("https://www.googleapis.com/compute/v1/"),
    ],
)
def test_a_named_group_has_the_cluster_autoscalers_id(project, url):
    project.add("web")
    project.add("other")
    project.create(nodes=[f"1:20:{url}"], discovery=[])

    assert [(i, g.min_size, g.max_size) for i, g in project.look().items()] == [(URL, 1, 20)]


def test_specs_add_up_and_nodes_wins(project):
    for name in ("web", "web-2", "db", "db-1", "other"):
        project.cloud.patch_group(project.add(name), UNLABELLED)
    specs = ["mig:namePrefix=k8s-w,min=1,max=3", "mig:namePrefix=k8s-(db|web),max=7"]
    project.create(nodes=[f"0:20:{URL}"], discovery=specs)

    assert bounds(project) == {"web": (0, 20), "web-2": (1, 3), "db-1": (0, 7)}


def test_labels_narrow_a_specs_bounds_and_never_widen_them(project):
    project.add("narrow", min_size=2, max_size=3)
    project.add("wide", min_size=0, max_size=50)
    project.add("apart", min_size=9, max_size=50)
    project.create(discovery=["mig:namePrefix=k8s-,min=1,max=5"])

    assert bounds(project) == {"narrow": (2, 3), "wide": (1, 5)}
    assert "within the discovery spec's 1..5" in project.provider.warnings()[0]


@pytest.mark.parametrize(
    ("regional", "place", "found"),
    [
        (False, "us-central1-a", {"near"}),
        (True, "us-central1-a", {"near", "far", "spread"}),
        (True, "us-central1", {"near", "far", "spread"}),
    ],
)
def test_discovery_leaves_the_local_zone_only_when_told_to(project, regional, place, found):
    project.add("near")
    project.add("far", zone="b")
    project.add("spread", regional=True)
    project.create(flags={"regional": regional}, config=lambda text: text.replace("us-central1-a", place))

    assert bounds(project).keys() == found


def test_a_deleted_group_takes_no_write_and_is_missed_only_if_it_was_named(project):
    ids = [project.add("web"), project.add("found")]
    project.create(nodes=[f"0:5:{URL}"])
    web = project.look()[URL]
    for group_id in ids:
        project.cloud.remove_group(group_id)

    with pytest.raises(Refused, match="no longer exists"):
        web.increase_size(1)
    assert project.look() == {}
    (warning,) = project.provider.warnings()
    assert f"{URL}: it does not exist" in warning


@pytest.mark.parametrize(
    ("patch", "remedy"),
    [
        ({"status": {"autoscaler": "https://example.test/autoscalers/own"}}, "stop-autoscaling"),
        ({"updatePolicy": {"instanceRedistributionType": "PROACTIVE"}}, "redistribution-type=none"),
        ({"updatePolicy": None}, "redistribution-type=none"),
        ({"standbyPolicy": {"mode": "SCALE_OUT_POOL"}, "targetStoppedSize": 1}, "MANUAL"),
        ({"targetSize": None}, "no targetSize"),
    ],
)
def test_an_unsafe_group_is_refused_alone_with_the_remedy(project, patch, remedy):
    safe = project.add("safe")
    web = project.start(regional=True, size=1)
    project.cloud.patch_group(web.id, patch)

    with pytest.raises(Refused, match=remedy):
        web.increase_size(1)
    assert list(project.look()) == [safe]
    assert remedy in project.provider.warnings()[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discovery": []}, "No groups are named"),
        ({"nodes": ["0:3:web"]}, "does not end in a group's URL"),
        ({"nodes": [f"0:3:{URL}", f"0:4:{URL}"]}, "twice"),
        ({"discovery": ["asg:tag=x"]}, "does not suit"),
        ({"discovery": ["mig:max=3"]}, "no namePrefix"),
        ({"discovery": ["mig:namePrefix=a"]}, "max of at least 1"),
        ({"discovery": ["mig:namePrefix=a,min=4,max=3"]}, "no lower than its min"),
        ({"discovery": ["mig:namePrefix=a,max=ten"]}, "not a whole number"),
        ({"discovery": ["mig:nameprefix=a,max=3"]}, "unknown key 'nameprefix'"),
        ({"discovery": ["mig:namePrefix=(,max=3"]}, "not a regular expression"),
        ({"flags": {"gce-concurrent-refreshes": "0"}}, "not a count"),
        ({"flags": {"gce-mig-instances-min-refresh-wait-time": "5"}}, "not a duration"),
        ({"config": lambda text: text + "local-zone = Iowa\n"}, "line 6: local-zone is not a zone"),
        ({"config": lambda text: text + "project-id = My Project\n"}, "not a project id"),
        ({"config": lambda text: text + "api-endpoint = http://example.test/\n"}, "only on loopback"),
    ],
)
def test_a_wrong_setting_is_named_before_any_call(project, settings, message):
    with pytest.raises(BadConfiguration, match=message):
        project.create(**settings)

    assert project.cloud.calls == 0
