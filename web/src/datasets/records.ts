// Reads the records of a JSON Lines, JSON or CSV file, each with the line that it begins on.
import { type Node, type ParseError, parseTree } from "jsonc-parser";
import Papa from "papaparse";
import { showBytes } from "../support/units.ts";

export const MAX_FILE_BYTES = 64 * 2 ** 20;

const PACKED_FILE = /\.(parquet|arrow|xlsx?|ods|numbers|gz|zst|zip)$/i;

export type Fields = Readonly<Record<string, unknown>>;

export interface PlacedRecord {
  /** Such as "pirate.csv, line 3". */
  readonly place: string;
  /** Their names are in lower case. */
  readonly fields: Fields;
}

export const badRecord = (place: string, why: string): Error => new Error(`${place}: ${why}.`);

export const nameOf = (file: Blob): string =>
  (file as File).webkitRelativePath || (file as File).name || "The examples";

/** Without its byte-order mark, and with line feeds. */
export async function textOf(file: Blob): Promise<string> {
  if (file.size > MAX_FILE_BYTES) {
    throw new RangeError(`${nameOf(file)} has ${showBytes(file.size)}, and the limit is ${showBytes(MAX_FILE_BYTES)}.`);
  }
  const bytes = await file.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch (cause) {
    throw new Error(`${nameOf(file)} is not UTF-8 text. Save it as UTF-8, which a spreadsheet calls "CSV UTF-8".`, {
      cause,
    });
  }
}

export function placedRecord(place: string, value: unknown): PlacedRecord {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw badRecord(place, "a record must be an object with named fields");
  }
  return { place, fields: fieldsOf(place, Object.entries(value)) };
}

function fieldsOf(place: string, entries: readonly (readonly [string, unknown])[]): Fields {
  const named = entries.map(([name, value]) => [name.trim().toLowerCase(), value] as const).filter(([name]) => name);
  const twice = named.find(([name], i) => named.findIndex(([other]) => other === name) < i);
  if (twice) throw badRecord(place, `two fields are named ${JSON.stringify(twice[0])}`);
  return Object.fromEntries(named);
}

/** Names the place of each offset in a text. It must be given them in order. */
function placesIn(name: string, text: string): (offset: number) => string {
  let [line, counted] = [1, 0];
  return (offset) => {
    for (; counted < offset; counted++) if (text[counted] === "\n") line++;
    return `${name}, line ${line}`;
  };
}

/** A number in a `known` field is text to be learnt, and so keeps its digits: 3.0 is not 3. */
function jsonRecord(place: string, json: string, known: readonly string[]): PlacedRecord {
  const record = JSON.parse(json);
  for (const [name, value] of Object.entries(record ?? {})) {
    if (typeof value !== "number" || !known.includes(name.trim().toLowerCase())) continue;
    const property = parseTree(json)?.children?.findLast(({ children }) => children?.[0]?.value === name);
    const digits = property?.children?.[1];
    if (digits) record[name] = json.slice(digits.offset, digits.offset + digits.length);
  }
  return placedRecord(place, record);
}

function jsonRecords(name: string, text: string, known: readonly string[]): PlacedRecord[] {
  const [errors, placeAt] = [[] as ParseError[], placesIn(name, text)];
  const root = parseTree(text, errors, { disallowComments: true }) as Node;
  if (errors[0]) throw badRecord(placeAt(errors[0].offset), "this is not valid JSON");
  return (root.type === "array" ? (root.children ?? []) : [root]).map(({ offset, length }) =>
    jsonRecord(placeAt(offset), text.slice(offset, offset + length), known),
  );
}

function jsonLinesRecords(name: string, text: string, known: readonly string[]): PlacedRecord[] {
  return text.split("\n").flatMap((line, i) => {
    const place = `${name}, line ${i + 1}`;
    try {
      return line.trim() ? [jsonRecord(place, line, known)] : [];
    } catch (error) {
      throw error instanceof SyntaxError ? badRecord(place, "this is not valid JSON") : error;
    }
  });
}

function csvRecords(name: string, text: string, known: readonly string[]): PlacedRecord[] {
  // PowerShell names a type before the header, and Excel may name its delimiter there. The header decides that
  // otherwise, since prose is full of commas.
  const [opening = "", declared] = /^(?:[ \t]*\n)*(?:#TYPE .*\n)?(?:sep=(.)\n)?/.exec(text) ?? [];
  const header = /.*/.exec(text.slice(opening.length))?.[0] ?? "";
  const unquoted = header.replace(/"[^"]*"/g, '""');
  const delimiter = declared ?? /[,;\t|]/.exec(unquoted)?.[0];
  if (header && !known.some((field) => header.toLowerCase().includes(field))) {
    const why = `this is neither JSON nor a table's header, which names such columns as ${known.join(", ")}`;
    throw badRecord(placesIn(name, text)(opening.length), why);
  }
  const isSpaced = unquoted.includes(`${delimiter} `);
  const [placeAt, records] = [placesIn(name, text), [] as PlacedRecord[]];
  let [start, columns] = [opening.length, undefined as string[] | undefined];
  Papa.parse<string[]>(text.slice(opening.length), {
    // A file of one column has none, and its commas belong to the text.
    delimiter: delimiter ?? Papa.UNIT_SEP,
    newline: "\n",
    step({ data, errors, meta }) {
      const cells = isSpaced ? data.map((cell, i) => (i ? cell.replace(/^ /, "") : cell)) : data;
      const place = placeAt(start);
      start = opening.length + meta.cursor;
      if (errors.length) throw badRecord(place, "a quotation mark is not closed, or not doubled within its cell");
      if (isSpaced && data.some((cell) => cell.startsWith(' "')))
        throw badRecord(place, "a space stands before a quoted cell. Remove it");
      if (cells.every((cell) => !cell.trim())) return;
      const names = columns;
      if (!names) columns = cells;
      else if (cells.some((cell, i) => i >= names.length && cell.trim())) {
        throw badRecord(
          place,
          `it has ${cells.length} cells, and the header ${names.length}. Quote text that holds "${delimiter}"`,
        );
      } else
        records.push({
          place,
          fields: fieldsOf(
            place,
            names.map((column, i) => [column, cells[i] ?? ""]),
          ),
        });
    },
  });
  return records;
}

/** The contents decide the format, since pasted text has no name. A table's header names a `known` field. */
export async function readRecords(file: Blob, known: readonly string[]): Promise<PlacedRecord[]> {
  const name = nameOf(file);
  const text = await textOf(file).catch((cause) => {
    if (!PACKED_FILE.test(name)) throw cause;
    throw new Error(`${name} is not text. Unpack it, or save it as JSON Lines or CSV.`, { cause });
  });
  if (/^\s*(\[|\{\s*\n)/.test(text)) return jsonRecords(name, text, known);
  return /^\s*\{/.test(text) ? jsonLinesRecords(name, text, known) : csvRecords(name, text, known);
}

/** The `examples` option as a list: of files, or of records. */
export function listedExamples(given: unknown): unknown[] {
  if (given instanceof Blob) return [given];
  if (!Array.isArray(given)) throw new TypeError("examples must be a list of records, a file or a list of files.");
  return given;
}
