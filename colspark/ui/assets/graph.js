// The stage graph: a card per stage, with a line for each shuffle.

const CARD = { width: 216, gapX: 40, gapY: 12, top: 10, head: 44, line: 19, maxSteps: 7 };

/** Each stage stands as far right as its readers allow, so that lines stay short. */
function stageColumns(stages) {
  const columns = new Map(stages.map((stage) => [stage.id, 0]));
  // Parents come first, but for a stage that was run again after a loss, which takes one more pass.
  for (let moved = true, pass = 0; moved && pass < stages.length; pass++) {
    moved = false;
    for (const stage of [...stages].reverse()) {
      for (const parent of stage.parents.filter((id) => columns.get(id) <= columns.get(stage.id))) {
        columns.set(parent, columns.get(stage.id) + 1);
        moved = true;
      }
    }
  }
  const last = largest([...columns.values()], (column) => column);
  return (stage) => last - columns.get(stage.id);
}

function stageCard(stage) {
  const { steps } = stage;
  const hidden = steps.length - CARD.maxSteps;
  const shown = hidden > 0 ? [...steps.slice(0, 3), { name: "…" }, ...steps.slice(4 + hidden)] : steps;
  const progress = `${formatCount(stage.done)} of ${formatCount(stage.tasks)}`;
  const card = stageButton(
    `.stage.${toneOf(stage.state)}`,
    stage.id,
    h(
      "span.row",
      h("b", `Stage ${stage.id}`),
      h("span.muted.clip", { succeeded: plural(stage.tasks, "task"), running: progress }[stage.state] ?? stage.state),
      stage.runs.length > 0 && h("b.end", formatTime(stage.seconds)),
    ),
    meter(stage.state === "succeeded" ? "killed" : toneOf(stage.state), stage.done / stage.tasks, `${progress} tasks done`),
    shown.map((step) => {
      const [tone, words] = stepVerdict(step);
      const note = step.storage_level ? "persisted" : tone === "python" ? words : "";
      return h("span.row", { title: step.reason || words }, dot(tone), h("span.clip", step.name), h("span.muted.end", note));
    }),
  );
  return { card, height: CARD.head + CARD.line * shown.length };
}

function stageGraph(stages) {
  const columnOf = stageColumns(stages);
  const bottoms = new Map();
  const places = new Map();
  for (const stage of stages) {
    const { card, height } = stageCard(stage);
    card.id = `card-${stage.id}`;
    const x = columnOf(stage) * (CARD.width + CARD.gapX);
    const y = bottoms.get(x) ?? CARD.top;
    bottoms.set(x, y + height + CARD.gapY);
    Object.assign(card.style, { left: `${x}px`, top: `${y}px`, width: `${CARD.width}px`, height: `${height}px` });
    places.set(stage.id, { card, x, y, height });
  }
  const width = largest([...bottoms.keys()], (x) => x) + CARD.width;
  const height = largest([...bottoms.values()], (y) => y) - CARD.gapY;

  let outline = "";
  for (const stage of stages) {
    const to = places.get(stage.id);
    for (const from of stage.parents.map((id) => places.get(id)).filter(Boolean)) {
      const [x1, y1, x2, y2] = [from.x + CARD.width, from.y + 16, to.x, to.y + 16];
      // A line that skips columns runs above the cards, or it would seem to end at one of them.
      const detour = x2 - x1 > CARD.gapX ? `h8V2H${x2 - 16}V${y2}H${x2}` : "";
      outline += `M${x1} ${y1}${detour || `C${x1 + 20} ${y1} ${x2 - 26} ${y2} ${x2} ${y2}`}m-6 -4l6 4l-6 4`;
    }
  }
  // The namespace is a name, and nothing is fetched from it.
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  path.setAttribute("d", outline);
  svg.append(path);
  const size = { width: `${width}px`, height: `${height}px` };
  Object.assign(svg.style, size);
  return h(".scroll", { id: "graph" }, h(".graph", { style: size }, svg, [...places.values()].map((p) => p.card)));
}
