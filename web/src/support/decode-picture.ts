export const decodePicture = (image: Blob | ImageData, label: string): Promise<ImageBitmap> =>
  createImageBitmap(image).catch((cause) => {
    throw new Error(`${label} is not a picture that this browser can read. Save it as PNG or JPEG.`, { cause });
  });
