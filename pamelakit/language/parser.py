"""Reads a model's text, and explains what is wrong with text that is not PAMELA."""

import re
from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from pamelakit.errors import PamelaError, Span, did_you_mean
from pamelakit.language import checks, limits, percent
from pamelakit.language import syntax as ast
from pamelakit.language.imports import Importer, Unit, declarations
from pamelakit.language.literals import UNITS
from pamelakit.language.resolve import FUNCTIONS, Resolver, too_deep

VERSION = 3  # Each version only adds to the one before.

_TEXTS_REMEMBERED = 4
_VERSION_MARK = re.compile(r"\s*[%#] *pamela-version: *(\S+)")
_DECLARATIONS = ("numeric", "resource", "condition", "channel", "process")
KEYWORDS = (*_DECLARATIONS, "parameter", "seq", "par", "if", "else", "using", "div", "mod", "and", "or", "not", "in")
_CLOSERS = {"(": ")", "{": "}"}
_USE_MOD = "'%' starts a comment. For a remainder write 'mod'; if a comment was meant, start it with '#'."
# What to write in place of the signs of other languages
_HABITS = {
    "**": "Write a power with '^'.",
    "//": "Write 'div' for integer division, and start a comment with '%' or '#'.",
    "/*": "Start a comment with '%' or '#'.",
    "&": "Write 'and'.",
    "|": "Write '||' between parallel processes, and 'or' between conditions.",
    "!": "Write 'not', or '!=' for 'is not equal to'.",
    "[": "Write arguments and indices in parentheses.",
    '"': 'Quotation marks belong only in an import, such as import "grid.pam".',
    "..": "A loop's range reads (i = first, last).",
}
_PUNCTUATION = {"EQUAL": "'='", "COMMA": "','", "RPAR": "')'", "SEMICOLON": "';'", "BARS": "'||'", "RBRACE": "'}'"}


@cache
def _grammar() -> Lark:
    return Lark.open_from_package(
        __package__, "grammar.lark", parser="lalr", lexer="basic", start=["model", "group"], propagate_positions=True
    )


def require_size(source: str, origin: str | None) -> None:
    """Refuse a text that is past the limit."""
    if len(source) > limits.SOURCE_CHARACTERS:
        message = f"The model is longer than the limit of {limits.SOURCE_CHARACTERS:,} characters."
        raise PamelaError(message, "Write repeated parts as loops or processes.", Span(source, 0, 1, origin))


class Parsed(NamedTuple):
    """A model's declarations, the imported ones included, and the text of each file that it imports."""

    program: ast.Program
    files: dict[str, str]


def parse(source: str, origin: str | None = None) -> ast.Program:
    """Return the checked declarations of a model. `origin` is the file or cell that messages name."""
    return parse_with_files(source, origin, Path(), {}).program


def parse_with_files(source: str, origin: str | None, folder: Path, bundled: Mapping[str, str]) -> Parsed:
    """Parse a model whose imports are among the `bundled` texts, in the library, or in files beneath `folder`."""
    importer = Importer(folder, bundled, _unit)
    with limits.deep_stack():
        top = importer.load(source, origin)
        resolver = Resolver(declarations(top))
        for unit in top.everything():
            _refuse_percent_as_remainder(unit, resolver)
        checks.check(resolver.program)
    return Parsed(resolver.program, importer.files)


def _unit(source: str, origin: str | None) -> Unit:
    return Unit(source, origin, *_syntax(source, origin))


@lru_cache(maxsize=_TEXTS_REMEMBERED)
def _syntax(source: str, origin: str | None) -> tuple[Any, list[tuple[Any, Any]]]:
    """Return Lark's tree, and the '%' comments. Every named machine imports the same long text, so it is remembered."""
    require_size(source, origin)
    mark = _VERSION_MARK.match(source)
    if mark and mark[1] not in map(str, range(1, VERSION + 1)):
        message = f"The model is in PAMELA version {mark[1]}, and this pamelakit reads up to version {VERSION}."
        raise PamelaError(message, "Upgrade pamelakit.", Span(source, *mark.span(1), origin))
    text = _Text(source, origin)
    return text.parse(), text.percent_comments


