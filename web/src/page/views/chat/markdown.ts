// A reply's Markdown as HTML. It is a script of its own, since only a chat page needs it.
import MarkdownIt from "markdown-it";

// Any HTML in the text stays text. A picture would be a request to another site, and so becomes a link.
const markdown = new MarkdownIt({ html: false, breaks: true }).disable("image");
markdown.validateLink = (address) => /^(https?:\/\/|mailto:)/i.test(address);

/** Leading blocks that have not changed are kept, so they can be selected, clicked and scrolled while the reply grows. */
export function showMarkdown(place: HTMLElement, text: string): void {
  const fresh = document.createElement("div");
  fresh.innerHTML = markdown.render(text).trim();
  for (const link of fresh.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  // So that a keyboard can scroll them.
  for (const wide of fresh.querySelectorAll<HTMLElement>("pre, table")) wide.tabIndex = 0;

  const [shown, wanted] = [[...place.childNodes], [...fresh.childNodes]];
  let kept = 0;
  while (shown[kept]?.isEqualNode(wanted[kept] ?? null)) kept++;
  for (const node of shown.slice(kept)) node.remove();
  place.append(...wanted.slice(kept));
}
