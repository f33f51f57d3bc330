import { parseXml, XmlElement, XmlText } from "@rgrove/parse-xml";
import type { Json } from "./json.ts";

function contentOf(element: XmlElement): Json | string {
  let text = "";
  let children: Json | undefined;
  for (const child of element.children) {
    if (child instanceof XmlText) text += child.text.trim();
    if (!(child instanceof XmlElement)) continue;
    children ??= Object.create(null) as Json;
    const [known, value] = [children[child.name], contentOf(child)];
    if (Array.isArray(known)) known.push(value);
    else children[child.name] = known === undefined ? value : [known, value];
  }
  const { id } = element.attributes;
  if (!children && id === undefined) return text;
  return Object.assign(children ?? {}, { "@id": id, "#text": text || undefined });
}

/**
 * The root element as plain data: the text of an element with no children, and a list for one that repeats. It throws
 * if the XML is not well formed. A control character, as in the name of a process, does not count as that.
 */
export function readXml(text: string): Json | string {
  return contentOf(parseXml(text.replace(/[^\t\n -\ufffd]/g, "\ufffd")).root as XmlElement);
}

/** An element that may come any number of times. */
export function each(value: unknown): unknown[] {
  return value === undefined ? [] : [value].flat();
}
