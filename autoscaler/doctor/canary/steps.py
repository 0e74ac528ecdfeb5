"""The canary from beginning to end: ask for a machine, await its node, compare it, and clean up."""

from collections.abc import Callable, Iterator
from functools import partial

from autoscaler.control.safe_errors import safe_error
from autoscaler.doctor.calls import changed_nothing, failure, within
from autoscaler.doctor.canary.claim import Claim
from autoscaler.doctor.canary.clean_up import CleanUp
from autoscaler.doctor.canary.refusals import refusal
from autoscaler.doctor.canary.tracker import Tracker
from autoscaler.doctor.survey import Survey
from autoscaler.doctor.templates import Comparison
from autoscaler.planning.model import NodeState
from autoscaler.planning.reasons import span
from nodegroups import Check, CloudError, NodeGroupsError, Verdict

_BOOT = "Check the group's launch settings and its route to the API server, and read the kubelet's log."
_START = "Check that the DaemonSets of its network and devices can run on it, and read the kubelet's log."


class Canary:
    """One run. `interrupts` counts the signals: the first begins the clean-up, and the second ends it."""

    def __init__(self, tracker: Tracker, interrupts: Callable[[], int], say: Callable[[str], None]) -> None:
        self._tracker, self._interrupts, self._say = tracker, interrupts, say
        self._clock, self._group_id = tracker.clock, tracker.group_id
        self._result = partial(Check, group_id=tracker.group_id)

    def run(self) -> list[Check]:
        results = self._run()
        # Ctrl-C ends the other end of a pipe too, and then no one sees the report.
        if (last := results[-1]).remedy and last.subject != "starting":
            self._say(f"{last.found}. {last.remedy}")
        return results

    def _run(self) -> list[Check]:
        claim = self._ask()
        if isinstance(claim, Check):
            return [claim]
        self._tracker.claim = claim
        results = []
        try:
            self._say(f"asked {self._group_id} for one machine; Ctrl-C deletes it and exits")
            for check in self._examine(claim):
                results.append(check)  # one by one, so that a later failure keeps them
        except Exception as error:  # whatever went wrong, the machine must not stay
            results.append(failure("its node", safe_error(error)))
        return [*results, CleanUp(self._tracker, claim, self._interrupts, self._say).run()]

    def _ask(self) -> Claim | Check:
        """A `Check` says why there is nothing that could be cleaned up."""
        tracker, subject = self._tracker, "asking for a machine"
        survey = self._await(lambda _: True, tracker.timeout)
        if self._interrupts():
            return self._result(subject, Verdict.NOT_CHECKED, "it was interrupted, and nothing was changed")
        if not isinstance(survey, Survey):
            return failure("starting", CloudError(f"nothing was changed, as {survey}"))
        if refused := refusal(survey, self._group_id):
            return refused
        size = survey.fleet.groups[self._group_id].target
        tracker.old_nodes = {node.uid for node in survey.snapshot.nodes.values()}
        try:
            within(tracker.timeout, partial(tracker.gate.add_machine, self._group_id, size))
        except NodeGroupsError as error:
            if changed_nothing(error):
                return failure(subject, error)
            found = f"the request may have landed, so no machine can be shown to be the canary's: {error}"
            remedy = (
                f"If the group's size is now {size + 1} and not {size}, drain and delete its new machine."
            )
            return self._result(subject, Verdict.FAILED, found, remedy)
        return Claim(size, survey.readings[self._group_id], self._clock.now())

    def _examine(self, claim: Claim) -> Iterator[Check]:
        tracker, began = self._tracker, self._clock.now()
        options = claim.before.options
        seen = self._await(
            lambda _: tracker.node or claim.doubt or _launch_error(claim),
            options.max_node_provision_time,
        )
        if not (node := tracker.node):
            yield self._without_node(seen, claim, options.max_node_provision_time)
            return
        found = f"machine {claim.proven} registered as {node.name} after {span(self._clock.now() - began)}"
        self._say(found)
        yield self._result("adding a node", Verdict.PASSED, found)

        def has_started(survey: Survey) -> bool:
            return survey.fleet.states.get(node.name) is not NodeState.STARTING

        seen = self._await(has_started, options.max_node_startup_time + tracker.settings.loop.scan_interval)
        subject, late = "its readiness", f"it was not ready within {span(options.max_node_startup_time)}"
        if self._interrupts():
            yield self._result(subject, Verdict.NOT_CHECKED, "it was interrupted")
        elif isinstance(seen, Survey) and node.name in seen.fleet.members:
            if seen.fleet.states[node.name] is NodeState.READY:
                yield self._result(subject, Verdict.PASSED, f"ready after {span(self._clock.now() - began)}")
            else:
                yield self._result(subject, Verdict.FAILED, late, _START)
            yield from self._compare(seen, node.name)
        else:
            why = "its node has gone" if isinstance(seen, Survey) else seen or late
            yield self._result(subject, Verdict.FAILED, why, _START)

    def _compare(self, survey: Survey, name: str) -> Iterator[Check]:
        if template := survey.readings[self._group_id].template:
            comparison = Comparison(survey, self._group_id, template, [survey.snapshot.nodes[name]])
            yield from comparison.checks(Verdict.FAILED)  # this node is surely of today's template
        else:
            yield self._result("template", Verdict.NOT_CHECKED, "the group has none")

    def _without_node(self, seen: Survey | str, claim: Claim, limit: float) -> Check:
        result = partial(self._result, "adding a node")
        if claim.doubt:
            return result(Verdict.FAILED, claim.doubt, "Try again when nothing else is resizing the group.")
        if isinstance(seen, Survey):
            remedy = "Check its launch settings, the account's quota, and the zone's capacity."
            return result(Verdict.FAILED, f"the launch failed: {_launch_error(claim)}", remedy)
        if self._interrupts():
            return result(Verdict.NOT_CHECKED, "it was interrupted")
        missing = f"machine {claim.proven} matched no node" if claim.machine else "no machine came"
        return result(
            Verdict.FAILED, f"{missing} within {span(limit)}" + (f"; {seen}" if seen else ""), _BOOT
        )

    def _await(self, condition: Callable[[Survey], object], seconds: float) -> Survey | str:
        """The survey in which it holds. Otherwise why the last read failed, which is empty if it did not."""
        deadline, problem = self._clock.now() + seconds, ""
        while not self._interrupts() and self._clock.now() <= deadline:
            try:
                if condition(survey := self._tracker.read()):
                    return survey
                problem = ""
            except Exception as error:
                problem = str(safe_error(error))
            self._tracker.rest(self._interrupts)
        return problem


def _launch_error(claim: Claim) -> str | None:
    error = claim.machine.error if claim.machine else claim.launch_error
    return (error.message or error.code or error.kind) if error else None
