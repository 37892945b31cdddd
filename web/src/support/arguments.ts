interface Range {
  readonly least?: number;
  readonly most?: number;
}

export function finiteNumber(name: string, value: unknown, { least = -Infinity, most = Infinity }: Range = {}): number {
  if (typeof value !== "number" || !Number.isFinite(value)) {
    throw new TypeError(`${name} must be a number, not ${typeof value === "string" ? JSON.stringify(value) : value}.`);
  }
  if (value < least) throw new RangeError(`${name} must be at least ${least}, not ${value}.`);
  if (value > most) throw new RangeError(`${name} must be at most ${most}, not ${value}.`);
  return value;
}

export function wholeNumber(
  name: string,
  value: unknown,
  { least = 0, most = Number.MAX_SAFE_INTEGER }: Range = {},
): number {
  const number = finiteNumber(name, value, { least, most });
  if (!Number.isInteger(number)) throw new RangeError(`${name} must be a whole number, not ${number}.`);
  return number;
}

export function oneOf<T>(name: string, value: unknown, choices: readonly T[]): T {
  if (choices.includes(value as T)) return value as T;
  throw new RangeError(`${name} must be one of ${choices.join(", ")}, not ${JSON.stringify(value)}.`);
}

export function text(name: string, value: unknown): string {
  if (typeof value !== "string") throw new TypeError(`${name} must be a string.`);
  return value;
}
