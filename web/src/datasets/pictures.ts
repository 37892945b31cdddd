// Captioned pictures, as image trainers lay them out.
import type { PictureExample } from "../api.ts";
import { badRecord, listedExamples, nameOf, placedRecord, readRecords, textOf } from "./records.ts";

/** Each is kept in memory with its caption's states, which are 16 MB in klein. */
export const MAX_PICTURES = 100;
const PICTURE_FILE = /\.(png|jpe?g|webp|avif|gif|bmp|heic|tiff?)$/i;
const METADATA_FILE = /(^|\/)metadata\.(jsonl|csv)$/i;
const CAPTION_FIELDS = ["text", "caption", "prompt"];

/** A dropped folder may hold much else. */
export const isPictureOrCaption = ({ name }: File): boolean =>
  PICTURE_FILE.test(name) || METADATA_FILE.test(name) || /\.txt$/i.test(name);

export type CaptionedPicture = PictureExample & { readonly place: string };

const withoutExtension = (path: string) => path.replace(/\.[^./]*$/, "");
/** macOS and Windows ignore case, and macOS spells accents apart. */
const comparable = (path: string) => path.normalize().toLowerCase();

async function fromMetadata(metadata: Blob, files: ReadonlyMap<string, Blob>): Promise<CaptionedPicture[]> {
  const folder = nameOf(metadata).replace(/[^/]*$/, "");
  return (await readRecords(metadata, ["file_name"])).map(({ place, fields }) => {
    const caption = CAPTION_FIELDS.map((name) => fields[name]).find((value) => typeof value === "string");
    if (typeof fields.file_name !== "string" || caption === undefined) {
      throw badRecord(place, `a record needs file_name, and one of ${CAPTION_FIELDS.join(", ")}`);
    }
    const path = folder + fields.file_name.trim().replaceAll("\\", "/").replace(/^\.\//, "");
    const image = files.get(comparable(path));
    if (!image) throw badRecord(place, `there is no picture named ${fields.file_name}`);
    return { place: path, image, caption: caption.trim() };
  });
}

/** With `fallback`, a picture that has no caption takes that. */
async function fromFiles(given: readonly Blob[], fallback?: string): Promise<CaptionedPicture[]> {
  const shown = given.filter((file) => !/(^|\/)\./.test(nameOf(file)));
  const files = new Map(shown.map((file) => [comparable(nameOf(file)), file]));
  const paths = [...files.keys()].sort();
  const pictures: CaptionedPicture[] = [];
  for (const path of paths.filter((path) => METADATA_FILE.test(path))) {
    pictures.push(...(await fromMetadata(files.get(path) as Blob, files)));
  }
  const listed = new Set(pictures.map(({ image }) => image));
  for (const path of paths.filter((path) => PICTURE_FILE.test(path))) {
    const image = files.get(path) as Blob;
    if (listed.has(image)) continue;
    const [place, beside] = [nameOf(image), files.get(`${withoutExtension(path)}.txt`) ?? files.get(`${path}.txt`)];
    const caption = beside ? (await textOf(beside)).trim() : fallback;
    if (caption === undefined) {
      throw new Error(
        `${place} has no caption. Write one in ${withoutExtension(place)}.txt, or list it in metadata.jsonl.`,
      );
    }
    pictures.push({ place, image, caption });
  }
  return pictures;
}

function fromRecord(item: unknown, index: number): CaptionedPicture {
  const { place, fields } = placedRecord(`Example ${index + 1}`, item);
  const { image, caption } = fields;
  if (!image || typeof caption !== "string") throw badRecord(place, "a record needs an image and a caption");
  return { place: (image as File).name ?? place, image: image as Blob, caption };
}

export async function readPictures(given: unknown, fallback?: string): Promise<CaptionedPicture[]> {
  const items = listedExamples(given);
  const pictures = items.every((item) => item instanceof Blob)
    ? await fromFiles(items, fallback)
    : items.map(fromRecord);
  if (!pictures.length || pictures.length > MAX_PICTURES) {
    throw new RangeError(`Training takes from 1 to ${MAX_PICTURES} pictures, not ${pictures.length}.`);
  }
  return pictures;
}
