"""Users' values as text that is safe to show in a message, on a terminal or in a picture."""

import unicodedata


def excerpt(value: object) -> str:
    """A value, quoted and cut to fit in a message."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def visible(text: str) -> str:
    """The text with its control characters spelled out. A terminal would obey them, and SVG forbids them."""
    hidden = ("Cc", "Cs", "Cn", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in text)


def item_name(item: object) -> str:
    """An item for a list of items, in quotes where it could pass for two of them or for none."""
    text = str(item)
    return text if text.isprintable() and text == text.strip() != "" and "," not in text else repr(text)
