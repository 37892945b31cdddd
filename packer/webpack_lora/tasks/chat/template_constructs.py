"""Finds what the browser's Jinja would render otherwise than transformers' does. A test holds each list to both."""

import re
from collections.abc import Iterator, Mapping, Sequence

import jinja2
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

FILTERS = (
    "default dictsort first int items join last length list lower map rejectattr replace selectattr sort string "
    "tojson trim upper"
)
TESTS = "boolean defined even false integer iterable mapping none number odd sequence string true undefined"
METHODS = (
    "capitalize endswith format get items keys lower lstrip replace rstrip split startswith strip title upper values"
)
FUNCTIONS = "namespace raise_exception range strftime_now"
GREETING = ({"role": "user", "content": "Hello"},)
_SELECTING_TESTS = (*TESTS.split(), "equalto", "eq")
# These leave no trace in the syntax tree.
_UNKNOWN_SYNTAX = {r"{%-?\s*raw\b": "the tag {% raw %}", r"{%\+|\+%}": "a + in a tag"}
# A page gives a template none of these, so what depends on them is no reason to warn.
_ABSENT_INPUTS = re.compile(r"(custom_|builtin_)?tools|tool_calls|documents")
_GENERATION_TAG = re.compile(r"{%-?\s*(end)?generation\s*-?%}")
_PLAIN_DATE = re.compile(r"([^%]|%-?[YymBbdAaHMS%])*")
_PLAIN_FIELDS = re.compile(r"([^{}]|{{|}}|{\w*})*")


def unsupported_constructs(template: str) -> list[str]:
    """Raises jinja2.TemplateSyntaxError for one that transformers could not render either."""
    tree = _parsed(template)
    functions = {*FUNCTIONS.split(), "caller", *(macro.name for macro in tree.find_all(nodes.Macro))}
    in_tree = filter(None, (_unsupported(node, functions) for node in _reachable(tree)))
    return [*dict.fromkeys(in_tree), *(name for form, name in _UNKNOWN_SYNTAX.items() if re.search(form, template))]


def tokens_named(template: str) -> set[str]:
    """The variables such as `eot_token` that it uses without asking whether they are defined."""
    tree = _parsed(template)
    names = [node for node in _reachable(tree) if isinstance(node, nodes.Name) and node.name.endswith("_token")]
    tested = {each.node.name for each in tree.find_all(nodes.Test) if isinstance(each.node, nodes.Name)}
    return {node.name for node in names} - {node.name for node in names if node.ctx != "load"} - tested


def thinks_by_default(template: str) -> bool | None:
    """None for a template that has no switch for it."""
    if "enable_thinking" not in template:
        return None
    usual, thinking = trial_render(template, GREETING), trial_render(template, GREETING, enable_thinking=True)
    # Where it fails, the page leaves the choice to it.
    return None if None in (usual, thinking) else usual == thinking


def trial_render(template: str, messages: Sequence[Mapping[str, str]], **variables: object) -> str | None:
    """None if it fails, as it does where it calls `raise_exception`."""
    environment = ImmutableSandboxedEnvironment(extensions=["jinja2.ext.loopcontrols"])
    given = {"messages": list(messages), "add_generation_prompt": True, "strftime_now": str, "tools": None}
    try:
        return environment.from_string(_GENERATION_TAG.sub("", template)).render(given | variables)
    except Exception:
        # A template is a program, and can raise anything.
        return None


def _parsed(template: str) -> nodes.Template:
    return jinja2.Environment(extensions=["jinja2.ext.loopcontrols"]).parse(_GENERATION_TAG.sub("", template))


def _reachable(node: nodes.Node) -> Iterator[nodes.Node]:
    yield node
    unreached = ("body",) if isinstance(node, nodes.If) and _needs_absent_input(node.test) else ()
    for child in node.iter_child_nodes(exclude=unreached):
        yield from _reachable(child)


def _needs_absent_input(test: nodes.Node) -> bool:
    match test:
        case nodes.Name(name=name) | nodes.Getattr(attr=name) | nodes.Getitem(arg=nodes.Const(value=str(name))):
            return _ABSENT_INPUTS.fullmatch(name) is not None
        case nodes.And(left=left, right=right):
            return _needs_absent_input(left) or _needs_absent_input(right)
        case nodes.Test(name="defined", node=subject) | nodes.Not(node=nodes.Test(name="none", node=subject)):
            return _needs_absent_input(subject)
        case nodes.Compare(expr=nodes.Const(value="tool_calls"), ops=[nodes.Operand(op="in")]):
            return True
    return False


def _unsupported(node: nodes.Node, functions: set[str]) -> str | None:
    match node:
        case nodes.Filter(name=name) if name not in FILTERS.split():
            return f"the filter |{name}"
        case nodes.Filter(name="selectattr" | "rejectattr" as name, args=[_, nodes.Const(value=test), *_]):
            return None if test in _SELECTING_TESTS else f"|{name} with the test {test!r}"
        case nodes.Compare(ops=[_, _, *_]):
            return "a chain of comparisons"
        case nodes.Test(name=name) if name not in TESTS.split():
            return f"the test `is {name}`"
        case nodes.Call(node=nodes.Getattr(attr=name)) if name not in METHODS.split():
            return f"the method .{name}()"
        case nodes.Getattr(attr="format", node=nodes.Const(value=str(text))) if not _PLAIN_FIELDS.fullmatch(text):
            return ".format() with a conversion or a width"
        case nodes.Call(node=nodes.Name(name="strftime_now"), args=[nodes.Const(value=str(text))]):
            return None if _PLAIN_DATE.fullmatch(text) else f"the date format {text!r}"
        case nodes.Call(node=nodes.Name(name=name)) if name not in functions:
            return f"the function {name}()"
        case nodes.Mod(left=nodes.Const(value=str())):
            return "formatting with %"
        case nodes.Compare(ops=[nodes.Operand(op="eq" | "ne", expr=nodes.List() | nodes.Dict() | nodes.Tuple())]):
            return "== between lists or dictionaries"
        case nodes.With() | nodes.Include() | nodes.Import() | nodes.FromImport() | nodes.Extends() | nodes.Block():
            return f"the tag {{% {type(node).__name__.lower()} %}}"
    return None
