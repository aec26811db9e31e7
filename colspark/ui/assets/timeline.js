// The task timeline: a lane per core of each executor, on a canvas, so that the number of tasks hardly matters.

const TIMELINE = { left: 96, axis: 20, band: 18, maxBands: 4, maxLanes: 420, speculative: 1, mostlyPython: 2 };

function decodeTasks(job) {
  const width = job.task_fields.length;
  const at = Object.fromEntries(job.task_fields.map((name, index) => [name, index]));
  const tasks = [];
  for (const stage of job.stages) {
    for (const run of stage.runs) {
      const text = atob(run.tasks);
      const bytes = new Uint8Array(text.length);
      for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
      const values = new Float32Array(bytes.buffer);
      for (let i = 0; i < values.length; i += width) {
        const outcome = job.task_outcomes[values[i + at.outcome]];
        const flags = values[i + at.flags];
        const worked = flags & TIMELINE.mostlyPython ? "python" : "kernel";
        tasks.push({
          stage,
          outcome,
          start: values[i + at.start],
          end: values[i + at.end],
          compile: values[i + at.compile],
          rows: values[i + at.rows],
          produced: values[i + at.produced],
          partition: values[i + at.partition],
          attempt: values[i + at.attempt],
          executor: values[i + at.executor],
          isSpeculative: Boolean(flags & TIMELINE.speculative),
          isRetry: values[i + at.attempt] > 0 || (run !== stage.runs[0]),
          tone: outcome === "succeeded" ? worked : outcome === "running" || outcome === "killed" ? outcome : "wasted",
        });
      }
    }
  }
  return tasks;
}

/** Deal spans into as few lanes as hold them without overlap, each in order of time. */
function intoLanes(spans) {
  const lanes = [];
  for (const span of spans.sort((a, b) => a.start - b.start)) {
    // Times are float32, so a task may seem to start a hair before the one that it follows has ended.
    const lane = lanes.find((other) => other.at(-1).end <= span.start * (1 + 1e-6) + 1e-6);
    if (lane) lane.push(span);
    else lanes.push([span]);
  }
  return lanes;
}

