// A JSON schema as a grammar, each of whose texts is valid against it. XGrammar's own conversion is not used, since it
// drops keywords in silence and lets through numbers out of range and strings that are not JSON.
import { type Grammar, literal, oneOf, repeated } from "./ebnf.ts";
import { numbersWithin } from "./numbers.ts";
import { expressionOf, FORMATS, patternRule, runOf } from "./patterns.ts";
import { Rules } from "./rules.ts";
import {
  allowsNothing,
  areDisjoint,
  BOUNDS,
  BY_TYPE,
  hasType,
  type Keywords,
  mayShareString,
  TAG,
  typeOf,
  typesOf,
  valuesOf,
  withTag,
} from "./shapes.ts";
import { ESCAPED_RULE, INSIDE_STRINGS, QUOTE } from "./strings.ts";

const ALONE = ["$ref", "allOf", "anyOf", "oneOf", "const", "enum"];
/** All others that JSON Schema has a rule for. Any keyword that is in none of these lists is an annotation. */
const UNENFORCED =
  /^(not|if|multipleOf|uniqueItems|(min|max)?[cC]ontains|(min|max|pattern|unevaluated)Properties|unevaluatedItems|dependen(cies|tRequired|tSchemas)|\$(dynamic|recursive)Ref)$/;
const ASSERTIONS = [...ALONE, ...Object.values(BY_TYPE).flat()];

// Space is bounded, or a model could write it for ever.
const SHARED = String.raw`space ::= "" | " " | "\n" [ \t]{0,24}
${ESCAPED_RULE}
string ::= "\"" rest
integer ::= "0" | "-"? [1-9] [0-9]{0,19}
number ::= "-"? ("0" | [1-9] [0-9]{0,19}) ("." [0-9]{1,17})? ([eE] [+-]? [0-9] [0-9]?)?
boolean ::= "true" | "false"
null ::= "null"
member ::= string ":" " "? any
any ::= string | number | boolean | null | "[" space (any ("," space any)* space)? "]" | "{" space (member ("," space member)* space)? "}"`;
const COMMA = '"," space';

const somePair = (shapes: readonly Keywords[], holds: (a: Keywords, b: Keywords) => boolean): boolean =>
  shapes.some((a, i) => shapes.slice(i + 1).some((b) => holds(a, b)));

const isRedundant = (schema: Keywords, key: string): boolean =>
  key === "uniqueItems" ? !schema[key] : key === "enum" && "const" in schema && schema.enum?.includes?.(schema.const);

class Conversion {
  readonly rules = new Rules();
  private readonly referred = new Map<string, string>();
  /** Whether the text at hand may belong to several branches of a choice. Their patterns then keep their limits. */
  private isAmbiguous = false;
  /** Which kinds of rule have been met on the strings of such a text. */
  readonly ambiguous = { length: false, pattern: false };

  constructor(
    private readonly root: unknown,
    private readonly label: string,
    private readonly withLengths: boolean,
  ) {}

  ruleFor(given: unknown, path: string): string {
    if (given === true) return "any";
    if (typeOf(given) !== "object") throw this.refusal(path, given === false ? "allows nothing" : "is not a schema");
    const schema = given as Keywords;
    const keys = Object.keys(schema).filter((key) => !isRedundant(schema, key));
    const [alone, asserted] = [ALONE.find((key) => key in schema), keys.filter((key) => ASSERTIONS.includes(key))];
    const unenforced = keys.find((key) => UNENFORCED.test(key)) ?? (alone && asserted.find((key) => key !== alone));
    if (unenforced)
      throw this.refusal(path, `has ${unenforced}, which cannot be enforced${alone ? ` beside ${alone}` : ""}`);
    if (alone) return this.alone(alone, schema, path);
    // With no type, it takes those that its keywords speak of.
    const meant = typesOf(schema).filter((type) => schema.type || BY_TYPE[type]?.some((key) => key in schema));
    return meant.length ? this.rules.named(oneOf(meant.map((type) => this.ofType(type, schema, path)))) : "any";
  }

  private refusal(path: string, fault: string): RangeError {
    return new RangeError(`In ${this.label}, ${path} ${fault}.`);
  }

  private decoded(reference: string, path: string): string {
    try {
      return decodeURIComponent(reference);
    } catch {
      throw this.refusal(path, `refers to ${reference}, in which a % must be written as %25`);
    }
  }

  private resolved(schema: Keywords, path: string): Keywords {
    if (typeof schema?.$ref !== "string") return schema;
    const [start, ...steps] = this.decoded(schema.$ref, path).split("/");
    const keys = steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    const found = keys.reduce((node, key) => node?.[key], this.root as Keywords | undefined);
    if (start !== "#" || found === undefined) throw this.refusal(path, `refers to ${schema.$ref}, which is not in it`);
    return withTag(found, schema[TAG]);
  }

