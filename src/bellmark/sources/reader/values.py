"""Cells as numbers, flags and times, in the ways that people and spreadsheets write them."""

import numpy as np
import polars as pl

from bellmark._jit import lean_kernel, prefetch, wide
from bellmark.base.arrays import number_keys
from bellmark.base.messages import Remedy, Setting
from bellmark.sources.reader.numerals import is_text, lowered, readings
from bellmark.sources.reader.sheet import NUMBER_ROLES, Sheet

_MANY_ROWS, _MANY_VALUES = 1_000_000, 20
MISSING = ("", "na", "n/a", "nan", "none", "null", "-", "–", "—")
TRUE = ("true", "t", "yes", "y", "1", "1.0", "1,0", "x", "wahr", "vrai", "verdadero")
_FALSE = ("false", "f", "no", "n", "0", "0.0", "0,0", "", "falsch", "faux", "falso")


def numbers(sheet: Sheet, position: int) -> tuple[np.ndarray, np.ndarray]:
    """A column's numbers, NaN where there is none, and which cells were reported as faults."""
    column, header = sheet.column(position), sheet.headers[position]
    if has_numbers(column):
        return column.cast(pl.Float64).to_numpy(), np.zeros(len(column), np.bool_)
    if isinstance(column.dtype, pl.Duration):
        sheet.refuse(f"the column {header!r} has lengths of time. Give numbers of days or hours.")
        return np.zeros(len(column)), np.ones(len(column), np.bool_)
    codes, texts = distinct(column)
    text, point, comma = readings(texts).get_columns()
    unclear, mark = (point != comma).fill_null(False), sheet.reading.decimal
    if mark is None and unclear.any():
        marks = _decimal_marks(sheet, position)
        if not marks and sheet.cells.separator != ";":
            unclear &= text.str.contains(",", literal=True)
        # A workbook's own numbers always have a point, whatever is typed as text beside them.
        if marks == {"."} or (marks == {","} and sheet.cells.separator):
            (mark,) = marks
    values = comma.fill_null(point) if mark == "," else point.fill_null(comma)
    marks_given = (Setting("decimal", each) for each in ".,")
    doubted = spread(unclear.to_numpy() & (mark is None), codes, False)
    sheet.fault(
        doubted,
        lambda row: (
            f"the {header} {column[row]!r} could be {point[int(codes[row])]:g} or "
            f"{comma[int(codes[row])]:g}."
        ),
        Remedy("Say which mark starts the decimals: {} or {}.", *marks_given),
    )
    wrong = spread((values.is_null() & ~text.is_in(MISSING)).to_numpy(), codes, False)
    sheet.fault(wrong, lambda row: f"the {header} is {shown_cell(column[row])}. Give a number.")
    return spread(values.to_numpy(), codes, np.nan), wrong | doubted