/** The index of the first span of a lane that ends at `time` or later. */
function firstEndingFrom(lane, time) {
  let [low, high] = [0, lane.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (lane[middle].end < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Timeline {
  job = null;
  // A range of seconds, or null for the whole job.
  zoom = null;
  // Where a drag began and where it is now, and the latest event of a pointer that is over the canvas.
  drag = null;
  pointer = null;

  show(job) {
    if (job.started !== this.job?.started) this.zoom = this.drag = this.pointer = null;
    this.job = job;
    const tasks = decodeTasks(job);
    this.taskCount = tasks.length;
    this.tones = new Set(tasks.map((task) => task.tone));
    this.hasRetries = tasks.some((task) => task.isRetry && !task.isSpeculative);
    this.hasCopies = tasks.some((task) => task.isSpeculative);
    this.layOut(tasks);
  }

  get canvas() {
    return byId("timeline");
  }

  resetButton() {
    return h("button.small", { id: "show-all", hidden: !this.zoom, onclick: () => this.setZoom(null) }, "Show all");
  }

  newCanvas() {
    return h("canvas", {
      id: "timeline",
      role: "img",
      ariaLabel: `Timeline of ${plural(this.taskCount, "task")}`,
      style: { height: `${this.height}px` },
      onpointerdown: (event) => {
        this.canvas.setPointerCapture(event.pointerId);
        this.drag = [event.offsetX, event.offsetX];
      },
      onpointermove: (event) => this.move(event),
      onpointerup: () => this.endDrag(),
      onpointercancel: () => (this.drag = null),
      onpointerleave: () => this.move(null),
      ondblclick: () => this.setZoom(null),
    });
  }

  layOut(tasks) {
    const runs = this.job.stages.flatMap((stage) => stage.runs.map(({ start, end }) => ({ stage, start, end })));
    this.bands = intoLanes(runs).slice(0, TIMELINE.maxBands);
    const byExecutor = this.job.executors.map(() => []);
    for (const task of tasks) byExecutor[task.executor].push(task);
    const groups = byExecutor.map((own, i) => ({ name: this.job.executors[i], lanes: intoLanes(own) }));
    this.groups = groups.filter((group) => group.lanes.length);
    this.laneHeight = Math.max(1, Math.min(24, Math.floor(TIMELINE.maxLanes / sum(groups, (g) => g.lanes.length))));
    let y = TIMELINE.axis + this.bands.length * TIMELINE.band + 4;
    for (const group of this.groups) {
      group.y = y;
      y += group.lanes.length * this.laneHeight + (this.laneHeight >> 2);
    }
    this.height = y;
  }

  get range() {
    return this.zoom ?? [0, Math.max(this.job.seconds, 1e-6)];
  }

  timeAt(x) {
    const [from, to] = this.range;
    return from + ((to - from) * (x - TIMELINE.left)) / (this.canvas.clientWidth - TIMELINE.left);
  }

  setZoom(zoom) {
    this.zoom = zoom;
    byId("show-all").hidden = !zoom;
    this.draw();
  }

  endDrag() {
    if (!this.drag) return;
    const [a, b] = this.drag.map((x) => Math.min(Math.max(x, TIMELINE.left), this.canvas.clientWidth));
    const [from, to] = [this.timeAt(Math.min(a, b)), this.timeAt(Math.max(a, b))];
    this.drag = null;
    this.setZoom(Math.abs(a - b) > 4 && to - from > 1e-5 ? [from, to] : this.zoom);
  }

  move(event) {
    this.pointer = event;
    if (!this.drag || !event) return this.drawTooltip();
    this.drag[1] = event.offsetX;
    this.draw();
  }

  drawTooltip() {
    const [tooltip, event] = [byId("tooltip"), this.pointer];
    const text = event && !this.drag ? this.describe(event.offsetX, event.offsetY) : "";
    tooltip.hidden = !text;
    if (!text) return;
    tooltip.textContent = text;
    tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - 370))}px`;
    tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 8)}px`;
  }

  describe(x, y) {
    const group = this.groups.findLast((other) => other.y <= y);
    const lane = group
      ? group.lanes[Math.floor((y - group.y) / this.laneHeight)]
      : this.bands[Math.floor((y - TIMELINE.axis) / TIMELINE.band)];
    const span = x >= TIMELINE.left && lane?.[firstEndingFrom(lane, this.timeAt(x - 1))];
    if (!span || span.start > this.timeAt(x + 1)) return "";
    const [stage, time] = [`Stage ${span.stage.id}: ${span.stage.name}`, formatTime(span.end - span.start)];
    if (!group) return `${stage}\n${time}`;
    const kind = span.isSpeculative ? ", a speculative copy" : span.isRetry ? ", a retry" : "";
    return [
      stage,
      `Partition ${span.partition}, attempt ${span.attempt + 1}${kind}, on ${group.name}`,
      `${span.outcome.replace("_", " ")}, ${time}${span.compile ? `, of which ${formatTime(span.compile)} preparing kernels` : ""}`,
      span.rows ? `${plural(span.rows, "row")} read${span.produced > span.rows ? `, ${formatCount(span.produced)} produced` : ""}` : "",
    ].join("\n");
  }

  draw() {
    const { canvas } = this;
    if (!canvas) return;
    this.drawTooltip();
    const width = canvas.clientWidth;
    canvas.width = width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
    const style = getComputedStyle(canvas);
    const colours = {};
    const use = (tone) => (context.fillStyle = colours[tone] ??= style.getPropertyValue(`--${tone}`));
    const [from, to] = this.range;
    const pen = {
      x: (time) => Math.min(width, TIMELINE.left + Math.max(0, ((time - from) / (to - from)) * (width - TIMELINE.left))),
      box: (tone, ...box) => use(tone) && context.fillRect(...box),
      text: (tone, text, x, y, room) => use(tone) && context.measureText(text).width <= room && context.fillText(text, x, y),
    };

    this.drawAxis(pen, width);
    this.drawBands(pen);
    let labelled = -Infinity;
    for (const group of this.groups) {
      if (group.y - labelled >= 14) {
        const full = /^\d+$/.test(group.name) ? `executor ${group.name}` : group.name;
        const name = full.length > 13 ? `…${full.slice(-12)}` : full;
        pen.text("muted", name, 0, group.y + Math.max(this.laneHeight / 2, 5), Infinity);
        labelled = group.y;
      }
      group.lanes.forEach((lane, row) => this.drawLane(pen, lane, group.y + row * this.laneHeight));
    }
    if (this.drag) {
      context.globalAlpha = 0.25;
      pen.box("running", this.drag[0], 0, this.drag[1] - this.drag[0], this.height);
    }
  }

  drawAxis(pen, width) {
    const [from, to] = this.range;
    const rough = ((to - from) * 90) / Math.max(width - TIMELINE.left, 90);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
    const decimals = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
    for (let tick = Math.ceil(from / step); tick * step < to; tick++) {
      const x = Math.round(pen.x(tick * step));
      pen.box("line", x, 2, 1, this.height);
      pen.text("muted", `${(tick * step).toFixed(decimals)} s`, x + 4, 8, width - x - 4);
    }
  }

  drawBands(pen) {
    pen.text("muted", "stages", 0, TIMELINE.axis + 8, Infinity);
    this.bands.forEach((band, row) => {
      const y = TIMELINE.axis + row * TIMELINE.band;
      for (const { stage, start, end } of band) {
        const [x, length] = [pen.x(start), pen.x(end) - pen.x(start)];
        pen.box("line", x, y, Math.max(length - 1, 0), TIMELINE.band - 2);
        const long = `${stage.id}: ${stage.name}`;
        pen.text("ink", length > 7 * long.length ? long : String(stage.id), x + 4, y + 8, length - 6);
      }
    });
  }

  drawLane(pen, lane, y) {
    const [from, to] = this.range;
    const height = this.laneHeight - (this.laneHeight > 5 ? 2 : 0);
    const remarkable = [];
    const drawTask = (task, least) => {
      const x = Math.floor(pen.x(task.start));
      const length = Math.floor(pen.x(task.end)) - x;
      const drawn = Math.max(length > 3 ? length - 1 : length, least);
      pen.box(task.tone, x, y, drawn, height);
      if (task.compile) pen.box("compile", x, y, Math.min(pen.x(task.start + task.compile) - x, drawn), height);
      if (task.isSpeculative || task.isRetry) {
        pen.box(task.isSpeculative ? "copy" : "ink", x, y, drawn, Math.max(1, Math.min(4, height >> 1)));
      }
      return x + drawn;
    };
    // Of the ordinary tasks within one pixel only the first is drawn; the others go on top, and all show.
    let reached = 0;
    for (let i = firstEndingFrom(lane, from); i < lane.length && lane[i].start <= to; i++) {
      const task = lane[i];
      if (task.tone === "wasted" || task.isRetry || task.isSpeculative) remarkable.push(task);
      else if (pen.x(task.end) > reached) reached = drawTask(task, 1);
    }
    // A retry may share its pixel with the failure before it, and must not hide that.
    remarkable.sort((a, b) => (a.tone === "wasted") - (b.tone === "wasted"));
    for (const task of remarkable) drawTask(task, 2);
  }
}
