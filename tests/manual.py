"""Run the Python blocks of a page of the manual, in order, and check what the page claims about them.

- A comment that ends a line and is a Python literal shows the value of that line's expression, assignment or
  `print`. Words may follow it after a colon. A float must match to the digits shown, and an array is a list.
- A `text` block right after a Python block shows all that the block prints.
- A block after the line `<!-- not run -->` is skipped.
"""

import ast
import io
import re
import tokenize
from contextlib import redirect_stdout, suppress
from decimal import Decimal

import pytest

FENCED = r"```{}\n((?:(?!```).*\n)*)```"
BLOCK = re.compile(
    rf"(?<!<!-- not run -->\n)^{FENCED.format('python')}(?:\n+{FENCED.format('text')})?", re.MULTILINE
)


def blocks(text):
    return list(BLOCK.finditer(text))


def check_page(text, name):
    namespace = {"__name__": "manual"}
    for block in blocks(text):
        # The blank lines give each line of code its number in the page.
        code, shown = "\n" * text.count("\n", 0, block.start(1)) + block[1], block[2]
        with redirect_stdout(io.StringIO()) as output:
            run(code, name, namespace)
        printed = output.getvalue()
        assert shown in (None, printed), f"{name} shows\n{shown}but its block prints\n{printed}"


def run(code, name, namespace):
    tree, claims, compared = ast.parse(code, name), claims_in(code, name), set()

    def compare(value, line):
        compared.add(line)
        shown = ast.parse(claims[line], mode="eval").body
        assert plain(value) == expected(shown, claims[line]), (
            f"{name}, line {line}, shows {claims[line]} but gives {value!r}"
        )
        return value

    def wrapped(node, line):
        call = ast.Call(ast.Name("__compare__", ast.Load()), [node, ast.Constant(line)], [])
        return ast.copy_location(call, node)

    for node in ast.walk(tree):
        if isinstance(node, ast.Expr | ast.Assign) and node.end_lineno in claims:
            match node.value:
                case ast.Call(func=ast.Name("print"), args=[printed]):
                    node.value.args = [wrapped(printed, node.end_lineno)]
                case value:
                    node.value = wrapped(value, node.end_lineno)
    namespace["__compare__"] = compare
    exec(compile(ast.fix_missing_locations(tree), name, "exec"), namespace)
    missed = sorted(claims.keys() - compared)
    assert not missed, f"{name}: the values on the lines {missed} were never compared"


def claims_in(code, name):
    """By line, the text of the value that its closing comment shows."""
    claims = {}
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        if token.type == tokenize.COMMENT and token.line[: token.start[1]].strip():
            comment, line = token.string[1:].strip(), token.start[0]
            if literal := literal_in(comment):
                claims[line] = literal
            else:
                # A typing error must not turn a value into prose, which nothing checks.
                is_prose = re.search("[a-zA-Z]", comment) and not comment.startswith(("[", "{"))
                assert is_prose, f"{name}, line {line}, shows {comment}, which is no Python literal"
    return claims


def literal_in(comment):
    for end in re.finditer(":|$", comment):
        with suppress(SyntaxError, ValueError):
            ast.literal_eval(comment[: end.start()])
            return comment[: end.start()]
    return None


def expected(node, text):
    match node:
        case ast.List(parts) | ast.Tuple(parts):
            return [expected(part, text) for part in parts]
        case ast.Dict(keys, values):
            return {ast.literal_eval(k): expected(v, text) for k, v in zip(keys, values, strict=True)}
    value = ast.literal_eval(node)
    if not isinstance(value, float):
        return value
    last_digit = Decimal(ast.get_source_segment(text, node)).as_tuple().exponent
    return pytest.approx(value, rel=0, abs=10.0**last_digit / 2)


def plain(value):
    """Arrays, tensors and tuples as lists."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    return [plain(part) for part in value] if isinstance(value, list | tuple) else value
