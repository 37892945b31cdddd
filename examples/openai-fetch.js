// Lets the `openai` client, or any library that is built on it, talk to a model in the page:
//   const client = new OpenAI({ apiKey: "none", fetch: openAiFetch(model), dangerouslyAllowBrowser: true });

async function* events(chunks) {
  for await (const chunk of chunks) yield `data: ${JSON.stringify(chunk)}\n\n`;
  yield "data: [DONE]\n\n";
}

function eventStream(chunks) {
  const lines = events(chunks);
  const text = new ReadableStream({
    async pull(controller) {
      const { done, value } = await lines.next();
      if (done) controller.close();
      else controller.enqueue(new TextEncoder().encode(value));
    },
    cancel: () => lines.return(),
  });
  return new Response(text, { headers: { "Content-Type": "text/event-stream" } });
}

export const openAiFetch = (model) => async (url, init) => {
  const refusal = (status, { message, code }) => Response.json({ error: { message, code } }, { status });
  if (!String(url).endsWith("/chat/completions")) return refusal(404, { message: "Only chat completions run here." });
  try {
    const request = JSON.parse(init.body);
    const reply = await model.chat.completions.create(request, { signal: init.signal });
    return request.stream ? eventStream(reply) : Response.json(reply);
  } catch (error) {
    if (init.signal?.aborted) throw error;
    return refusal(error instanceof TypeError || error instanceof RangeError ? 400 : 500, error);
  }
};
