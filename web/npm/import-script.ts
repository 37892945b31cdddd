// In place of src/support/import-script.ts.
const SCRIPTS: Readonly<Record<string, () => Promise<unknown>>> = {
  "webpack-lora.js": () => import("../src/index.ts"),
  "webpack-lora-audio.js": () => import("../src/audio/file.ts"),
  "chat/grammar.js": () => import("../src/tasks/chat/grammar/matcher.ts"),
  "train/trainer.js": () => import("../src/runtime/trainer.ts"),
};

export async function importBeside<Module>(name: string): Promise<Module> {
  const script = SCRIPTS[name];
  if (!script) throw new Error(`The npm package has no ${name}.`);
  return (await script()) as Module;
}
