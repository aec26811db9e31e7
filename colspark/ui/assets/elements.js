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
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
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
const meter = (tone, share, title) => h(`.meter.${tone}`, { title }, h("", { style: { width: `${100 * (share || 0)}%` } }));

/** `id` tells it from the sections that come and go around it. */
const section = (id, title, aside, ...body) => h("section", { id, tabIndex: -1 }, h(".row.wrap", h("h2", title), aside), ...body);

/** A heading that starts with "#" is that of a column of numbers. A cell past the last heading gets a line to itself. */
function table(headings, rows) {
  const labels = headings.map((heading) => heading.replace(/^#/, ""));
  const cell = (tag, i, content) => {
    const element = h(headings[i][0] === "#" ? `${tag}.number` : tag, content);
    // A narrow window has no row of headings, and shows this in each cell.
    element.dataset.label = labels[i];
    return element;
  };
  const line = (row) => [
    h("tr", labels.map((_, i) => cell("td", i, row[i]))),
    row[labels.length] && h("tr.note", h("td", { colSpan: labels.length }, row[labels.length])),
  ];
  return h(".scroll", h("table", h("tr.headings", labels.map((label, i) => cell("th", i, label))), rows.map(line)));
}

/** How a step ran, as a tone and in words. */
function stepVerdict(step) {
  const inPython = step.interpreted + step.stepped_aside;
  if (step.reason && !step.compiled) return ["python", "not compiled"];
  if (!step.compiled && !inPython) return ["plain", ""];
  if (!step.compiled) return ["python", "interpreted"];
  return inPython > step.compiled / 20 ? ["python", "partly compiled"] : ["kernel", "compiled"];
}

function goToStage(event) {
  const stage = byId(`stage-${event.currentTarget.value}`);
  stage?.focus({ preventScroll: true });
  stage?.scrollIntoView({ behavior: "smooth" });
}

const stageButton = (selector, id, ...content) => h(`button${selector}`, { value: id, onclick: goToStage }, ...content);
