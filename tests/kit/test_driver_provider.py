"""The guards that `DriverProvider` puts around any driver, beyond what the conformance suite sees."""

from dataclasses import replace

import pytest

from nodegroups import (
    BadConfiguration,
    CloudError,
    Conflict,
    Deletion,
    Denied,
    GroupOptions,
    GroupStatus,
    Instance,
    InstanceState,
    Membership,
    NodeIdentity,
    OutcomeUnknown,
    Refused,
    Throttled,
)
from nodegroups.testing import Fault
from tests.kit.scripted import Scripted, raising


def with_unknown_increase():
    """A group of 2 that was asked for 3 more, and whose cloud neither did it nor said so."""
    web = Scripted(size=2)
    web.driver.grow = raising(OutcomeUnknown("timed out"))
    with pytest.raises(OutcomeUnknown):
        web.group.increase_size(3, expected=2)
    web.mend()
    return web


@pytest.mark.parametrize(
    "write",
    [
        pytest.param(lambda web: web.group.increase_size(1), id="another increase"),
        pytest.param(lambda web: web.group.increase_size(1, expected=1), id="one that seems done already"),
        pytest.param(lambda web: web.group.decrease_target_size(3, expected=5), id="undoing it"),
        pytest.param(lambda web: web.group.delete_nodes(web.machines()[:1]), id="a deletion"),
    ],
)
def test_an_unknown_outcome_holds_other_writes(write):
    web = with_unknown_increase()

    with pytest.raises(Conflict, match="not known yet"):
        write(web)

    assert web.cloud.target("web") == 2
    assert web.group.status().cannot_shrink


def test_a_write_of_unknown_outcome_is_sent_again_only_after_the_deadline():
    web = with_unknown_increase()
    with pytest.raises(OutcomeUnknown):
        web.group.increase_size(3, expected=2)
    assert web.cloud.target("web") == 2

    web.clock.sleep(61)
    web.group.increase_size(3, expected=2)

    assert web.cloud.target("web") == 5


def test_a_third_size_does_not_settle_an_unknown_outcome():
    web = with_unknown_increase()
    web.show(replace(web.honest.read("web"), target=1))

    web.provider.refresh()

    assert web.group.status().cannot_grow


@pytest.mark.parametrize("listing", [{}, {"web": BadConfiguration("bad tag")}], ids=["missing", "skipped"])
def test_a_group_that_drops_out_of_one_listing_remembers_its_writes(listing):
    web = with_unknown_increase()
    web.driver.read_all = lambda: listing
    web.provider.refresh()
    assert web.provider.node_groups() == []
    with pytest.raises(CloudError, match="no longer managed"):
        web.group.target_size()

    web.mend()
    web.provider.refresh()

    with pytest.raises(Conflict):
        web.provider.node_groups()[0].increase_size(1)


@pytest.mark.parametrize("error", [ConnectionResetError(), KeyError("oops"), KeyboardInterrupt()], ids=repr)
def test_a_deletion_cut_short_by_a_foreign_error_is_not_sent_again(error):
    web = Scripted(size=3)
    named, *kept = web.machines()
    web.cloud.inject(Fault.STALE_READS)
    sent = []
    web.driver.delete = raising(error, after=lambda *args: sent.append(web.honest.delete(*args)))

    if isinstance(error, KeyboardInterrupt):
        with pytest.raises(KeyboardInterrupt):
            web.group.delete_nodes([named])
    else:
        assert isinstance(web.group.delete_nodes([named])[named], OutcomeUnknown)
    repeat = web.group.delete_nodes([named])

    assert isinstance(repeat[named], OutcomeUnknown)
    assert (len(sent), web.machines()) == (1, kept)


def test_an_increase_that_landed_despite_a_foreign_error_succeeds():
    web = Scripted()
    web.driver.grow = raising(TimeoutError(), after=web.honest.grow)

    web.group.increase_size(2)

    assert web.group.target_size() == web.cloud.target("web") == 2


@pytest.mark.parametrize("report", [None, {"stranger": Denied()}], ids=["nothing", "another machine"])
def test_a_senseless_report_of_a_deletion_is_an_unknown_outcome(report):
    web = Scripted(size=2)
    web.driver.delete = lambda *_: report

    (outcome,) = web.group.delete_nodes(web.machines()[:1]).values()

    assert isinstance(outcome, OutcomeUnknown)


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (ValueError("not JSON"), CloudError),
        (OutcomeUnknown("timed out"), CloudError),
        (Throttled("slow down"), Throttled),
        (BadConfiguration("no region"), BadConfiguration),
    ],
)
def test_any_failed_refresh_leaves_sizes_unknown(error, raised):
    web = Scripted(size=1)
    web.driver.read_all = raising(error)
    words = "ValueError" if isinstance(error, ValueError) else str(error)

    with pytest.raises(raised, match=words) as caught:
        web.provider.refresh()

    assert caught.type is raised
    assert web.provider.node_groups() == [web.group]
    with pytest.raises(CloudError, match=words):
        web.group.target_size()


