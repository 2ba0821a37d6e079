"""Numbers as people write them: 1,200.50, 1.200,50, (3), 2/5, 40% and $5."""

import polars as pl


def is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)


def lowered(texts: pl.Series) -> pl.Series:
    if texts.dtype.is_nested():
        texts = pl.Series(map(str, texts.to_list()))
    plain = texts.cast(pl.String).str.normalize("NFKC").str.to_lowercase()
    return plain.str.strip_chars().str.strip_chars('"')


def loose_numbers(texts: pl.Series) -> pl.Series:
    """Each cell's value with either decimal mark, for telling what a column holds."""
    if texts.dtype == pl.String or texts.dtype.is_numeric():
        plain = texts.cast(pl.Float64, strict=False)
        if plain.null_count() == texts.null_count():
            return plain.fill_nan(None)
    _, point, comma = readings(texts).get_columns()
    return point.fill_null(comma)


def readings(texts: pl.Series) -> pl.DataFrame:
    """Each cell's value if decimals follow a point, and if they follow a comma."""
    cells = lowered(texts).to_frame("text")
    tidy = (
        pl.col("text")
        .str.replace_all("[−–]", "-")
        .str.replace("∞", "inf")
        .str.replace("⁄", "/")
        .str.replace_all(r"\s*\p{Sc}\s*", "")
        .str.replace(r"^\((.+)\)$", "-${1}")
        .str.replace(r"^([\d.,]+)-$", "-${1}")
    )
    cells = cells.with_columns(
        percent=tidy.str.ends_with("%"), parts=tidy.str.strip_suffix("%").str.splitn("/", 2)
    ).unnest("parts")

    def part(name: str, decimal: str, group: str) -> pl.Expr:
        digits = pl.col(name).str.strip_chars()
        grouped = rf"^[-+]?[1-9]\d{{0,2}}([{group} '’]\d{{3}})+([{decimal}]\d*)?$"
        digits = (
            pl.when(digits.str.contains(grouped))
            .then(digits.str.replace_all(f"[{group} '’]", ""))
            .when(~digits.str.contains(group, literal=True))
            .then(digits)
        )
        return digits.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)

    def value(*marks: str) -> pl.Expr:
        top, bottom = part("field_0", *marks), part("field_1", *marks).replace(0, None)
        whole = pl.when(pl.col("field_1").is_null()).then(top).otherwise(top / bottom)
        return pl.when("percent").then(whole / 100).otherwise(whole).fill_nan(None)

    return cells.select("text", point=value(".", ","), comma=value(",", "."))
