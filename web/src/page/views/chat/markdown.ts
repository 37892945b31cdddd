// A reply's Markdown as HTML. It is a script of its own, since only a chat page needs it.
import MarkdownIt from "markdown-it";

// Any HTML in the text stays text. A picture would be a request to another site, and so becomes a link.
const markdown = new MarkdownIt({ html: false, breaks: true }).disable("image");
markdown.validateLink = (address) => /^(https?:\/\/|mailto:)/i.test(address);

export function showMarkdown(place: HTMLElement, text: string): void {
  place.innerHTML = markdown.render(text).trim();
  for (const link of place.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  // So that a keyboard can scroll them.
  for (const wide of place.querySelectorAll<HTMLElement>("pre, table")) wide.tabIndex = 0;
}
