import { unlessAborted } from "./abort.ts";

/** An import shows no progress and has no timeout, so this is the only way to tell that it has stalled. */
const PATIENCE_MILLISECONDS = 60_000;
const failures = new Map<string, number>();

/** Imports a module at run time, with a plain message if the network fails. */
export async function importScript<Module>(url: URL): Promise<Module> {
  const failed = failures.get(url.href) ?? 0;
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(new TypeError("It has stalled.")), PATIENCE_MILLISECONDS);
  try {
    // A browser remembers that an address failed. A fragment makes it another, and is not sent to the server.
    return await unlessAborted(late.signal, import(failed ? `${url.href}#${failed}` : url.href));
  } catch (cause) {
    if (!(cause instanceof TypeError)) throw cause;
    failures.set(url.href, failed + 1);
    throw new Error(`Could not download ${url.origin}${url.pathname}. Check the connection, and try again.`, { cause });
  } finally {
    clearTimeout(timer);
  }
}

/** Imports another of the site's scripts, with this bundle's query, which changes whenever the runtime does. The npm package has its own version. */
export function importBeside<Module>(name: string, signal?: AbortSignal): Promise<Module> {
  const here = new URL(import.meta.url);
  return unlessAborted(signal, importScript(new URL(name + here.search, here)));
}
