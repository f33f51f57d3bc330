// Browsers see no place to wrap in `node[717,734]`, and break where the line ends: 73 and 4. This offers them the commas.
{
  const texts = document.createNodeIterator(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const lists = [];
  for (let text = texts.nextNode(); text; text = texts.nextNode()) {
    if (text.parentNode instanceof HTMLElement && /\[\d[\d-]*,\d/.test(text.data)) lists.push(text);
  }
  for (const text of lists) {
    const pieces = text.data.replace(/\[[\d,…-]+\]/g, (list) => list.replaceAll(",", ",\0")).split("\0");
    text.after(...pieces.slice(1).flatMap((piece) => [document.createElement("wbr"), piece]));
    text.data = pieces[0];
  }
}
