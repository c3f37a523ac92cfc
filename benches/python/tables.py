"""Markdown tables on standard output, printed as each row is measured."""

from timing import Timing


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(text_columns: list[str], numeric_columns: list[str]) -> None:
    print()
    print_row(*text_columns, *numeric_columns)
    print("|---" * len(text_columns) + "|--:" * len(numeric_columns) + "|")


def format_milliseconds(timing: Timing | None) -> str:
    if timing is None:
        return "timeout"
    return format(1e3 * timing.seconds, ",.0f" if timing.seconds >= 0.1 else ".3g")


def format_ratio(numerator: Timing | None, denominator: Timing | None) -> str:
    return f"{numerator.seconds / denominator.seconds:.2f}" if numerator and denominator else ""
