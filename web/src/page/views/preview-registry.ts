// It is apart from registry.ts so that none of this is in the page's own script.
import { previewChats } from "./chat/preview.ts";
import { previewPictures } from "./text-to-image/preview.ts";

export const PREVIEWS = { chat: previewChats, "text-to-image": previewPictures };
