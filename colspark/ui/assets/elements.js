"use strict";
// Building blocks of the page. Strings only ever become text nodes, never markup.

/** `h("p.muted", {title}, child, ...)`: the object is optional, and empty children are left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(element, properties);
    Object.assign(element.style, style);
  }
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

const byId = (id) => document.getElementById(id);
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item)), 0);

const formatCount = (n) => Math.round(n).toLocaleString("en-US");
const plural = (n, noun) => `${formatCount(n)} ${noun}${n === 1 ? "" : "s"}`;
const formatShare = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * Math.min(share, 1))}%`);

function formatTime(seconds) {
  if (seconds < 0.9995) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 9.995 ? 2 : 1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function formatBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// A tone is a class that sets a colour; that of a state is its first word.
const toneOf = (state) => state.split(" ")[0];
const dot = (tone) => h(`span.dot.${tone}`);
const pill = (state) => h(`span.pill.${toneOf(state)}`, state);
const meter = (tone, share) => h(`.meter.${tone}`, h("", { style: { width: `${100 * share}%` } }));
const section = (title, aside, ...body) => h("section", h(".row.wrap", h("h2", title), aside), ...body);

/** A heading that starts with "#" is that of a column of numbers. */
function table(headings, rows) {
  const cell = (tag, i, content) => h(headings[i][0] === "#" ? `${tag}.number` : tag, content);
  const head = h("tr", headings.map((heading, i) => cell("th", i, heading.replace(/^#/, ""))));
  return h(".scroll", h("table", head, rows.map((row) => h("tr", row.map((value, i) => cell("td", i, value))))));
}

/** How a step ran, as a tone and in words. */
function stepVerdict(step) {
  const inPython = step.interpreted + step.stepped_aside;
  if (step.reason && !step.compiled) return ["python", "not compiled"];
  if (!step.compiled && !inPython) return ["plain", ""];
  if (!step.compiled) return ["python", "interpreted"];
  return inPython > step.compiled / 20 ? ["python", "partly compiled"] : ["kernel", "compiled"];
}

const stageButton = (selector, id, ...content) =>
  h(`button${selector}`, { onclick: () => byId(`stage-${id}`)?.scrollIntoView({ behavior: "smooth" }) }, ...content);