class _Text:
    """Feeds a text to the parser token by token, and keeps what it needs to explain a mistake."""

    def __init__(self, source: str, origin: str | None) -> None:
        self._source = source
        self._origin = origin
        self._tokens: list[Any] = []
        self._open_brackets: list[Token] = []
        self.percent_comments: list[tuple[Any, Any]] = []  # each with the token that it follows

    def _span(self, token: Any) -> Span:
        return Span(self._source, token.start_pos, token.end_pos, self._origin)

    def parse(self) -> Any:
        """Return Lark's tree."""
        parser: Any = _grammar().parse_interactive(start="model")
        try:
            for token in _grammar().lex(self._source, dont_ignore=True):
                if token.type == "COMMENT":
                    if token.startswith("%") and self._tokens:
                        self._follow_percent(token, self._tokens[-1])
                elif not token.isspace():
                    parser.feed_token(token)
                    self._follow(token)
            return parser.feed_eof()
        except UnexpectedCharacters as error:
            span = Span(self._source, error.pos_in_stream or 0, (error.pos_in_stream or 0) + 1, self._origin)
            remedy = _HABITS.get(error.char, "Remove it, or retype it if it was pasted from a document.")
            raise PamelaError(f"The character {error.char!r} has no meaning here.", remedy, span) from None
        except UnexpectedToken as error:
            raise self._swallowed_by_comment() or self._explain(error.token, error.expected) from None

    def _follow_percent(self, comment: Token, previous: Token) -> None:
        if previous.type == "NUMBER":
            percent.refuse_percentage(self._span(previous), self._span(comment))
        self.percent_comments.append((comment, previous))

    def _follow(self, token: Token) -> None:
        self._tokens.append(token)
        if token in _CLOSERS:
            self._open_brackets.append(token)
            if len(self._open_brackets) > limits.NESTING:
                raise too_deep(self._span(token))
        elif token in _CLOSERS.values():
            self._open_brackets.pop()

    def _explain(self, token: Any, expected: Collection[str]) -> PamelaError:
        """Return the error for a token that the grammar does not allow here."""
        previous = self._tokens[-1] if self._tokens else ""
        at_end = token.type == "$END"
        if (at_end or token.split()[0] in _DECLARATIONS) and self._open_brackets and {"RPAR", "RBRACE"} & set(expected):
            bracket = self._open_brackets[-1]
            return PamelaError(
                f"This '{bracket}' is never closed.", f"Add its '{_CLOSERS[bracket]}'.", self._span(bracket)
            )
        if at_end:
            return PamelaError("The model ends too early.", self._expectation(expected), self._span(previous))
        remedy = self._hint(previous, token, expected) or self._expectation(expected)
        return PamelaError(f"'{token[:40]}' is not expected here.", remedy, self._span(token))

    def _hint(self, previous: str, token: Token, expected: Collection[str]) -> str:
        """Return advice for a common slip, or "" if this is none of them."""
        first_words = (earlier.split()[0] for earlier in reversed(self._tokens))
        declaration = next((word for word in first_words if word in _DECLARATIONS), "")
        between_declarations = not self._open_brackets and ("PROCESS" in expected or not self._tokens)
        after_number = "STAR" in expected and (declaration != "process" or self._open_brackets[-1:] == ["("])
        if habit := _HABITS.get(previous + token) or _HABITS.get(token):
            return habit
        if "import" in (token, previous) and not self._open_brackets:
            return 'Write an import with double quotation marks, as in import "cluster".'
        if token == "parameter" and between_declarations:
            return "Write 'numeric parameter'."
        after_shared = self._tokens[-2:] in (["parameter", "shared"], ["numeric", "shared"])
        if (token == "shared" and between_declarations) or (token.type == "NAME" and after_shared):
            return "Write 'numeric shared parameter'."
        if token == "else" and previous == ";":
            return "Remove the ';' before 'else', or put braces round the steps of the 'if'."
        if token in KEYWORDS and previous in (*_DECLARATIONS, "parameter"):
            return f"'{token}' is a reserved word. Choose another name."
        if token in UNITS and getattr(previous, "type", "") == "NUMBER":
            return f"Write the unit with no space: {previous}{token}."
        if token == "=" and after_number and self._open_brackets:
            return "Write '==' to compare."
        if token == "||" and after_number:
            return "Write 'or' between conditions, or close the '(' before '||'."
        if token in (";", ",") and between_declarations and declaration != "process":
            return f"Remove the '{token}': declarations need nothing between them, and each declares one name."
        if token.type == "NAME" and between_declarations and (keyword := did_you_mean(token, _DECLARATIONS)):
            return keyword
        if token.type == "NAME" and self._tokens[-2:-1] == ["numeric"] and did_you_mean(previous, ["parameter"]):
            return "Did you mean 'numeric parameter'?"
        return ""

    def _expectation(self, expected: Collection[str]) -> str:
        """Return a sentence that says what could have come here."""
        if "NUMBER" in expected:
            return "A number, a name or '(' belongs here."
        if "SEQ" in expected:
            return "A process belongs here, such as delay(1)."
        if "NAME" in expected:
            return "A name belongs here."
        possible: Any = _grammar().parse_interactive(start="model")
        for token in self._tokens:
            possible.feed_token(token)
        # LALR's own list is merged over contexts, so ask which tokens would really be taken.
        accepted = possible.accepts()
        options = [words for name, words in _PUNCTUATION.items() if name in accepted]
        if "STAR" in accepted:
            options.append("an operator")
        if "ELSE" in accepted and "BARS" not in accepted:
            options.append("'else'")
        if "PROCESS" in accepted:
            options.append(f"a declaration ({', '.join(_DECLARATIONS)})")
        if not options:
            options = [f"'{_grammar().get_terminal(name).pattern.value}'" for name in sorted(accepted)]
        return f"Expected {' or '.join(options)}."

    def _swallowed_by_comment(self) -> PamelaError | None:
        """In 'delay(p % 2)' the syntax error lies further on, but the comment is its cause."""
        for comment, previous in self.percent_comments:
            inside = self._open_brackets and self._open_brackets[-1].start_pos <= previous.start_pos
            closes = comment.count(")") + comment.count("}") > comment.count("(") + comment.count("{")
            if (inside and closes) or (previous is self._tokens[-1] and "else" in comment.split()):
                return PamelaError("This comment hides the rest of its line.", _USE_MOD, self._span(comment))
        return None


