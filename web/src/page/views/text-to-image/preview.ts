import { isPictureOrCaption, mixedFolders, readPictures } from "../../../datasets/pictures.ts";
import { decodePicture } from "../../../support/decode-picture.ts";
import { counted, excerpt, made, type Preview } from "../preview.ts";

const MAX_SHOWN = 12;
const decoded = new WeakSet<Blob>();

/** Now, and not after the model's download. */
async function checkDecodes(picture: Blob, place: string): Promise<void> {
  if (decoded.has(picture)) return;
  (await decodePicture(picture, place)).close();
  decoded.add(picture);
}

export async function previewPictures(files: readonly File[], caption: string | undefined): Promise<Preview> {
  const pictures = await readPictures(files, caption);
  for (const { image, place } of pictures) await checkDecodes(image as Blob, place);
  const items = pictures.slice(0, MAX_SHOWN).map(({ image, caption, place }) => {
    const picture = Object.assign(new Image(), { src: URL.createObjectURL(image as Blob), alt: place });
    picture.onload = picture.onerror = () => URL.revokeObjectURL(picture.src);
    return made("li", picture, excerpt(caption, false));
  });
  return {
    count: pictures.length,
    files: files.filter(isPictureOrCaption),
    summary: [`Read ${counted(pictures.length, "picture")}. Each is cropped square.`, ...mixedFolders(pictures)].join(
      " ",
    ),
    items,
    prompt: pictures[0]?.caption,
  };
}