def are_numbers(sheet: Sheet, positions: tuple[int, ...], named: bool) -> bool:
    """Whether columns with text in them measure something, though with blanks or a few slips."""
    columns = [sheet.column(at) for at in positions]
    if not all(is_text(each) or has_numbers(each) for each in columns):
        return False
    heads = (each.head(_MANY_ROWS // 50).unique(maintain_order=True)[:1000] for each in columns)
    head = pl.concat(each.cast(pl.String) for each in heads).drop_nulls().unique()
    decimals = head.str.contains(r"[.,．]\d").any()
    # Among numbered states with no name, "NA" is one more state.
    if not (decimals or (named and head.str.contains(r"\d").any())):
        return False
    text, point, comma = readings(head).get_columns()
    coded = text.str.contains(r"^[-+]?0\d|/")  # such as 007 and 1/2
    number = (point.fill_null(comma).is_not_null() & ~coded).filter(~text.is_in(MISSING))
    if len(number) < _MANY_VALUES:
        commas = named or sheet.reading.decimal or sheet.cells.separator == ";"
        paired = not commas and text.str.contains(",").any()  # "1,2" may be a cell of a grid
        if paired or (sheet.cells.typed and all(map(is_text, columns))):
            return False
    elif decimals and sheet.kind.measured and is_text(columns[0]):
        return bool(number.sum() > 0.9 * len(number))  # the rest are refused by row
    return bool(len(number) and number.all() and not text.str.contains(r"^-?\d+$").all())


def are_flags(column: pl.Series) -> bool:
    """Whether a column of text holds only words for true and false."""
    words = [word for word in TRUE + _FALSE if not word[:1].isdigit()]
    return is_text(column) and lowered(column.unique().drop_nulls()).is_in(words).all()


def flags(sheet: Sheet, role: str) -> np.ndarray:
    """A column of true and false. It is false where it is empty or absent."""
    if role not in sheet.roles:
        return np.zeros(len(sheet), np.bool_)
    column = sheet.column(sheet.roles[role][0])
    if column.dtype == pl.Boolean:
        return column.fill_null(False).to_numpy()
    values = column.unique().drop_nulls()
    words = lowered(values)

    def among(chosen: pl.Series) -> np.ndarray:
        if not chosen.any():
            return np.zeros(len(column), np.bool_)
        return column.is_in(values.filter(chosen).implode()).fill_null(False).to_numpy()

    sheet.fault(
        among(~words.is_in(TRUE + _FALSE)),
        lambda row: f"{sheet.header(role)} is {shown_cell(column[row])}. Give true or false.",
    )
    return among(words.is_in(TRUE))


def distinct(column: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Each row's position among the column's distinct values (-1 if null), and those values.

    Whole numbers come in order of size, and anything else in order of appearance.
    """
    if column.has_nulls():
        codes = np.full(len(column), -1, np.int32)
        codes[column.is_not_null().to_numpy()], values = distinct(column.drop_nulls())
        return codes, values
    if column.is_empty():
        return np.zeros(0, np.int32), column
    if column.dtype.is_integer():
        keys = column.to_numpy()
        low = min(int(keys.min()), 0)
        if int(keys.max()) - low < 2**62:
            found, codes = number_keys(keys.astype(np.int64) - low if low else keys)
            return codes, pl.Series(found + low)
    if column.dtype == pl.String:
        if len(column) > _MANY_ROWS and (found_by_hash := _distinct_by_hash(column)):
            return found_by_hash
        column = column.cast(pl.Categorical(pl.Categories.random()))
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        keys = column.to_physical().to_numpy()
    else:
        rows = column.to_frame("value").with_row_index()
        keys = rows.select(pl.col("index").first().over("value")).to_series().to_numpy()
    first = np.full(int(keys.max()) + 1, len(keys), np.int32)
    first[keys[::-1]] = np.arange(len(keys) - 1, -1, -1, dtype=np.int32)  # the last write stays
    rows_seen = np.sort(first[first < len(keys)])
    positions = np.empty(len(first), np.int32)
    positions[keys[rows_seen]] = np.arange(len(rows_seen))
    values = column.gather(rows_seen)
    return positions[keys], values.cast(pl.String) if is_text(column) else values


def _distinct_by_hash(texts: pl.Series) -> tuple[np.ndarray, pl.Series] | None:
    """`distinct`, quicker than Polars' categories on many different texts. None if hashes clash."""
    codes, first_row = np.empty((2, len(texts)), np.int32)
    hashes, row, count = np.zeros(0, np.uint64), 0, 0
    keys = texts.to_frame("text").lazy().select(pl.col("text").hash()).collect(engine="streaming")
    key = keys.to_series().to_numpy()
    while row < len(key):
        hashes = np.resize(hashes, max(4 * count, 2**15))
        slots = np.full(2 * len(hashes), -1, np.int32)
        row, count = _number_hashes(key, row, count, slots, hashes, codes, first_row)
    values = texts.gather(first_row[:count]).rechunk()
    rows = pl.LazyFrame({"text": texts, "code": codes})
    same = (pl.lit(values).gather("code") == pl.col("text")).all()
    return (codes, values) if rows.select(same).collect().item() else None


@lean_kernel
def _number_hashes(
    key: np.ndarray,
    row: int,
    count: int,
    slots: np.ndarray,
    hashes: np.ndarray,
    codes: np.ndarray,
    first_row: np.ndarray,
) -> tuple[int, int]:
    """Number the keys from `row` on, until `hashes` is full. `slots` is an empty hash table."""
    mask = len(slots) - 1
    for code in range(count):
        slot = wide(hashes[code]) & mask
        while slots[slot] >= 0:
            slot = (slot + 1) & mask
        slots[slot] = code
    while row < len(key) and count < len(hashes):
        if row + 32 < len(key):  # the table outgrows the cache
            prefetch(slots, wide(key[row + 32]) & mask)
            prefetch(hashes, wide(slots[wide(key[row + 16]) & mask]))
        slot = wide(key[row]) & mask
        while slots[slot] >= 0 and hashes[slots[slot]] != key[row]:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], hashes[count], first_row[count] = count, key[row], row
            count += 1
        codes[row] = slots[slot]
        row += 1
    return row, count


def spread(values: np.ndarray, codes: np.ndarray, absent: float) -> np.ndarray:
    """`values[codes]`, with `absent` where the code is -1."""
    return np.append(values, np.array(absent, values.dtype))[codes]


def has_numbers(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)


def shown_cell(cell: object) -> str:
    cell = cell.head(9).to_list() if isinstance(cell, pl.Series) else cell
    return "empty" if cell is None else repr(str(cell)[:60])


def _decimal_marks(sheet: Sheet, position: int) -> set[str]:
    """The marks that start the decimals of those numbers that can be read in only one way."""
    marks = set()
    others = (at[0] for role, at in sheet.roles.items() if role.startswith(NUMBER_ROLES))
    for at in {position, *others}:
        _, point, comma = readings(sheet.column(at).unique().drop_nulls()).get_columns()
        marks |= {"."} if (point.is_not_null() & comma.is_null()).any() else set()
        marks |= {","} if (comma.is_not_null() & point.is_null()).any() else set()
    return marks
