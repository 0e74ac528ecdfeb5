"""`plan` and `explain` about ProvisioningRequests."""

from tests.ask.objects import node
from tests.planning.requests import request

FLAGS = "--enable-provisioning-requests", "--nodes=1:3:web"
OBJECTS = [
    node("n"),
    *request("fits", 3),
    *request("large", 9),
    *request("theirs", 1, class_name="a.example"),
]


def test_plan_says_how_each_stands_and_buys_for_those_that_fit(ask):
    plan = ask(OBJECTS, "plan", *FLAGS)

    assert [(each["request"], each["state"], each["buys"]) for each in plan["requests"]] == [
        ("default/fits", "provisioning", {"web": 2}),
        ("default/large", "waiting", {}),
        ("default/theirs", "unanswered", {}),
    ]
    assert [(each["nodes"], each["reason"]["code"]) for each in plan["grow"]] == [(2, "gangs-need-room")]
    assert plan["gangs"] == []


def test_explain_says_how_many_pods_lack_room_and_what_to_change(cli, save):
    result = cli("explain", "provisioningrequest/large", "-f", save(node("n"), request("large", 9)), *FLAGS)

    assert "no room for 6 of its 9 pods" in result.out
    assert "Raise the group's maximum above 3." in result.out


def test_explain_names_the_flag_that_is_missing(ask):
    answer = ask(OBJECTS, "explain", "provreq/default/fits")

    assert "--enable-provisioning-requests is off" in answer["request"]["reason"]["message"]
