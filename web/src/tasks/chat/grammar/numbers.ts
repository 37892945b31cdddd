// The JSON numbers within a range, as a grammar.
import { oneOf } from "./ebnf.ts";

/** So many digits are exact as a float. */
const LARGEST = 10 ** 15 - 1;
const MAX_DECIMALS = 6;

/** For two numerals of one length. Each way has a class for each digit. */
function numeralsBetween(low: string, high: string): string[][] {
  if (!low) return [[]];
  const [first, last, rest] = [Number(low[0]), Number(high[0]), low.length - 1];
  const [zeros, nines] = ["0".repeat(rest), "9".repeat(rest)];
  const under = (from: number, to: number, least: string, most: string) =>
    from > to ? [] : numeralsBetween(least, most).map((way) => [`[${from}-${to}]`, ...way]);
  if (first === last) return under(first, last, low.slice(1), high.slice(1));
  const [lowIsWhole, highIsWhole] = [low.slice(1) === zeros, high.slice(1) === nines];
  return [
    ...(lowIsWhole ? [] : under(first, first, low.slice(1), nines)),
    ...under(lowIsWhole ? first : first + 1, highIsWhole ? last : last - 1, zeros, nines),
    ...(highIsWhole ? [] : under(last, last, zeros, high.slice(1))),
  ];
}

/** From `low` to `high` units of the last decimal place. */
function magnitudes(low: number, high: number, decimals: number): string[] {
  const ways: string[][] = [];
  for (let [from, digits] = [low, decimals + 1]; from <= high; from = Math.max(from, 10 ** digits++)) {
    const to = Math.min(high, 10 ** digits - 1);
    if (from <= to) ways.push(...numeralsBetween(`${from}`.padStart(digits, "0"), `${to}`.padStart(digits, "0")));
  }
  return ways.map((way) => (decimals ? way.toSpliced(-decimals, 0, '"."') : way).join(" "));
}

/** `isWithin` holds from about `low` to about `high`. Nothing if no number does. */
export function numbersWithin(low: number, high: number, isWithin: (value: number) => boolean, whole: boolean) {
  const ways: string[] = [];
  for (let decimals = 0; decimals <= (whole ? 0 : MAX_DECIMALS); decimals++) {
    const scale = 10 ** decimals;
    // A product may be rounded either way, so the ends are tried as the numbers that they would be read as.
    const ends = [low, high].map((end) => Math.round(Math.min(Math.max(end * scale, -LARGEST), LARGEST)));
    const near = ends.flatMap((end) => [end - 1, end, end + 1]);
    const inside = near.filter((units) => Math.abs(units) <= LARGEST && isWithin(units / scale));
    const [least, most] = [Math.min(...inside), Math.max(...inside)];
    if (!inside.length) continue;
    ways.push(...magnitudes(Math.max(0, least), most, decimals));
    ways.push(...magnitudes(Math.max(1, -most), -least, decimals).map((way) => `"-" ${way}`));
  }
  return ways.length ? oneOf(ways) : undefined;
}
