import type * as api from "./api.ts";
import { load as loadSite } from "./runtime/load.ts";

export const load: typeof api.load = loadSite;
