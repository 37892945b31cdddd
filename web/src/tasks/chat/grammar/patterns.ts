// The insides of the JSON strings that match a regular expression, as a grammar.
import { anySpelling, characterClass, literal, oneOf, type Spelling } from "./ebnf.ts";
import type { Rules } from "./rules.ts";
import { ANY_CHARACTER } from "./strings.ts";

const DAY = String.raw`[12]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)`;
const LEAP_DAY = String.raw`[12]\d(0[48]|[2468][048]|[13579][26])-02-29|2000-02-29`;
const TIME = String.raw`([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)`;
const HOST = String.raw`([a-z0-9]+(-[a-z0-9]+)*\.)+[a-z]{2,}`;
const BYTE = String.raw`(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`;
const IPV4 = String.raw`${BYTE}(\.${BYTE}){3}`;
const PORT = String.raw`([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])`;
const PATH = String.raw`[\w.~/?=&+:@!$'()*,;-]*`;

/** Any other format is only an annotation, as JSON Schema has it. */
export const FORMATS: Readonly<Record<string, string>> = {
  date: `${DAY}|${LEAP_DAY}`,
  time: TIME,
  "date-time": `(${DAY}|${LEAP_DAY})T${TIME}`,
  email: String.raw`[\w+-]+(\.[\w+-]+)*@${HOST}`,
  hostname: HOST,
  uri: String.raw`https?://(${HOST}|localhost|${IPV4})(:${PORT})?([/?]${PATH}(%[0-9A-F]{2}${PATH})*)?(#[\w.-]*)?`,
  ipv4: IPV4,
  uuid: "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
};

const PIECE =
  /(?<refused>\(\?<?[=!]|\\[bBk1-9])|(?<opening>\((\?:|\?<\w+>)?)|(?<count>[*+?]|\{\d+(,\d*)?\})\??|(?<sign>[)|^$])|(?<atom>\[(\\.|[^\]\\])*\]|\\([pPu]\{.+?\}|u.{4}|x..|c.|.)|.)/gsu;
/** A character or a class that can match only ASCII. */
const ASCII_ATOM = /^([^\\.[\P{ASCII}]|\\[^a-zA-Z]|\\[dw])$|^\[(?!\^)([^\\\P{ASCII}]|\\[^a-zA-Z]|\\[dw])*\]$/u;
/** Past the emoji. */
const LAST_CHARACTER = 0x1ffff;
const ESCAPED = ['"', "\\", "\n", "\t", "\r"];

/** One character of a regular expression, as JSON may write it. */
function spellingsOf(atom: string): Spelling[] {
  const accepts = new RegExp(`^${atom}$`, "u");
  const has = (point: number) => {
    const letter = String.fromCodePoint(point);
    return point >= 0x20 && !ESCAPED.includes(letter) && accepts.test(letter);
  };
  const escapes = ESCAPED.filter((letter) => accepts.test(letter)).map((letter) => JSON.stringify(letter).slice(2, -1));
  const plain = characterClass(has, ASCII_ATOM.test(atom) ? 0x7f : LAST_CHARACTER);
  return escapes.length ? [...plain, [literal("\\"), oneOf(escapes.map(literal))]] : plain;
}

/** Python allows two spellings that JavaScript's Unicode mode does not: a needless escape, and a dash after a class. */
export function expressionOf(pattern: string): RegExp | undefined {
  const respelled = String(pattern).replace(/\\[wds]-|\\./gis, (found) => {
    if (found.length === 3) return `${found.slice(0, 2)}\\x2d`;
    return /[ !"#%&',:;<=>@_`~-]/.test(found) ? `\\x${found.charCodeAt(1).toString(16)}` : found;
  });
  try {
    return new RegExp(respelled, "u");
  } catch {
    return undefined;
  }
}

/** A pattern such as `^[A-Z].{1,50}$`, which ends in a limited number of one class of characters. */
interface Run {
  /** The pattern of the single characters that come first. */
  readonly opening: string;
  /** One of the characters, as a grammar. */
  readonly item: string;
  readonly least: number;
  readonly most: number;
  /** The pattern with no limit. */
  readonly unlimited: string;
}

/** Nothing for one of ASCII characters, whose every position the library works out in advance. */
export function runOf(pattern: string): Run | undefined {
  const [start, ...pieces] = [...pattern.matchAll(PIECE)].map(({ groups }) => groups);
  const [repeated, count, end] = pieces.splice(-3);
  const [atom, counts] = [repeated?.atom, count?.count?.match(/^\{(\d+)(,\d*)?\}/)];
  if (start?.sign !== "^" || !atom || !counts || end?.sign !== "$" || !pieces.every((piece) => piece?.atom))
    return undefined;
  const opening = pieces.map((piece) => piece?.atom).join("");
  const least = Number(counts[1]);
  const most = counts[2] ? Number(counts[2].slice(1) || Infinity) : least;
  const item = !ASCII_ATOM.test(atom) && anySpelling(spellingsOf(atom));
  return item ? { opening, item, least, most, unlimited: `^${opening}${atom}*$` } : undefined;
}

/** Nothing for a pattern that looks around, or refers back. */
export function patternRule(pattern: string, rules: Rules): string | undefined {
  const branches: string[][] = [[]];
  let [depth, previous] = [0, [] as Spelling[]];
  for (const { groups: { refused, opening, count, sign, atom } = {} } of pattern.matchAll(PIECE)) {
    const [pieces, spellings] = [branches.at(-1) as string[], atom ? spellingsOf(atom) : []];
    const piece = atom ? rules.oneCharacter(spellings) : opening ? '(""' : sign === "|" ? '| ""' : (count ?? sign);
    if (refused || !piece) return undefined;
    depth += opening ? 1 : sign === ")" ? -1 : 0;
    if (count === "*" && previous.length) pieces.splice(-1, 1, rules.loop(previous));
    else if (count === "+" && previous.length) pieces.push(rules.loop(previous));
    else if (sign === "|" && depth === 0) branches.push([]);
    else pieces.push(piece);
    previous = spellings;
  }
  // A pattern may match anywhere in the string, unless it says otherwise.
  const anything = () => rules.loop(ANY_CHARACTER);
  const whole = branches.map((pieces) => {
    const [starts, ends] = [pieces[0] === "^", pieces.at(-1) === "$"];
    return [
      starts ? '""' : anything(),
      ...pieces.slice(Number(starts), ends ? -1 : undefined),
      ends ? '""' : anything(),
    ];
  });
  if (whole.flat().some((piece) => piece === "^" || piece === "$")) return undefined;
  return oneOf(whole.map((pieces) => pieces.join(" ")));
}
