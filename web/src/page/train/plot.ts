// The plot of the losses. Its axes are in templates/train.html.
import type { StepReport } from "../../api.ts";
import { element } from "../dom.ts";

const AREA = { left: 48, right: 476, top: 12, bottom: 176 };
/** More steps than this are averaged, since single batches are too noisy to read. */
const MAX_POINTS = 80;

type Point = readonly [step: number, loss: number];

function averaged(points: readonly Point[], each: number): Point[] {
  return Array.from({ length: Math.ceil(points.length / each) }, (_, i) => {
    const run = points.slice(i * each, (i + 1) * each);
    const mean = (part: 0 | 1) => run.reduce((sum, point) => sum + point[part], 0) / run.length;
    return [mean(0), mean(1)];
  });
}

export function plotLosses(figure: HTMLElement, reports: readonly StepReport[], steps: number): void {
  figure.hidden = reports.length === 0;
  const all = reports.map(({ loss }, i): Point => [i + 1, loss]);
  const training = averaged(all, Math.ceil(steps / MAX_POINTS));
  const heldOut = reports.flatMap(({ heldOutLoss }, i): Point[] =>
    heldOutLoss === undefined ? [] : [[i + 1, heldOutLoss]],
  );
  const top = [...training, ...heldOut].reduce((largest, [, loss]) => Math.max(largest, loss), 1e-6);
  const placed = ([step, loss]: Point) => [
    AREA.left + ((AREA.right - AREA.left) * (step - 1)) / Math.max(1, steps - 1),
    AREA.bottom - ((AREA.bottom - AREA.top) * loss) / top,
  ];
  const lines = [["training", "Training", training] as const, ["held-out", "Held-out", heldOut] as const];
  const keys = lines.map(([kind, name, points]) => {
    // The first point is doubled, so that it shows before there is a second.
    element(`polyline.${kind}`, figure).setAttribute(
      "points",
      [...points.slice(0, 1), ...points].map(placed).join(" "),
    );
    const key = points.length ? `${name} loss ${points.at(-1)?.[1].toPrecision(3)}` : "";
    element(`.key.${kind}`, figure).textContent = key;
    return key;
  });
  element(".top", figure).textContent = top.toPrecision(2);
  element(".last", figure).textContent = `${steps}`;
  element("svg", figure).ariaLabel = `After ${reports.length} of ${steps} steps: ${keys.filter(Boolean).join(", ")}`;
}
