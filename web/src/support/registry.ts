/** The entry that a site asks for. One that this runtime lacks is refused by name, and never guessed. */
export function lookUp<T>(registry: Readonly<Record<string, T>>, kind: string, name: unknown): T {
  if (typeof name === "string" && Object.hasOwn(registry, name)) return registry[name] as T;
  throw new Error(
    `This site needs the ${kind} ${JSON.stringify(name)}, and this runtime has only ${Object.keys(registry).join(", ")}. ` +
      "Use the webpack-lora.js that was built with it.",
  );
}
