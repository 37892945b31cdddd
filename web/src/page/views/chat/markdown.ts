// A reply's Markdown as HTML. It is a script of its own, since only a chat page needs it.
import MarkdownIt from "markdown-it";

// Any HTML in the text stays text. A picture would be a request to another site, and so becomes a link.
// The definition of a link would be hidden, and models list their sources in that form.
const markdown = new MarkdownIt({ html: false, breaks: true }).disable(["image", "reference"]);
markdown.validateLink = (address) => /^(https?:\/\/|mailto:)/i.test(address);

const WIDE = "pre, table";
/** As Markdown, these would lose their backslashes and stars. */
const MATHS = new RegExp(
  [
    // TeX within a line, but not a citation such as \[1\].
    /\\\([^`\n]*?\\\)|\\\[(?!\d+\\\])[^`\n]*?\\\]/,
    // Between dollar signs, if it has a backslash, a power, a brace or a product. Prices and shell variables do not.
    /(?<![\w$])(?<signs>\$\$?)(?=[^$]*([\\^{]|[\w)]\*[\w(]))[^`$\n]+(?<!\\)\k<signs>(?![\w$({])/,
    // The line that opens a displayed formula, until the one that closes it has come.
    /^\\[[\]]$/,
    // The operators of 2*3*4 and x**2.
    /(?<=\d)\*\*?(?=\d)|(?<=(^|[\s(=+-])[a-z])\*\*(?=\d)/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "my",
);
markdown.inline.ruler.before("escape", "maths", (state, isSilent) => {
  MATHS.lastIndex = state.pos;
  const [found] = MATHS.exec(state.src) ?? [];
  if (!found || state.pos + found.length > state.posMax) return false;
  if (!isSilent) state.pending += found;
  state.pos += found.length;
  return true;
});

const TEX = /[\\^{]/;

/** Where a line opens a displayed formula that it does not close, or -1. */
function openingIn(line: string): number {
  const dollars = line.lastIndexOf("$$");
  const [words, rest] = [line.slice(0, dollars), line.slice(dollars + 2)];
  const isUnpaired = line.split("$$").length % 2 === 0;
  // Amid prose it may be a shell's variable, and after bare TeX it ends a formula.
  const mayOpen = !words || (/^\s*(\\|$)/.test(rest) && !TEX.test(words.replace(/\$[^$]*\$/g, "")));
  if (isUnpaired && mayOpen) return dollars;
  return line.search(/^\\\[(?!.*\\\])|\\\[$/);
}

const FENCE = /^(```|~~~)/;
// A displayed formula's lines would be taken for lists and headings.
markdown.block.ruler.before(
  "lheading",
  "formula",
  (state, first, end, isSilent) => {
    const lineAt = (index: number) => state.getLines(index, index + 1, state.blkIndent, false).trim();
    const line = lineAt(first);
    const opening = openingIn(line);
    if (opening < 0) return false;
    const [lead, lines] = [line.slice(0, opening), [line.slice(opening)]];
    const closing = line.startsWith("$$", opening) ? "$$" : "\\]";
    for (let index = first + 1; index < end && !state.isEmpty(index) && !FENCE.test(lineAt(index)); index++) {
      lines.push(lineAt(index));
      if (!lineAt(index).includes(closing)) continue;
      // After other words, $$ may be a price.
      if (lead && !TEX.test(lines.join())) return false;
      if (isSilent) return true;
      Object.assign(state.push("formula", "p", 0), { info: lead, content: lines.join("\n") });
      state.line = index + 1;
      return true;
    }
    return false;
  },
  { alt: ["paragraph"] },
);
markdown.renderer.rules.formula = (tokens, index) => {
  const { info: lead = "", content = "" } = tokens[index] ?? {};
  return `<p>${markdown.renderInline(lead)}${markdown.utils.escapeHtml(content).replaceAll("\n", "<br>\n")}</p>\n`;
};

/** Leading blocks that have not changed are kept, so they can be selected, clicked and scrolled while the reply grows. */
export function showMarkdown(place: HTMLElement, text: string): void {
  const fresh = document.createElement("div");
  fresh.innerHTML = markdown.render(text).trim();
  for (const link of fresh.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  // So that a keyboard can scroll them.
  for (const wide of fresh.querySelectorAll<HTMLElement>(WIDE)) wide.tabIndex = 0;

  const [shown, wanted] = [[...place.childNodes], [...fresh.childNodes]];
  let kept = 0;
  while (shown[kept]?.isEqualNode(wanted[kept] ?? null)) kept++;
  const [before, grown] = [shown[kept], wanted[kept]];
  const scrolled = before instanceof Element && before.matches(WIDE) ? before.scrollLeft : 0;
  for (const node of shown.slice(kept)) node.remove();
  place.append(...wanted.slice(kept));
  if (scrolled && grown instanceof Element) grown.scrollLeft = scrolled;
}
