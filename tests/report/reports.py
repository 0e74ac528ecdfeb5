from autoscaler.report.content import Decision, NodeFill, Report, Run, Sample, Size

MARKUP = '<img src=x onerror="document.title=1"></title></style><script>document.title=2</script>'


def report(nodes, *, name="web", groups=2, timed=True):
    """A fleet that doubles to this many nodes. `name` is in every text that a user can choose."""
    names = [f"{name}-{number}" for number in range(groups)]
    fills = [
        NodeFill(
            name=f"{name}-node-{n}",
            group=names[n % groups],
            requested=Size(1 + n * 7 % 30 / 10, 2 + n * 5 % 13),
            offered=Size(4, 16),
            pods=3 + n % 9,
            fate="new" if n >= nodes // 2 else "",
        )
        for n in range(nodes)
    ]
    sizes = {0: nodes // 2, 3600: nodes, 7200: nodes} if timed else {name: nodes // 2, "after": nodes}
    samples = [
        Sample(
            when=when,
            demand=Size(2.5 * nodes, 8 * nodes),
            capacity=Size(4 * size, 16 * size),
            nodes={group: sum(each.group == group for each in fills[:size]) for group in names},
            hourly_cost=0.2 * size,
            waiting=nodes - size,
        )
        for when, size in sizes.items()
    ]
    decisions = [
        Decision("grow", [names[0]], f"{name} found no room", 5 if timed else None),
        *(Decision("keep", [each.name], "it is in use", 60 if timed else None) for each in fills),
    ]
    run = Run(
        name=name,
        about=name,
        figures={name: name, "nodes": f"{nodes:,}"},
        samples=samples,
        fills={"Before": fills[: nodes // 2], f"After {name}": fills},
        decisions=decisions,
    )
    return Report(title=name, notes=[name], runs=[run, run] if timed else [run])
