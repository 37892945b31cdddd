// <webpack-lora site="…">. It shows a site's own page in a frame, so neither page's styles or scripts can reach the other.
import { EMBEDDED, type HeightMessage } from "../support/iframe-protocol.ts";

const TAG = "webpack-lora";
const STYLES = `:host { display: block } :host([hidden]) { display: none }
div { display: flex; flex-direction: column; height: 100%; max-height: inherit; border-radius: inherit }
iframe { flex: auto; width: 100%; height: 40rem; min-height: 0; border: 0; border-radius: inherit }`;
/** All that the page needs. It cannot navigate the page around it. */
const SANDBOX =
  "allow-scripts allow-same-origin allow-forms allow-downloads allow-popups allow-popups-to-escape-sandbox";

/** `site` is the address of a site.json or of its folder. A fragment has settings, as in the page's links. */
function pageOf(site: string): URL | undefined {
  if (!site || !URL.canParse(site, document.baseURI)) return undefined;
  const page = new URL(site, document.baseURI);
  if (!["http:", "https:"].includes(page.protocol)) return undefined;
  page.pathname = page.pathname.replace(/\/(site\.json|index\.html)?$|$/, "/");
  page.searchParams.set(EMBEDDED, "");
  return page;
}

class WebpackLoraElement extends HTMLElement {
  static readonly observedAttributes = ["site"];
  private readonly root = this.attachShadow({ mode: "open" });
  /** It lets the frame shrink or grow to a height that the page around it sets. */
  private readonly box = this.root.appendChild(document.createElement("div"));
  private frame: HTMLIFrameElement | undefined;

  constructor() {
    super();
    // Not a <style>, which a page's Content Security Policy may forbid.
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(STYLES);
    this.root.adoptedStyleSheets = [sheet];
    this.show();
  }

  connectedCallback(): void {
    addEventListener("message", this.resize);
  }

  disconnectedCallback(): void {
    removeEventListener("message", this.resize);
  }

  attributeChangedCallback(_name: string, before: string | null, now: string | null): void {
    if (now !== before) this.show(pageOf(now ?? ""));
  }

  private show(page?: URL): void {
    const label = this.ariaLabel || "A model that runs on your device";
    const settings = { title: label, loading: "lazy", allow: "microphone; clipboard-write", sandbox: SANDBOX };
    this.frame = page && Object.assign(document.createElement("iframe"), settings, { src: page.href });
    this.box.replaceChildren(this.frame ?? `<${TAG}> needs a site attribute with the http(s) address of a site.json.`);
  }

  private readonly resize = ({ source, data }: MessageEvent<Partial<HeightMessage> | null>): void => {
    if (!this.frame || source !== this.frame.contentWindow || !Number.isFinite(data?.webpackLoraHeight)) return;
    this.frame.style.height = `${data?.webpackLoraHeight}px`;
  };
}

// A page may hold the scripts of several sites.
if (!customElements.get(TAG)) customElements.define(TAG, WebpackLoraElement);
