// Renders a chat template as transformers does. Where @huggingface/jinja differs from Python's Jinja, this corrects it.
// The packer's template_constructs.py names what still differs.
import { Environment, Interpreter, Template } from "@huggingface/jinja";
import { strftime } from "./python-dates.ts";
import { STRING_METHODS } from "./python-strings.ts";
import { areEqual, printed, type Value } from "./python-values.ts";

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
  readonly iterable?: Node;
  readonly lhs?: Node;
}

type Fields = Readonly<Record<string, unknown>>;
type RenderBlock = (statements: Node[], scope: Environment) => string;

const EXPRESSION = /(Expression|Literal|Identifier|Ternary)$/;
/** Filters that are a string's method by another name. */
const FILTER_METHODS: Readonly<Record<string, string>> = { trim: "strip", length: "__len__", string: "__str__" };
const REASONING_FIELDS = ["reasoning_content", "thinking", "reasoning"];
const renderUsually = (Interpreter.prototype as unknown as { renderBlock: RenderBlock }).renderBlock;

const wrapped = (plain: unknown): Value => new Environment().set("value", plain);

class PythonInterpreter extends Interpreter {
  /** The library throws at a break or a continue, which loses what that round of the loop had written. */
  private jump: string | undefined;
  private readonly loopBodies = new Set<Node[] | undefined>();
  private readonly loopSources = new Set<Node | undefined>();

  constructor(scope: Environment) {
    super(scope);
    // The library declares this method private, so it cannot be overridden in the usual way.
    Object.assign(this, { renderBlock: this.render });
  }

  override evaluate(node: Node | undefined, scope: Environment): Value {
    const value = this.corrected(node, scope) ?? super.evaluate(node, scope);
    const isText = ["StringValue", "UndefinedValue"].includes(value.type);
    return isText && this.loopSources.has(node) ? wrapped([...printed(value)]) : value;
  }

  /** Nothing where the library's own answer is right. */
  private corrected(node: Node | undefined, scope: Environment): Value | undefined {
    const operator = node?.operator?.value;
    if (operator === "~" || operator === "==" || operator === "!=") {
      const [left, right] = [this.evaluate(node?.left, scope), this.evaluate(node?.right, scope)];
      return wrapped(operator === "~" ? printed(left) + printed(right) : areEqual(left, right) === (operator === "=="));
    }
    if (node?.filter?.callee?.value === "map" && node.filter.args?.[0]?.type === "StringLiteral") {
      return this.mapped(this.evaluate(node.operand, scope), node.filter.args, scope);
    }
    const [subject, name, args] = node?.filter
      ? [node.operand, FILTER_METHODS[`${(node.filter.callee ?? node.filter).value}`], node.filter.args]
      : [node?.callee?.object, node?.callee?.property?.value, node?.args];
    if (subject && typeof name === "string" && Object.hasOwn(STRING_METHODS, name)) {
      const text = this.evaluate(subject, scope);
      // A filter makes a string of whatever it is given, except that a list has its own length.
      const converts = node?.filter && (name !== "__len__" || text.type === "UndefinedValue");
      if (converts || text.type === "StringValue") return wrapped(this.call(name, text, args ?? [], scope));
    }
    return undefined;
  }

  /** `map` with a filter's name and that filter's arguments. */
  private mapped(list: Value, [name, ...args]: Node[], outer: Environment): Value {
    const callee = { type: "Identifier", value: name?.value };
    const filter = args.length ? { type: "CallExpression", callee, args } : callee;
    const filtered = { type: "FilterExpression", operand: { type: "Identifier", value: "item" }, filter };
    const [scope, result] = [new Environment(outer), wrapped([])];
    for (const item of list.value as Value[]) {
      scope.setVariable("item", item);
      (result.value as Value[]).push(this.evaluate(filtered, scope));
    }
    return result;
  }

  private call(name: string, text: Value, args: Node[], scope: Environment): unknown {
    const given = new Map<string, string | null>();
    for (const [position, { key, value }] of args.entries()) {
      const argument = this.evaluate(key ? (value as Node) : args[position], scope);
      given.set(`${key?.value ?? position}`, argument.type === "NullValue" ? null : printed(argument));
    }
    return STRING_METHODS[name]?.(printed(text), given);
  }

  private render(statements: Node[], outer: Environment): string {
    // What one round of a loop sets is gone in the next.
    const scope = this.loopBodies.has(statements) ? new Environment(outer) : outer;
    let text = "";
    for (const statement of statements) {
      if (this.jump) break;
      if (statement.type === "For") {
        this.loopBodies.add(statement.body);
        this.loopSources.add(statement.iterable?.lhs ?? statement.iterable);
      }
      if (statement.type === "Break" || statement.type === "Continue") this.jump = statement.type;
      else if (EXPRESSION.test(statement.type)) text += printed(this.evaluate(statement, scope));
      else text += renderUsually.call(this, [statement], scope);
      if (statement.type === "For") this.jump = undefined;
    }
    if (this.jump === "Continue" && this.loopBodies.has(statements)) this.jump = undefined;
    return text;
  }
}

function scopeWith(variables: Fields): Environment {
  const scope = new Environment();
  const constants = { true: true, True: true, false: false, False: false, none: null, None: null };
  const raise_exception = (message: string) => {
    throw new Error(message);
  };
  // The library keeps this to itself, and only a template can call it.
  const range = (...bounds: number[]) => JSON.parse(new Template(`{{ range(${bounds}) | tojson }}`).render());
  const strftime_now = (format: string) => strftime(new Date(), format);
  for (const [name, value] of Object.entries({ ...constants, raise_exception, range, strftime_now, ...variables })) {
    scope.set(name, value);
  }
  return scope;
}

/** Datasets and templates have several names for a message's reasoning, and transformers makes them meet. */
function withReasoning(message: Fields): Fields {
  const reasoning = REASONING_FIELDS.map((name) => message[name] ?? null).find((given) => given !== null);
  return reasoning === undefined ? message : { thinking: reasoning, ...message, reasoning_content: reasoning };
}

export function renderTemplate(source: string, variables: Fields & { readonly messages: readonly object[] }): string {
  const messages = (variables.messages as readonly Fields[]).map(withReasoning);
  // Python's Jinja reads every kind of line ending as a line feed.
  const { parsed } = new Template(source.replace(/\r\n?/g, "\n"));
  return new PythonInterpreter(scopeWith({ ...variables, messages })).run(parsed).toString();
}
