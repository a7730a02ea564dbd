"""How much one row may hold. Readers check as they go, so a runaway row never fills the memory."""

from loaders.errors import InputError

BLOCK_BYTES = 4 << 20
CSV_BLOCK_BYTES = 1 << 20  # smaller, as one odd record sends its whole block to the row parser
MAX_ROW_BYTES = 200_000_000  # room for a book of 50 MB in JSON's escapes
MAX_DEPTH = 100


def too_large(where: str, cure: str) -> InputError:
    return InputError(f"{where}: a row is over the limit of {MAX_ROW_BYTES // 10**6} MB. {cure}")


def too_deep(where: str) -> InputError:
    return InputError(
        f"{where}: nested deeper than the limit of {MAX_DEPTH} levels. Flatten or remove this row."
    )
