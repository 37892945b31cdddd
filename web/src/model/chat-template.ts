// Renders a chat template as transformers does. Where @huggingface/jinja differs from Python's Jinja, this corrects it.
// The packer's template_constructs.py names what still differs.
import { Environment, Interpreter, Template } from "@huggingface/jinja";
import { STRING_METHODS } from "./python-strings.ts";

/** As much of the library's syntax tree as is looked at here. */
interface Node {
  readonly type: string;
  readonly value?: unknown;
  readonly body?: Node[];
  readonly args?: Node[];
  readonly key?: Node;
  readonly callee?: Node;
  readonly object?: Node;
  readonly property?: Node;
  readonly operand?: Node;
  readonly filter?: Node;
  readonly operator?: Node;
  readonly left?: Node;
  readonly right?: Node;
}

type Value = ReturnType<Interpreter["evaluate"]>;
type RenderBlock = (statements: Node[], scope: Environment) => string;

const EXPRESSION = /(Expression|Literal|Identifier|Ternary)$/;
/** Filters that are a string's method by another name. */
const FILTER_METHODS: Readonly<Record<string, string>> = { trim: "strip", length: "__len__" };
const renderUsually = (Interpreter.prototype as unknown as { renderBlock: RenderBlock }).renderBlock;

/** The library exports none of its classes of values. */
const wrapped = (plain: unknown): Value => new Environment().set("value", plain);

function printed(value: Value): string {
  if (value.type === "BooleanValue") return value.value ? "True" : "False";
  return value.type === "NullValue" ? "None" : value.type === "UndefinedValue" ? "" : value.toString();
}

class PythonInterpreter extends Interpreter {
  /** The library throws at a break or a continue, which loses what that round of the loop had written. */
  private jump: string | undefined;
  private readonly loopBodies = new Set<Node[] | undefined>();

  constructor(scope: Environment) {
    super(scope);
    // The library declares this method private, so it cannot be overridden in the usual way.
    Object.assign(this, { renderBlock: this.render });
  }

  override evaluate(node: Node | undefined, scope: Environment): Value {
    if (node?.operator?.value === "~") {
      return wrapped(printed(this.evaluate(node.left, scope)) + printed(this.evaluate(node.right, scope)));
    }
    const [subject, name, args] = node?.filter
      ? [node.operand, FILTER_METHODS[`${(node.filter.callee ?? node.filter).value}`], node.filter.args]
      : [node?.callee?.object, node?.callee?.property?.value, node?.args];
    if (subject && typeof name === "string" && Object.hasOwn(STRING_METHODS, name)) {
      const text = this.evaluate(subject, scope);
      if (text.type === "StringValue") return wrapped(this.call(name, text, args ?? [], scope));
    }
    return super.evaluate(node, scope);
  }

  private call(name: string, text: Value, args: Node[], scope: Environment): unknown {
    const given = new Map<string, string | null>();
    for (const [position, { key, value }] of args.entries()) {
      const argument = this.evaluate(key ? (value as Node) : args[position], scope);
      given.set(`${key?.value ?? position}`, argument.type === "NullValue" ? null : printed(argument));
    }
    return STRING_METHODS[name]?.(text.toString(), given);
  }

  private render(statements: Node[], scope: Environment): string {
    let text = "";
    for (const statement of statements) {
      if (this.jump) break;
      if (statement.type === "For") this.loopBodies.add(statement.body);
      if (statement.type === "Break" || statement.type === "Continue") this.jump = statement.type;
      else if (EXPRESSION.test(statement.type)) text += printed(this.evaluate(statement, scope));
      else text += renderUsually.call(this, [statement], scope);
      if (statement.type === "For") this.jump = undefined;
    }
    if (this.jump === "Continue" && this.loopBodies.has(statements)) this.jump = undefined;
    return text;
  }
}

function scopeWith(variables: Readonly<Record<string, unknown>>): Environment {
  const scope = new Environment();
  const constants = { true: true, True: true, false: false, False: false, none: null, None: null };
  const raise_exception = (message: string) => {
    throw new Error(message);
  };
  // The library keeps these two to itself, and only a template can call them.
  const range = (...bounds: number[]) => JSON.parse(new Template(`{{ range(${bounds}) | tojson }}`).render());
  const strftime_now = (format: string) => new Template("{{ strftime_now(format) }}").render({ format });
  for (const [name, value] of Object.entries({ ...constants, raise_exception, range, strftime_now, ...variables })) {
    scope.set(name, value);
  }
  return scope;
}

export function renderTemplate(source: string, variables: Readonly<Record<string, unknown>>): string {
  // Python's Jinja reads every kind of line ending as a line feed.
  const { parsed } = new Template(source.replace(/\r\n?/g, "\n"));
  return new PythonInterpreter(scopeWith(variables)).run(parsed).toString();
}
