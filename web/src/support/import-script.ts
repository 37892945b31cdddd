import { unlessAborted } from "./abort.ts";

const failures = new Map<string, number>();

/** Imports a module at run time, with a plain message if the network fails. */
export async function importScript<Module>(url: URL): Promise<Module> {
  const failed = failures.get(url.href) ?? 0;
  try {
    // A browser remembers that an address failed. A fragment makes it another, and is not sent to the server.
    return await import(failed ? `${url.href}#${failed}` : url.href);
  } catch (cause) {
    if (!(cause instanceof TypeError)) throw cause;
    failures.set(url.href, failed + 1);
    throw new Error(`Could not download ${url.origin}${url.pathname}. Check the connection, and try again.`, { cause });
  }
}

/** Imports another of the site's scripts, with this bundle's query, which changes whenever the runtime does. The npm package has its own version. */
export function importBeside<Module>(name: string, signal?: AbortSignal): Promise<Module> {
  const here = new URL(import.meta.url);
  // An import shows no progress, so a timeout could not tell a stall from a slow connection.
  return unlessAborted(signal, importScript(new URL(name + here.search, here)));
}
