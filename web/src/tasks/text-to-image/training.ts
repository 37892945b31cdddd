// Training a picture model, with the flow-matching loss of diffusers' DreamBooth script.
import type { TrainOptions } from "../../api.ts";
import { type CaptionedPicture, mixedFolders, readPictures } from "../../datasets/pictures.ts";
import type { ImageModel, ReferenceImage } from "../../families/image-model.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import type { ForwardContext } from "../../model/context.ts";
import { wholeNumber } from "../../support/arguments.ts";
import { sha256 } from "../../support/checksums.ts";
import { TorchGenerator } from "../../support/torch-random.ts";
import { squaredErrorLoss } from "../../train/losses.ts";
import type { Objective, Training } from "../../train/objective.ts";
import type { Pipeline } from "../task.ts";
import { LONGEST_SIDE } from "./limits.ts";
import { middleOf, readSquare } from "./pictures.ts";
import type { ImageSettings } from "./text-to-image.ts";

type ImagePipeline = Pipeline<ImageModel, ImageSettings>;

/** The script's. */
export const MAX_DEFAULT_SIDE = 512;

/** They wait on the host, which leaves the GPU's memory to the transformer. */
interface Encoded {
  readonly values: Float32Array;
  readonly rows: number;
  readonly cols: number;
}

const toHost = (context: ForwardContext, encode: () => Promise<Tensor>): Promise<Encoded> =>
  context.ops.scopeAsync(async () => {
    const x = await encode();
    return { values: await context.read(x), rows: x.rows, cols: x.cols };
  });

function sideFor({ model, settings }: ImagePipeline, { resolution }: TrainOptions): number {
  const multiple = model.sideMultiple;
  const usual = Math.min(settings.width, settings.height, MAX_DEFAULT_SIDE - (MAX_DEFAULT_SIDE % multiple));
  const side = wholeNumber("resolution", resolution ?? usual, { least: multiple, most: LONGEST_SIDE });
  if (side % multiple !== 0) throw new RangeError(`resolution must be a multiple of ${multiple}, not ${side}.`);
  return side;
}

async function objective(
  pipeline: ImagePipeline,
  pictures: readonly CaptionedPicture[],
  options: TrainOptions,
): Promise<Objective> {
  const { model, queue } = pipeline;
  const { flow } = model;
  const side = sideFor(pipeline, options);
  const [squares, identity] = [[] as ImageData[], [] as string[][]];
  for (const { image, caption, place } of pictures) {
    squares.push(await readSquare(image, place, side));
    // Not the decoded pixels, to which some browsers add noise against tracking.
    const given = image instanceof Blob ? await image.arrayBuffer() : image.data;
    identity.push([await sha256(new Uint8Array(given as ArrayBuffer)), caption]);
  }
  const truncated = pictures.filter(({ caption }) => model.measurePrompt(caption).overflow).length;
  const notes = mixedFolders(pictures);
  if (truncated)
    notes.push(`Cut ${truncated} of the ${pictures.length} captions to the length of this site's prompts.`);
  const [latents, texts] = [[] as Encoded[], new Map<string, Encoded>()];

  return {
    lossWeights: pictures.map(() => 1),
    identity: [identity, side],
    truncated,
    notes,
    async prepare(context) {
      for (const caption of new Set(pictures.map(({ caption }) => caption))) {
        texts.set(caption, await toHost(context, () => flow.encodePrompt(context, caption)));
      }
      for (const square of squares) {
        const picture: ReferenceImage = middleOf(square, model.sideMultiple);
        latents.push(await toHost(context, () => flow.encodePicture(context, picture)));
      }
      queue.gpu.releaseIdle();
    },
    async loss(pass, index, { scale, seed }) {
      const upload = ({ values, rows, cols }: Encoded) => pass.ops.upload(values, rows, cols);
      const clean = latents[index] as Encoded;
      const generator = new TorchGenerator(seed);
      const level = flow.noiseLevel(generator.uniform());
      const noise = generator.normal(clean.values.length);
      const mixed = (ofPicture: number, ofNoise: number) =>
        upload({
          ...clean,
          values: clean.values.map((value, i) => ofPicture * value + ofNoise * (noise[i] as number)),
        });
      const text = upload(texts.get(pictures[index]?.caption ?? "") as Encoded);
      const [noisy, target] = [mixed(1 - level, level), mixed(-1, 1)];
      const predicted = await flow.velocity(pass, noisy, { text, size: { width: side, height: side }, level });
      return squaredErrorLoss(queue.gpu, pass, predicted, target, scale);
    },
  };
}

export const pictureTraining: Training<ImagePipeline, readonly CaptionedPicture[]> = {
  batchSize: 1,
  learningRate: 1e-4,
  length: { steps: 500 },
  ownOptions: ["resolution", "caption"],
  peftTask: null,
  recordedSettings: ["prompt_length", "text_layers"],
  read: ({ examples, caption }) => readPictures(examples, caption),
  layers: ({ model: { flow } }) => ({ component: flow.component, usual: flow.defaultTargets, heads: [] }),
  objective,
};
