// An AI SDK middleware that fits each request, by way of `ctxsvc serve --http`.

import type { LanguageModelMiddleware } from "ai";

export interface FitOptions {
  url: string;
  /** The budget for the input. Unset: the model's window. */
  maxTokens?: number;
  /** For a server that asks for one. */
  token?: string;
}

export function fitMiddleware({ url, maxTokens, token }: FitOptions): LanguageModelMiddleware {
  return {
    specificationVersion: "v3",
    async transformParams({ params, model }) {
      const query = new URLSearchParams({ format: "ai_sdk", model: model.modelId });
      if (maxTokens !== undefined) query.set("max_tokens", String(maxTokens));
      // The rest of the parameters go too, since tools and schemas count against the budget.
      const { prompt, abortSignal, headers: _providersHeaders, ...rest } = params;
      const response = await fetch(`${url}/v1/fit?${query}`, {
        method: "POST",
        headers: {
          "content-type": "application/json",
          ...(token && { authorization: `Bearer ${token}` }),
        },
        body: JSON.stringify({ ...rest, messages: prompt }, bytesAsBase64),
        signal: abortSignal,
      });
      const text = await response.text();
      if (!response.ok) throw new Error(`ctxsvc answered ${response.status}: ${text}`);
      const { body, warnings } = JSON.parse(text, withFileUrls);
      for (const warning of warnings) console.warn(`ctxsvc: ${warning}`);
      return { ...params, prompt: body.messages };
    },
  };
}

// A Buffer has become an object by the time that a replacer is given it, so this reads the holder.
function bytesAsBase64(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const given = this[key];
  return given instanceof Uint8Array ? Buffer.from(given).toString("base64") : value;
}

// A provider takes a file's text for base64, so a URL must be a URL again.
function withFileUrls(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const isFile = key === "data" && this.type === "file" && "mediaType" in this;
  return isFile && typeof value === "string" && URL.canParse(value) ? new URL(value) : value;
}
