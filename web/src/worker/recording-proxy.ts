// Lets a worker read a recording that the main thread decodes, since only that can resample.
import type { Recording } from "../audio/recording.ts";

export interface RecordingProxy {
  readonly seconds: number;
  readonly port: MessagePort;
}

type Answer = { readonly piece: Float32Array | undefined } | { readonly error: Error };

/** Answers each message with the next piece. */
export function serveRecording(recording: Recording): { proxy: RecordingProxy; close(): void } {
  const { port1, port2 } = new MessageChannel();
  const answer = (message: Answer) => port1.postMessage(message);
  port1.onmessage = () =>
    recording.read().then(
      (piece) => answer({ piece }),
      ({ message }: Error) => answer({ error: new Error(message) }),
    );
  return {
    proxy: { seconds: recording.seconds, port: port2 },
    close() {
      // The worker may be waiting for a piece.
      answer({ piece: undefined });
      port1.close();
      recording.close();
    },
  };
}

export const remoteRecording = ({ seconds, port }: RecordingProxy): Recording => ({
  seconds,
  read: () =>
    new Promise((resolve, reject) => {
      port.onmessage = ({ data }: MessageEvent<Answer>) => ("error" in data ? reject(data.error) : resolve(data.piece));
      port.postMessage(null);
    }),
  close: () => port.close(),
});
