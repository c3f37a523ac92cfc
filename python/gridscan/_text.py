"""Formatting that plots, the page and the command share."""


def format_count(count: int, noun: str) -> str:
    """Format `count` with its `noun`: "1 row", "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
