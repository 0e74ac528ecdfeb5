"""The window in promise 1: a machine registers while the call that gives it up is under way."""

# For a plan, the taint and an eviction; and the same where each call may be slow.
_REACTION_TIME, _SLOW_REACTION_TIME = 5, 90


class Latecomers:
    """No call can be taken back, so such a node must be tainted and drained at once."""

    def __init__(self, trial):
        self._trial, self._truth = trial, trial.api.truth
        self._tainted = set()
        self._unable_until = 0

    def look(self):
        mishaps, process = self._trial.mishaps, self._trial.process
        self._unable_until = max(
            self._unable_until, mishaps.blind_until, process.frozen_until if process else 0
        )

    def tainted(self, process, node):
        """Returns whether it is a latecomer, which needs no other cause and no node budget."""
        machine = self._trial.kubelets.machines.get(node.name)
        is_late = machine is not None and machine.id in process.origin.given_up
        (self._tainted.add if is_late else self._tainted.discard)(node.uid)
        return is_late

    def includes(self, name):
        return name in self._truth.nodes and self._truth.nodes[name].uid in self._tainted

    def is_past_help(self, pod):
        """Whether the pod was told to end, may not be, or came before there was time to."""
        trial, node = self._trial, self._truth.nodes[pod.node]
        is_protected = node.opted_out or trial.rule_of(pod) in ("not safe", "do not disrupt")
        if pod.deleted is not None or is_protected or pod.uid in trial.promises.refused:
            return True
        waited = trial.clock.now() - max(node.created, self._unable_until)
        return waited < (_SLOW_REACTION_TIME if trial.scenario.slowness else _REACTION_TIME)