  private alone(key: string, schema: Keywords, path: string): string {
    if (key === "enum" || key === "const") {
      const values = (valuesOf(schema) ?? []).filter((value) => hasType(schema, typeOf(value)));
      if (!values.length) throw this.refusal(path, "allows nothing");
      return oneOf(values.map((value) => literal(JSON.stringify(value))));
    }
    const listed: Keywords[] = key === "$ref" ? [{ $ref: schema.$ref }] : [schema[key]].flat();
    const branches = listed.map((branch) => withTag(branch, schema.discriminator?.propertyName));
    // What is no schema is refused later, by its own path.
    const shapeOf = (branch: unknown): Keywords => Object(this.resolved(branch as Keywords, path));
    const shapes = branches.filter((branch) => !allowsNothing(branch)).map(shapeOf);
    if (branches.length && !shapes.length) throw this.refusal(path, "allows nothing");
    const overlaps = key === "oneOf" && somePair(shapes, (a, b) => !areDisjoint(a, b, shapeOf));
    if (!branches.length || (key === "allOf" && branches.length > 1) || overlaps) {
      throw this.refusal(path, `has ${key}, whose branches cannot be enforced together`);
    }
    if (schema.type && !shapes.every((shape) => typesOf(shape).every((type) => hasType(schema, type)))) {
      throw this.refusal(path, `has a type beside ${key}, which belongs in each branch`);
    }
    if (key === "$ref") return this.reference(schema, this.resolved(schema, path));
    return this.choice(
      branches,
      somePair(shapes, (a, b) => mayShareString(a, b, shapeOf)),
      `${path}/${key}`,
    );
  }

  private choice(branches: readonly Keywords[], sharesStrings: boolean, path: string): string {
    const { isAmbiguous } = this;
    this.isAmbiguous ||= sharesStrings;
    const body = oneOf(branches.flatMap((each, i) => (allowsNothing(each) ? [] : this.ruleFor(each, `${path}/${i}`))));
    this.isAmbiguous = isAmbiguous;
    return this.rules.named(body);
  }

  private reference({ $ref: path, [TAG]: tag }: Keywords, target: unknown): string {
    const key = `${this.isAmbiguous} ${tag} ${path}`;
    if (!this.referred.has(key)) {
      const name = `referred${this.referred.size}`;
      this.referred.set(key, name);
      this.rules.define(name, this.ruleFor(target, path));
    }
    return this.referred.get(key) as string;
  }

  private ofType(type: string, schema: Keywords, path: string): string {
    if (!Object.hasOwn(BY_TYPE, type)) throw this.refusal(path, `has the unknown type ${JSON.stringify(type)}`);
    for (const key of BY_TYPE[type]?.filter((key) => /^(min|max|exclusive)/.test(key) && key in schema) ?? []) {
      const isRight = BOUNDS.includes(key)
        ? Number.isFinite(schema[key])
        : Number.isInteger(schema[key]) && schema[key] >= 0;
      if (!isRight) throw this.refusal(path, `has a ${key} that is not a fitting number`);
    }
    if (type === "object") return this.object(schema, path);
    if (type === "array") return this.array(schema, path);
    if (type === "string") return this.string(schema, path);
    if (!BY_TYPE[type]?.some((key) => key in schema)) return type;
    const {
      minimum = -Infinity,
      maximum = Infinity,
      exclusiveMinimum: above = -Infinity,
      exclusiveMaximum: below = Infinity,
    } = schema;
    const isWithin = (value: number) => value >= minimum && value <= maximum && value > above && value < below;
    const numbers = numbersWithin(Math.max(minimum, above), Math.min(maximum, below), isWithin, type === "integer");
    if (!numbers) throw this.refusal(path, "allows no number of at most 15 digits and 6 decimals");
    return numbers;
  }

  private string(schema: Keywords, path: string): string {
    const { minLength: least = 0, maxLength: most = Infinity, format } = schema;
    const hasLength = least > 0 || most < Infinity;
    if (least > most) throw this.refusal(path, "allows nothing");
    // A format gives way to a length, since it is only an annotation. Pydantic's URLs of every scheme have both.
    const pattern =
      schema.pattern ?? (Object.hasOwn(FORMATS, format) && !hasLength ? `^(${FORMATS[format]})$` : undefined);
    this.ambiguous.length ||= this.isAmbiguous && hasLength && pattern === undefined;
    this.ambiguous.pattern ||= this.isAmbiguous && pattern !== undefined;
    if (pattern === undefined)
      return hasLength && this.withLengths
        ? `${QUOTE} ${this.rules.counted("character", least, most, QUOTE)}`
        : "string";
    const expression = expressionOf(pattern);
    if (!expression) throw this.refusal(path, "has a pattern that is not a regular expression");
    if (most < Infinity || least > (expression.test("") ? 0 : 1))
      throw this.refusal(path, "has a length beside a pattern, which cannot be enforced");
    const run = this.isAmbiguous ? undefined : runOf(expression.source);
    if (run && this.withLengths) {
      const opening = patternRule(`^${run.opening}$`, this.rules);
      if (opening) return `${QUOTE} ${opening} ${this.rules.counted(run.item, run.least, run.most, QUOTE)}`;
    }
    const inside = patternRule(run?.unlimited ?? expression.source, this.rules);
    if (!inside) throw this.refusal(path, "has a pattern that looks around or refers back, which cannot be enforced");
    return `${QUOTE} ${inside} ${QUOTE}`;
  }

