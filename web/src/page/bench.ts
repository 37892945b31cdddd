// The page that measures a site on its visitor's GPU. It lies in assets/bench/.
import type { Progress } from "../api.ts";
import { measureSite } from "../bench/site.ts";
import { showBytes } from "../support/units.ts";
import { fetchSite } from "../weights/site.ts";

const SITE = new URL("../../site.json", import.meta.url);
const byId = <T extends HTMLElement>(id: string) => document.getElementById(id) as T;
const [start, profile] = [byId<HTMLButtonElement>("start"), byId<HTMLInputElement>("profile")];
const [status, problem, json] = [byId("status"), byId("problem"), byId<HTMLTextAreaElement>("json")];

const figure = (value: number) =>
  value.toLocaleString("en", value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
const percent = (share: number) => `${Math.round(100 * share)}%`;

function fillTable(id: string, rows: readonly (readonly string[])[]): void {
  const table = byId<HTMLTableElement>(id);
  const body = table.tBodies[0] as HTMLTableSectionElement;
  body.replaceChildren();
  for (const [heading = "", ...cells] of rows) {
    const row = body.insertRow();
    row.append(Object.assign(document.createElement("th"), { scope: "row", textContent: heading }));
    for (const cell of cells) row.insertCell().textContent = cell;
  }
  table.hidden = rows.length === 0;
}

function show(result: Awaited<ReturnType<typeof measureSite>>): void {
  const { device, figures, profile } = result;
  byId("device").textContent =
    `${device.name} (${device.software ? "a software" : "a real"} GPU), in ${device.precision}`;
  fillTable(
    "figures",
    Object.entries(figures).map(([name, value]) => [name.replaceAll("_", " "), figure(value)]),
  );
  const kernels = (profile?.kernels ?? []).map((each) => [
    each.name,
    figure(each.milliseconds),
    ...[each.share, each.arithmetic_share, each.memory_share].map(percent),
  ]);
  const host = profile
    ? [
        [
          "the host",
          figure(profile.host_milliseconds),
          percent(profile.host_milliseconds / profile.milliseconds),
          "",
          "",
        ],
      ]
    : [];
  fillTable("kernels", [...kernels, ...host]);
  json.value = JSON.stringify({ ...result, device: { runtime: navigator.userAgent, ...device } }, null, 2);
  byId("result").hidden = false;
}

async function reporting(work: () => Promise<void>): Promise<void> {
  problem.replaceChildren();
  await work().catch(({ message }: Error) => {
    status.replaceChildren();
    problem.textContent = message;
  });
}

start.addEventListener("click", async () => {
  start.disabled = true;
  await reporting(async () => {
    const onStage = (stage: string) => status.replaceChildren(stage);
    const onProgress = ({ loaded, total }: Progress) => onStage(`Loading, ${percent(loaded / total)}`);
    show(await measureSite({ site: SITE.href, profile: profile.checked, onStage, onProgress }));
    onStage("Done");
  });
  start.disabled = false;
});

byId("copy").addEventListener("click", async () => {
  json.select();
  const copied = await navigator.clipboard?.writeText(json.value).then(
    () => true,
    () => false,
  );
  byId("copied").textContent = copied ? "Copied." : "Copy the selected text.";
});

await reporting(async () => {
  const { base } = await fetchSite(SITE);
  const bytes = Object.values(base.on_demand ?? {}).reduce((left, later) => left - later, base.shard_bytes);
  byId("model").textContent = `${base.name} (a download of ${showBytes(bytes)}, unless this browser has it)`;
  start.disabled = false;
});
