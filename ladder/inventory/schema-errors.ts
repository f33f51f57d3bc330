// Ajv's errors, in words for whoever wrote the file.

import type { TSchema } from "@sinclair/typebox";
import type { ErrorObject } from "ajv";
import { suggest } from "../wording.ts";
import { DURATION } from "./duration.ts";

const TYPES: Record<string, string> = {
  string: "text",
  number: "a number",
  integer: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "keys and values",
};

export function explain({ keyword, params, data, parentSchema, message, propertyName }: ErrorObject): string {
  const found = `, found ${JSON.stringify(data)?.slice(0, 60)}`;
  const properties: Record<string, TSchema> = parentSchema?.properties ?? {};
  switch (keyword) {
    case "additionalProperties":
      return `unknown key; ${suggest(params.additionalProperty, Object.keys(properties))}`;
    case "required":
      return `missing; expected ${lowerFirst(properties[params.missingProperty]?.description ?? "a value")}`;
    case "type":
      return `expected ${[params.type]
        .flat()
        .map((type) => TYPES[type])
        .join(" or ")}${found}`;
    case "enum":
      return `expected one of ${params.allowedValues.join(", ")}${found}`;
    case "pattern":
      if (params.pattern === DURATION) return `expected a duration such as 90s, 30m or 14d${found}`;
      return propertyName
        ? `expected a key that matches ${params.pattern}`
        : `expected ${lowerFirst(parentSchema?.description ?? params.pattern)}${found}`;
    case "minLength":
    case "minItems":
      return "expected a value, found nothing";
    default:
      return `${message}${found}`;
  }
}

function lowerFirst(text: string): string {
  return text.charAt(0).toLowerCase() + text.slice(1);
}
