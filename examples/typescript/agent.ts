// An AI SDK agent whose requests are fitted. Its arguments are ctxsvc's URL and a provider's.

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, stepCountIs, tool, wrapLanguageModel } from "ai";
import { z } from "zod";

import { fitMiddleware } from "./middleware.js";

const [url, baseURL] = process.argv.slice(2);
const provider = createOpenAICompatible({ name: "provider", baseURL });

const { text } = await generateText({
  model: wrapLanguageModel({
    model: provider("gpt-4o"),
    middleware: fitMiddleware({ url, maxTokens: 4000 }),
  }),
  system: "You track parcels.",
  prompt: "Find the parcel that is lost. Never cancel an order.",
  tools: {
    track: tool({
      description: "Lists the scans of an order.",
      inputSchema: z.object({ order: z.number() }),
      execute: ({ order }) => `Order ${order} was scanned at a depot.\n`.repeat(100),
    }),
  },
  stopWhen: stepCountIs(20),
});
console.log(text);
