export const decodePicture = (image: Blob | ImageData, label: string): Promise<ImageBitmap> =>
  createImageBitmap(image).catch((cause) => {
    throw new Error(`${label} is not a picture that this browser can read, or is damaged. Save it as PNG or JPEG.`, {
      cause,
    });
  });