def _refuse_percent_as_remainder(unit: Unit, resolver: Resolver) -> None:
    """Refuse a '%' comment that follows a number and reads as arithmetic on known names, as in "p % 2"."""
    numbers = {name for name, part in resolver.program.items() if isinstance(part, ast.Parameter | ast.Numeric)}
    for comment, previous in unit.percent_comments:
        if (unit, previous.end_pos) not in resolver.expression_ends or comment.column == 1:
            continue
        operand = re.split(rf"[%#;]|\b(?:{'|'.join(_DECLARATIONS)}) .*=", comment)[1]
        if operand[-1:].isdigit() and comment.startswith(f"%{operand}%"):  # as in "% 50% of the time"
            continue
        # In "5 % * work" the arithmetic goes on after a percent sign.
        is_percentage = percent.is_plain(previous) and operand.lstrip().startswith(("*", "/"))
        if is_percentage:
            operand = operand.lstrip()[1:]
        try:
            tree = _grammar().parse(f"({operand})", start="group")
        except UnexpectedInput:
            continue
        names = {call.children[0] for call in tree.find_data("call") if len(call.children) == 1}
        functions = {call.children[0] for call in tree.find_data("call")} - names
        in_scope = resolver.expression_ends[unit, previous.end_pos]
        if names <= numbers.union(in_scope) and functions <= numbers.union(FUNCTIONS):
            if is_percentage:
                raise percent.percentage_error(unit.span(previous), unit.span(comment))
            raise PamelaError(f"'% {operand.strip()}' is a comment here.", _USE_MOD, unit.span(comment))
