// The methods of Python's strings that chat templates call, and that the Jinja library lacks or gets wrong.

/** A call's arguments, by position and by keyword. None is null. */
type Given = ReadonlyMap<string, string | null>;

/** JavaScript's idea of white space differs from Python's in a few characters. */
const isSpace = (character: string) => /[^\S\ufeff]/.test(character) || "\x1c\x1d\x1e\x1f\x85".includes(character);

function strip(text: string, given: Given, { left = false, right = false }): string {
  const [characters, unwanted] = [[...text], given.get("0") ?? given.get("chars")];
  const isKept = (character: string) =>
    !(typeof unwanted === "string" ? unwanted.includes(character) : isSpace(character));
  if (!characters.some(isKept)) return "";
  const [start, last] = [characters.findIndex(isKept), characters.findLastIndex(isKept)];
  return characters.slice(left ? start : 0, right ? last + 1 : undefined).join("");
}

function format(text: string, given: Given): string {
  let position = 0;
  return text.replace(/\{\{|\}\}|\{([^{}]*)\}/g, (found, field?: string) => {
    if (field === undefined) return found.slice(1);
    const value = given.get(field || `${position++}`);
    if (value === undefined) throw new Error(`The chat template's .format() cannot fill ${found} in a browser.`);
    return value ?? "None";
  });
}

function capitalize(text: string): string {
  const [first = "", ...rest] = text;
  return first.toUpperCase() + rest.join("").toLowerCase();
}

const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function escaped(character: string): string {
  const digits = (character.codePointAt(0) ?? 0).toString(16);
  const [letter, width] = digits.length <= 2 ? ["x", 2] : digits.length <= 4 ? ["u", 4] : ["U", 8];
  return ESCAPES[character] ?? `\\${letter}${digits.padStart(width, "0")}`;
}

/** Python's `repr` of a string. */
export function quoted(text: string): string {
  const printable = text.replace(/\\|(?! )[\p{C}\p{Z}]/gu, escaped);
  return text.includes("'") && !text.includes('"') ? `"${printable}"` : `'${printable.replaceAll("'", "\\'")}'`;
}

export const STRING_METHODS: Readonly<Record<string, (text: string, given: Given) => string | number>> = {
  strip: (text, given) => strip(text, given, { left: true, right: true }),
  lstrip: (text, given) => strip(text, given, { left: true }),
  rstrip: (text, given) => strip(text, given, { right: true }),
  format,
  __str__: (text) => text,
  __len__: (text) => [...text].length,
  capitalize,
  title: (text) => text.replace(/\p{Cased}+/gu, capitalize),
};
