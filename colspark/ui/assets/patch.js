// Updates the page in place, so that an element keeps its selection, hover, focus and scroll position.
//
// An element that stays also keeps the event handlers that it was made with. So no handler may close over data.

/** Give the element with this id these children. */
const fill = (id, ...children) => patchChildren(byId(id), h("", ...children));

/** Siblings with the same key are matched in order. Classes after the first may change. */
const keyOf = (node) => node.id || `${node.nodeName}.${node.classList?.[0]}`;

function patchChildren(parent, model) {
  const unused = Map.groupBy(parent.childNodes, keyOf);
  const children = [...model.childNodes].map((fresh) => {
    const old = unused.get(keyOf(fresh))?.shift();
    if (old instanceof Text) patchText(old, fresh.data);
    else if (old && !old.isEqualNode(fresh)) patchElement(old, fresh);
    return old ?? fresh;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function patchElement(element, model) {
  for (const name of new Set([...element.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    // It is the reader who opens details.
    if (value === element.getAttribute(name) || name === "open") continue;
    // The page's security policy lets a style be set only as a property.
    if (name === "style") element.style.cssText = model.style.cssText;
    else if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
  patchChildren(element, model);
}

/** Replace only what differs, so that the words around a changing figure stay selected. */
function patchText(node, text) {
  const old = node.data;
  if (old === text) return;
  const most = Math.min(old.length, text.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === text[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}