def test_a_failed_read_before_a_write_is_not_an_unknown_outcome():
    web = Scripted()
    web.driver.read = raising(OutcomeUnknown("timed out"))

    with pytest.raises(CloudError) as caught:
        web.group.increase_size(1)

    assert (caught.type, web.cloud.target("web")) == (CloudError, 0)


def test_a_slow_refresh_does_not_undo_a_write_that_overtook_it():
    web = Scripted(size=1)

    def slow_listing():
        listing = web.honest.read_all()
        web.group.increase_size(2)
        web.clock.sleep(120)
        return listing

    web.driver.read_all = slow_listing
    web.provider.refresh()

    assert web.group.target_size() == 3


def test_a_write_trusts_its_own_read_over_a_cached_refresh():
    web = Scripted(size=1)
    web.show(web.honest.read("web"))
    web.cloud.set_target("web", 5)

    def read_during_a_refresh(group_id):
        web.provider.refresh()
        return web.honest.read(group_id)

    web.driver.read = read_during_a_refresh
    web.group.increase_size(1)

    assert web.cloud.target("web") == 6


def test_a_read_from_before_another_hand_is_not_written_back():
    web = Scripted(size=1)
    old = web.honest.read("web")
    web.cloud.set_target("web", 5)
    web.group.increase_size(1)
    web.show(old)

    with pytest.raises(Conflict, match="does not show our last one"):
        web.group.increase_size(1)

    assert web.group.target_size() == web.cloud.target("web") == 6


def test_a_partial_deletion_lowers_the_target_for_those_that_went():
    web = Scripted(size=3)
    went, denied, _ = web.machines()
    web.driver.delete = lambda group, doomed: web.honest.delete(group, doomed[:1]) | {denied: Denied()}

    outcomes = web.group.delete_nodes([went, denied])

    assert outcomes[went] is Deletion.ACCEPTED
    assert isinstance(outcomes[denied], Denied)
    assert web.group.target_size() == 2
    assert [i.id for i in web.group.instances() if i.state is InstanceState.DELETING] == [went]


def test_a_machine_lost_to_a_lowered_size_is_reported():
    web = Scripted(size=3)
    busy, _, named = web.machines()
    web.cloud.mark_busy(busy)
    web.driver.delete = lambda group, _: web.cloud.resize("web", group.target - 1) or {}

    web.group.delete_nodes([named])
    web.provider.refresh()

    (warning,) = web.group.status().warnings
    assert f"machine {busy} left" in warning


def test_a_lost_race_is_checked_again_against_the_new_size():
    web = Scripted(size=1)
    web.driver.grow = raising(Conflict("ETag"), after=lambda *_: (web.cloud.set_target("web", 4), web.mend()))

    with pytest.raises(Conflict, match="is at 4"):
        web.group.increase_size(1, expected=1)


def test_endless_races_end_in_a_conflict():
    web = Scripted()
    web.driver.grow = raising(Conflict("ETag"))

    with pytest.raises(Conflict, match="keeps changing"):
        web.group.increase_size(1)


def test_a_status_forbids_the_write_and_gives_the_reason():
    web = Scripted(size=2)
    web.show(
        replace(web.honest.read("web"), status=GroupStatus(cannot_grow="paused", cannot_shrink="rolling"))
    )

    with pytest.raises(Refused, match="paused"):
        web.group.increase_size(1)
    with pytest.raises(Refused, match="rolling"):
        web.group.delete_nodes(web.machines()[:1])
    assert web.cloud.target("web") == 2


def test_one_id_is_not_taken_for_its_letters():
    with pytest.raises(TypeError, match=r"write \['web-1'\]"):
        Scripted(size=1).group.delete_nodes("web-1")


def test_a_group_overrides_only_its_own_options():
    web = Scripted()
    web.show(replace(web.honest.read("web"), options={"scale_down_unneeded_time": 5}))
    web.provider.refresh()

    options = web.group.options(GroupOptions(max_node_provision_time=7))

    assert options == GroupOptions(max_node_provision_time=7, scale_down_unneeded_time=5)


@pytest.mark.parametrize(
    ("namesake", "provider_id", "match"),
    [
        pytest.param(InstanceState.DELETING, "", Membership("web", "new"), id="a name passes to a successor"),
        pytest.param(InstanceState.RUNNING, "", None, id="a name that two machines bear matches neither"),
        pytest.param(InstanceState.DELETING, "other:///1", None, id="a provider id beats a name"),
    ],
)
def test_matching_a_node_by_name(namesake, provider_id, match):
    web = Scripted()
    instances = [
        Instance(id="new", state=InstanceState.RUNNING, node_name="node"),
        Instance(id="old", state=namesake, node_name="node"),
    ]
    web.show(replace(web.honest.read("web"), instances=instances))
    web.provider.refresh()

    assert web.provider.instance_for_node(NodeIdentity(name="node", provider_id=provider_id)) == match


def test_an_unexpected_exception_is_named_and_placed_but_not_quoted():
    web = Scripted(size=1)
    web.driver.read_all = raising(ValueError("password=hunter2"))

    with pytest.raises(CloudError, match=r"with ValueError at scripted\.py:\d+$") as caught:
        web.provider.refresh()

    assert "hunter2" not in str(caught.value)
    assert isinstance(caught.value.__cause__, ValueError)
