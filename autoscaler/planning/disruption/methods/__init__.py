"""The reasons to remove a node. Each is a module, named in `METHODS`, with one of two functions.

`want(situation, candidates) -> Wants` names the nodes that must go, and leaves the rest to the pipeline.

`decide(context) -> Plan` searches, and starts commands through the context, which applies the budgets and the
drain rules. It returns its part of the plan: in `kept`, why each node that it wanted must stay; and in
`memory`, whatever it will want from `Memory.recall` next time.
"""

# An earlier method has first claim on nodes and budgets. Plain scale-down stays last, as it leaves the
# unneeded nodes emptied in the simulation.
METHODS = [
    "interruption",
    "repair",
    "retire",
    "replicas",
    "drift",
    "age",
    "fall_back",
    "surplus",
    "give_back",
    "consolidation",
    "scale_down",
]
