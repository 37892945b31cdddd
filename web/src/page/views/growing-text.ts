// A fast GPU writes many words between two frames. Laying a long text out for each would hold the model up.

const NEAR_END_PIXELS = 80;

/** Gives a function that has `draw` called before the next frame, and only once however often it is called. */
export function oncePerFrame(draw: () => void): () => void {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      draw();
    });
  };
}

/** Gives a function that scrolls a box that has grown to its end, unless the reader has scrolled away from there. */
export function followingEnd(box: Element): () => void {
  let lastHeight = box.scrollHeight;
  return () => {
    if (lastHeight - box.scrollTop < box.clientHeight + NEAR_END_PIXELS) box.scrollTop = box.scrollHeight;
    lastHeight = box.scrollHeight;
  };
}
