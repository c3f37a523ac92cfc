"""The syntax of `--where`: which columns a condition uses, and what it compares them with."""

import re
from collections.abc import Collection
from itertools import zip_longest
from typing import NamedTuple

from sqlglot import Token, TokenType, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, SqlglotError

type Span = tuple[int, int]  # a half-open range of character indices in the condition

_ORDER_COMPARISONS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
_COMPARISONS = (*_ORDER_COMPARISONS, exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
_BITWISE_OPERATORS = (exp.BitwiseAnd, exp.BitwiseOr)
# The result of these has the type of their argument.
_TYPE_PRESERVING = (exp.Paren, exp.Min, exp.Max, exp.Greatest, exp.Least, exp.Coalesce)
_TIME_OPERATIONS = (*_COMPARISONS, exp.Add, exp.Sub, exp.Extract, exp.Year, exp.Month, exp.Day)
_TEXT_OPERATIONS = (
    *(exp.Like, exp.ILike, exp.RegexpLike, exp.RegexpILike, exp.RegexpFullMatch),
    *(exp.StartsWith, exp.EndsWith, exp.StrPosition, exp.Length, exp.Lower, exp.Upper),
    *(exp.Left, exp.Right, exp.Substring, exp.SplitPart, exp.Trim, exp.Pad, exp.Replace),
    *(exp.DPipe, exp.Concat, exp.ConcatWs, exp.Reverse, exp.StrToTime, exp.Date),
)
_CONSTANT_ARITHMETIC = (exp.Paren, exp.Neg, exp.Add, exp.Sub, exp.Mul, exp.Div)


class _PolarsSql(DuckDB):
    """The dialect that is closest to that of polars, which also accepts backticks."""

    class Tokenizer(DuckDB.Tokenizer):
        IDENTIFIERS = ['"', "`"]  # noqa: RUF012
        COMMANDS = set()  # noqa: RUF012


class ConditionError(Exception):
    """The condition is invalid. The message states the cause."""


class ColumnReference(NamedTuple):
    """One occurrence of a column in a condition."""

    name: str
    span: Span
    compared_strings: dict[Span, str]  # the string literals that it is compared with
    is_compared_with_number: bool
    is_ordered: bool  # whether the comparison is <, <=, >, >= or BETWEEN
    requires_text: bool
    accepts_times: bool


def find_column_references(sql: str, names: Collection[str]) -> list[ColumnReference]:
    """Find the columns `names` in `sql`. Reject the forms that have another meaning in Python."""
    dialect = _PolarsSql()
    try:
        tokens = dialect.tokenize(sql)
        _mark_identifiers(tokens, names)
        (tree,) = dialect.parser().parse_into(exp.Condition, tokens, sql)
        assert tree is not None
    except ParseError as error:
        raise ConditionError(f"unexpected {error.errors[0]['highlight']!r}") from error
    except SqlglotError as error:
        raise ConditionError(str(error).partition("\n")[0]) from error
    for comparison in tree.find_all(*_COMPARISONS):
        _validate_comparison(comparison)
    return [_describe_reference(column) for column in tree.find_all(exp.Column)]


def replace_spans(sql: str, replacements: dict[Span, str]) -> str:
    """Return `sql` with each span replaced. Unlike regenerated SQL, the rest is unchanged."""
    for (start, end), text in sorted(replacements.items(), reverse=True):
        sql = sql[:start] + text + sql[end:]
    return sql


def _mark_identifiers(tokens: list[Token], names: Collection[str]) -> None:
    """polars accepts keywords, such as `from` and `desc`, as column names without quotes."""
    for token, following in zip_longest(tokens, tokens[1:]):
        is_call = following and following.token_type in (TokenType.L_PAREN, TokenType.STRING)
        is_keyword = token.token_type not in (TokenType.STRING, TokenType.NUMBER, TokenType.VAR)
        if token.text in names and is_keyword and not is_call:
            token.token_type = TokenType.IDENTIFIER


def _validate_comparison(comparison: exp.Expr) -> None:
    operands = list(comparison.iter_expressions())
    is_chained = any(isinstance(operand, _COMPARISONS) for operand in operands)
    is_bitwise = any(isinstance(operand, _BITWISE_OPERATORS) for operand in operands[1:])
    if is_chained or is_bitwise:
        sql = comparison.sql()
        if comparison.find(*_BITWISE_OPERATORS):
            example = sql.replace(" & ", " AND ").replace(" | ", " OR ")
            raise ConditionError(f"in SQL, & and | apply before a comparison: write {example}")
        example = re.sub(r"^(.+? [<>=]+ )(.+?)( [<>=]+ .+)$", r"\1\2 AND \2\3", sql)
        raise ConditionError(f"SQL has no chained comparisons: write {example}")
    is_null_safe = isinstance(comparison, exp.NullSafeEQ | exp.NullSafeNEQ)
    if not is_null_safe and any(isinstance(operand, exp.Null) for operand in operands):
        raise ConditionError("a comparison with NULL is never true: write IS NULL or IS NOT NULL")


def _describe_reference(column: exp.Column) -> ColumnReference:
    operand: exp.Expr = column
    while isinstance(operand.parent, _TYPE_PRESERVING):
        operand = operand.parent
    operation = operand.parent
    others = []
    if isinstance(operation, _COMPARISONS):
        others = [other.unnest() for other in operation.iter_expressions() if other is not operand]
    cast_type = operation.to.this if isinstance(operation, exp.Cast) else None
    return ColumnReference(
        name=column.parts[0].name,  # The other parts are fields of a struct.
        span=_get_span(column.parts[0]),
        compared_strings={_get_span(other): other.name for other in others if other.is_string},
        is_compared_with_number=any(map(_is_numeric_constant, others)),
        is_ordered=isinstance(operation, _ORDER_COMPARISONS),
        requires_text=(
            isinstance(operation, _TEXT_OPERATIONS) or cast_type in exp.DataType.TEXT_TYPES
        ),
        accepts_times=(
            isinstance(operation, _TIME_OPERATIONS)
            or (isinstance(operation, exp.Anonymous) and operation.name.lower() == "date_part")
            or cast_type in exp.DataType.TEMPORAL_TYPES
        ),
    )


def _is_numeric_constant(expression: exp.Expr) -> bool:
    """Whether `expression` is arithmetic on numbers, as the unquoted date 2024-02-01 is."""
    return all(
        node.is_number or isinstance(node, _CONSTANT_ARITHMETIC) for node in expression.walk()
    )


def _get_span(token: exp.Expr) -> Span:
    if "start" not in token.meta:
        raise ConditionError(f"{token.sql()} is not supported here")
    return token.meta["start"], token.meta["end"] + 1
