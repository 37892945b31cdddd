// Captioned pictures, as image trainers lay them out.
import type { PictureExample } from "../api.ts";
import { badRecord, listedExamples, nameOf, placedRecord, readRecords, textOf } from "./records.ts";

/** Each is kept in memory with its caption's states, which are 16 MB in klein. */
export const MAX_PICTURES = 100;
const MAX_NAMED_FOLDERS = 8;
const PICTURE_FILE = /\.(png|jpe?g|jpe|jfif|webp|avif|gif|bmp|hei[cf]|jxl|tiff?)$/i;
/** Few browsers read these, so one is passed over if a copy in another format lies beside it. */
const ORIGINAL_FILE = /\.(hei[cf]|jxl|tiff?)$/i;
const METADATA_FILE = /(^|\/)metadata\.(jsonl|csv)$/i;
/** The second is kohya's default. */
const CAPTION_EXTENSIONS = [".txt", ".caption"];
const CAPTION_FIELDS = ["text", "caption", "prompt"];

const holdsCaptions = (name: string) =>
  METADATA_FILE.test(name) || CAPTION_EXTENSIONS.some((extension) => name.toLowerCase().endsWith(extension));

/** A dropped folder may hold much else. */
export const isPictureOrCaption = ({ name }: File): boolean => PICTURE_FILE.test(name) || holdsCaptions(name);

export type CaptionedPicture = PictureExample & { readonly place: string };

const folderOf = (path: string) => path.replace(/[^/]*$/, "");
const withoutExtension = (path: string) => path.replace(/\.[^./]*$/, "");
/** macOS and Windows ignore case, and macOS spells accents apart. */
const comparable = (path: string) => path.normalize().toLowerCase();
const entryOf = ({ place, caption }: CaptionedPicture) => JSON.stringify([comparable(place), caption]);

async function fromMetadata(metadata: Blob, files: ReadonlyMap<string, Blob>): Promise<CaptionedPicture[]> {
  const folder = folderOf(nameOf(metadata));
  return (await readRecords(metadata, ["file_name"])).map(({ place, fields }) => {
    const captions = CAPTION_FIELDS.map((name) => fields[name]).filter((value) => typeof value === "string");
    if (typeof fields.file_name !== "string" || !captions.length) {
      throw badRecord(place, `a record needs file_name, and one of ${CAPTION_FIELDS.join(", ")}`);
    }
    const path = folder + fields.file_name.trim().replaceAll("\\", "/").replace(/^\.\//, "");
    const image = files.get(comparable(path));
    if (!image) throw badRecord(place, `there is no picture named ${fields.file_name}`);
    return { place: path, image, caption: captions.map((each) => each.trim()).find(Boolean) ?? "" };
  });
}

/** With `fallback`, a picture that has no caption takes that. */
async function fromFiles(given: readonly Blob[], fallback?: string): Promise<CaptionedPicture[]> {
  const shown = given.filter((file) => !/(^|\/)\./.test(nameOf(file)));
  const files = new Map(shown.map((file) => [comparable(nameOf(file)), file]));
  const paths = [...files.keys()].sort();
  const pictures: CaptionedPicture[] = [];
  for (const path of paths.filter((path) => METADATA_FILE.test(path))) {
    // A folder may hold the same list in both formats.
    const earlier = new Set(pictures.map(entryOf));
    pictures.push(
      ...(await fromMetadata(files.get(path) as Blob, files)).filter((each) => !earlier.has(entryOf(each))),
    );
  }
  const listed = new Set(pictures.map(({ image }) => image));
  const found = paths.filter((path) => PICTURE_FILE.test(path));
  const converted = new Set(found.filter((path) => !ORIGINAL_FILE.test(path)).map(withoutExtension));
  for (const path of found.filter((path) => !ORIGINAL_FILE.test(path) || !converted.has(withoutExtension(path)))) {
    const image = files.get(path) as Blob;
    if (listed.has(image)) continue;
    const names = CAPTION_EXTENSIONS.flatMap((extension) => [withoutExtension(path) + extension, path + extension]);
    const [place, beside] = [nameOf(image), names.map((name) => files.get(name)).find(Boolean)];
    const caption = beside ? (await textOf(beside)).trim() : fallback;
    if (caption === undefined) {
      throw new Error(
        `${place} has no caption. Write one in ${withoutExtension(place)}.txt, or list it in metadata.jsonl, and give that together with the pictures.`,
      );
    }
    pictures.push({ place, image, caption });
  }
  return pictures.map((picture) => ({ ...picture, caption: picture.caption || (fallback ?? "") }));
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
    const hasZip = items.some((item) => item instanceof Blob && /\.zip$/i.test(nameOf(item)));
    const hasCaptions = items.some((item) => item instanceof Blob && holdsCaptions(nameOf(item)));
    const together = hasCaptions ? " Give the pictures and their captions together." : "";
    const remedy = pictures.length ? "" : hasZip ? " Unpack the zip, and give its folder." : together;
    throw new RangeError(`Training takes from 1 to ${MAX_PICTURES} pictures, not ${pictures.length}.${remedy}`);
  }
  return pictures;
}

/** A note if the pictures lie in several folders, since other trainers keep test pictures and masks apart that way. */
export function mixedFolders(pictures: readonly CaptionedPicture[]): string[] {
  const folders = [...new Set(pictures.map(({ place }) => folderOf(place) || "./"))];
  const named = `${folders.slice(0, MAX_NAMED_FOLDERS).join(", ")}${folders.length > MAX_NAMED_FOLDERS ? " and others" : ""}`;
  return folders.length > 1 ? [`The pictures of all these folders are trained on alike: ${named}.`] : [];
}
