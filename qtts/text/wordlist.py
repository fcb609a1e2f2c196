"""Lists of words, written as plain text."""


def words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())
