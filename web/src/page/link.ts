// The form's settings, in the address's fragment, which is not sent to any server.
import { bringSteps, noteLinkedSteps, ownCards } from "./adapters.ts";
import { elements, field, form } from "./dom.ts";

const fields = () => elements<HTMLInputElement>("input[name], select[name], textarea[name]", form);

/** Any other fragment points at a place in the page. */
export const isLink = (address = location.href): boolean => new URL(address).hash.includes("=");

/** The form's settings as they are now. */
export function linkWith(overrides: Readonly<Record<string, string>>): string {
  const settings = new URLSearchParams(
    fields().map(({ name, type, checked, value }) => [name, type === "checkbox" ? `${Number(checked)}` : value]),
  );
  for (const { name, toggle, fingerprint } of ownCards()) if (toggle.checked) settings.set(`own.${name}`, fingerprint);
  for (const [name, value] of Object.entries(overrides)) settings.set(name, value);
  return `#${settings}`;
}

export const showLink = (link: string): void => history.replaceState(null, "", link);

/** Returns what the link asks for that this page cannot give. Each field is sent a "linked" event. */
export function readLink(): string[] {
  const settings = new URLSearchParams(location.hash.slice(1));
  const refused: string[] = [];
  for (const input of fields()) {
    const value = settings.get(input.name);
    if (value === null) continue;
    if (input.type === "checkbox") {
      input.checked = value === "1";
      continue;
    }
    const usual = input.defaultValue ?? input.value;
    input.value = value;
    // A slider takes any text, and moves to the nearest value that it has.
    const suits = input.type === "range" ? Math.abs(input.valueAsNumber - Number(value)) < 1e-6 : input.validity.valid;
    if (suits || input instanceof HTMLTextAreaElement) continue;
    input.value = usual;
    refused.push(input.name);
  }
  for (const input of fields()) input.dispatchEvent(new Event("linked"));
  for (const [name, value] of settings) {
    if (name.startsWith("use.") && value === "1" && !field(name)) refused.push(`adapter ${name.slice("use.".length)}`);
  }
  for (const { name, toggle, fingerprint } of ownCards()) {
    if (!toggle.checked || (settings.get(`own.${name}`) ?? fingerprint) === fingerprint) continue;
    toggle.checked = false;
    refused.push(`adapter ${name} (another has its name now)`);
  }
  if (!settings.has("steps") || refused.includes("steps")) bringSteps();
  else noteLinkedSteps();
  return refused;
}
