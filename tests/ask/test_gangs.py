"""What `plan` and `explain` say of gangs."""

from tests.ask.objects import node, pod
from tests.planning.gangs import ANNOTATION, queue, volcano_group
from tests.planning.test_volcano_jobs import job as volcano_job

AT_MOST_FOUR = "--nodes=0:4:web"


def job(name, members):
    pods = [pod(f"{name}-{n}", cpu=3, annotations={ANNOTATION: name}) for n in range(members)]
    return [volcano_group(name, members), *pods]


CLUSTER = [node("n1"), *job("large", 6), *job("small", 2)]


def test_a_plan_lists_its_gangs(ask, cli, save):
    gangs = ask(CLUSTER, "plan", AT_MOST_FOUR)["gangs"]
    text = cli("plan", AT_MOST_FOUR, "-f", save(CLUSTER)).out

    assert [(g["state"], g["minimum"], g["short"], g["buys"]) for g in gangs] == [
        ("short", 6, 2, {}),
        ("buys", 2, 0, {"web": 1}),
    ]
    assert "Volcano PodGroup default/large needs room for 6 members, and is 2 short (gang-short)" in text
    assert "Volcano PodGroup default/small needs room for 2 members, and buys 1 node of web" in text


def test_and_those_of_volcano_jobs_that_have_no_pods(cli, save):
    text = cli("plan", AT_MOST_FOUR, "-f", save([node("n1"), queue(), *volcano_job(3)])).out

    assert "Volcano PodGroup default/job-job needs room for 3 members, and buys 2 nodes of web" in text


def test_a_member_is_told_how_short_its_gang_is_and_what_rules_out_each_group(ask):
    answer = ask(CLUSTER, "explain", "pod/large-0", AT_MOST_FOUR)

    assert (answer["reason"]["code"], answer["gang"]["short"]) == ("gang-short", 2)
    assert [each["reason"]["code"] for each in answer["groups"]] == ["at-max-size"]


def test_a_member_that_its_scheduler_has_not_marked_is_told_too(ask):
    group, first, *_ = job("large", 6)

    answer = ask([node("n1"), group, first | {"status": {}}], "explain", "pod/large-0")

    assert (answer["reason"]["code"], answer["gang"]["short"]) == ("too-few-members", 5)


def test_no_later_move_of_a_plan_takes_a_member(ask):
    """What Volcano names so is a gang only if its PodGroup, which those moves must see too, says so."""
    name = "podgroup-0f8fad5b-d9cb-469f-a165-70867728950e"
    member = pod("job-0", "n1", cpu=0.1, annotations={ANNOTATION: name})
    others = [pod(f"web-{n}", f"n{n}", cpu=1) for n in (2, 3, 4)]
    owners = [
        {"kind": "ReplicaSet", "metadata": {"name": app, "namespace": "default"}} for app in ("job", "web")
    ]
    nodes = [node(f"n{n}") for n in (1, 2, 3, 4)]

    plan = ask([nodes, member, others, owners, volcano_group(name, 2)], "plan", "--consolidation-enabled")

    assert sorted(each["node"] for each in plan["remove"]) == ["n2", "n3", "n4"]