  private array(schema: Keywords, path: string): string {
    // Up to draft 2019-09, a tuple's items are a list.
    const [first, rest] = Array.isArray(schema.items) ? ["items", "additionalItems"] : ["prefixItems", "items"];
    const { [first]: prefixItems = [], [rest]: items = true, minItems: least = 0 } = schema;
    if (first === "items" && schema.prefixItems) throw this.refusal(path, "has prefixItems beside a list of items");
    if (!Array.isArray(prefixItems)) throw this.refusal(path, "has prefixItems that are not a list");
    const most = Math.min(schema.maxItems ?? Infinity, items === false ? prefixItems.length : Infinity);
    if (least > most) throw this.refusal(path, "allows nothing");
    const opening: string[] = prefixItems
      .slice(0, most)
      .map((each: unknown, i: number) => this.ruleFor(each, `${path}/${first}/${i}`));
    const item = most > opening.length ? this.ruleFor(items, `${path}/${rest}`) : "";
    if (item && !opening.length) opening.push(item);
    const more = repeated(`${COMMA} ${item}`, Math.max(0, least - opening.length), most - opening.length);
    const inside = opening.length
      ? `(${opening.join(` ${COMMA} `)} ${more} space)${least || prefixItems.length ? "" : "?"}`
      : "";
    return `"[" space ${inside} "]"`;
  }

  /** It writes the properties in their order, and no others unless it names none. */
  private object(schema: Keywords, path: string): string {
    const { properties = {}, required = [], additionalProperties: others = true, propertyNames } = schema;
    if (!Array.isArray(required)) throw this.refusal(path, "has a required that is not a list");
    if (typeOf(properties) !== "object") throw this.refusal(path, "has properties that are not an object");
    const names = [...new Set([...Object.keys(properties).filter((name) => properties[name] !== false), ...required])];
    if (!names.length && others !== false && !Object.keys(properties).length) {
      const key = propertyNames
        ? this.ruleFor({ type: "string", ...propertyNames }, `${path}/propertyNames`)
        : "string";
      const member = this.rules.named(`${key} ":" " "? ${this.ruleFor(others, `${path}/additionalProperties`)}`);
      return `"{" space (${member} (${COMMA} ${member})* space)? "}"`;
    }
    const { type: _, enum: listed = names, ...more } = propertyNames ?? {};
    if (
      names.length &&
      (propertyNames === false || Object.keys(more).length || !names.every((name) => listed.includes(name)))
    )
      throw this.refusal(path, "has propertyNames, which cannot be enforced beside properties");
    // From the last back: all that may follow a member, and all that may come first.
    let [following, first] = ["space", '""'];
    for (const name of names.toReversed()) {
      const value = this.ruleFor(
        Object.hasOwn(properties, name) ? properties[name] : others,
        `${path}/properties/${name}`,
      );
      const fromHere = this.rules.named(`${literal(`${JSON.stringify(name)}:`)} " "? ${value} ${following}`);
      const isRequired = required.includes(name);
      following = this.rules.named(`${COMMA} ${fromHere}${isRequired ? "" : ` | ${following}`}`);
      first = isRequired ? fromHere : `${fromHere} | ${first}`;
    }
    return `"{" space (${first}) "}"`;
  }
}

function converted(schema: unknown, label: string, withLengths: boolean) {
  const conversion = new Conversion(schema, label, withLengths);
  const { rules, ambiguous } = conversion;
  rules.define("root", `space ${conversion.ruleFor(schema, "#")}`);
  return { text: `${rules.toText(SHARED.split("\n"))}\n${INSIDE_STRINGS}`, ambiguous };
}

/** Throws a RangeError that names whatever it cannot enforce. `label` is what that calls the schema. */
export function grammarOf(schema: unknown, label: string): Grammar {
  const [exact, loose] = [converted(schema, label, true), converted(schema, label, false)];
  return {
    exact: exact.text,
    loose: loose.text === exact.text ? undefined : loose.text,
    lengthsChoosePatterns: exact.ambiguous.length && exact.ambiguous.pattern,
  };
}
