/** Python's `strftime`. The Jinja library names months in the visitor's language, and a model learnt them in English. */
export function strftime(date: Date, format: string): string {
  const named = (options: Intl.DateTimeFormatOptions) => date.toLocaleDateString("en-US", options);
  const padded = (number: number) => `${number}`.padStart(2, "0");
  const fields: Readonly<Record<string, string>> = {
    Y: `${date.getFullYear()}`,
    y: padded(date.getFullYear() % 100),
    m: padded(date.getMonth() + 1),
    B: named({ month: "long" }),
    b: named({ month: "short" }),
    d: padded(date.getDate()),
    A: named({ weekday: "long" }),
    a: named({ weekday: "short" }),
    H: padded(date.getHours()),
    M: padded(date.getMinutes()),
    S: padded(date.getSeconds()),
    "%": "%",
  };
  return format.replace(/%(-?)(.)/g, (found, unpadded: string, letter: string) => {
    const field = fields[letter];
    if (field === undefined) throw new Error(`The chat template's strftime_now() cannot fill ${found} in a browser.`);
    return unpadded ? field.replace(/^0/, "") : field;
  });
}
