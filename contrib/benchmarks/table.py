"""The table with which a benchmark ends, as the docs publish it."""


def markdown_table(headings, columns, rows):
    """A row is its cells under `headings`, and its figures. `columns` gives each a heading and a format."""
    head = [*headings, *(heading for heading, _ in columns.values())]
    lines = [f"| {' | '.join(head)} |", "|---" * len(head) + "|"]
    for names, figures in rows:
        cells = [*names, *(form.format(figures[key]) for key, (_, form) in columns.items())]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
