import { diffArrays } from "diff";

/** Two long texts that have little in common could take minutes, and are then left unmarked. */
const MAX_MILLISECONDS = 3000;

/** Marks the words that each text has and the other lacks, and says how many places differ. Punctuation is ignored. */
export function markDifferences(first: HTMLElement, second: HTMLElement): number | undefined {
  const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
  const [ours = [], theirs = []] = [first, second].map(({ textContent }) => [...segmenter.segment(textContent)]);
  const words = (segments: Intl.SegmentData[]) => segments.filter(({ isWordLike }) => isWordLike);
  const changes = diffArrays(words(ours), words(theirs), {
    comparator: (a, b) => a.segment === b.segment,
    timeout: MAX_MILLISECONDS,
  });
  if (!changes) return undefined;

  for (const [place, side] of [
    [first, "removed"],
    [second, "added"],
  ] as const) {
    const text = place.textContent;
    let shown = 0;
    place.replaceChildren();
    for (const { value } of changes.filter((change) => change[side])) {
      const [{ index: start }, last] = [value[0], value.at(-1)] as [Intl.SegmentData, Intl.SegmentData];
      const end = last.index + last.segment.length;
      const mark = Object.assign(document.createElement("mark"), { textContent: text.slice(start, end) });
      place.append(text.slice(shown, start), mark);
      shown = end;
    }
    place.append(text.slice(shown));
  }
  return changes.filter(({ added, removed }, i) => removed || (added && !changes[i - 1]?.removed)).length;
}
