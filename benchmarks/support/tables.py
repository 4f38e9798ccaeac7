"""Markdown tables, for pasting into the docs."""


def print_table(title: str, columns: list[str], rows: dict[str, list]) -> None:
    print(f"\n{title}\n\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, values in rows.items():
        cells = (value if isinstance(value, str) else f"{value:.3f}" for value in values)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
