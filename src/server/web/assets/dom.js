export const byId = (id) => document.getElementById(id);

/** A copy of the element in a <template>. */
export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

/** Only adds to the text if it has grown, so that a selection outlives the next token. */
export function showText(element, text) {
  const node = element.firstChild;
  if (node && text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else element.textContent = text;
}
