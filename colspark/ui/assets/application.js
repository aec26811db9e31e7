// The frame around the jobs, and the loop that keeps a live page current.

// The list stays quick however many jobs a log holds; sorting reaches the others.
const MAX_LISTED_JOBS = 1000;
const POLL_MILLISECONDS = 1000;

const isReport = Boolean(byId("api/application"));
const page = { application: null, job: null, timeline: null, slowestFirst: false, drawn: {} };

/** A view, from this file or else from the server; null if there is no such thing. */
async function load(route) {
  if (isReport) return JSON.parse(byId(`api/${route}`)?.textContent ?? "null");
  const response = await fetch(`api/${route}`);
  return response.ok ? response.json() : null;
}

/** Rebuild a part only when its data has changed, so that selected text stays selected. */
function fill(id, data, build) {
  const key = JSON.stringify(data);
  if (page.drawn[id] !== key) byId(id).replaceChildren(...build().filter(Boolean));
  page.drawn[id] = key;
}

/** The job in the address, or else the latest that runs, the latest that failed, or the slowest. */
function chosenJob() {
  const { jobs } = page.application;
  const wanted = /^#job-(\d+)$/.exec(location.hash);
  if (wanted) return jobs.find((job) => job.id === Number(wanted[1]));
  const slowest = jobs.reduce((a, b) => (b.seconds > a.seconds ? b : a), jobs[0]);
  const last = jobs.at(-1);
  return jobs.findLast((job) => job.state === "running") ?? (last?.state === "succeeded" ? slowest : last);
}

function drawHeader() {
  const { name, master, id, state } = page.application;
  document.title = `${name} · colspark`;
  fill("header", [name, state], () => [
    h("b.brand", "colspark"),
    h("b.clip", name),
    h("span.muted.small.clip", `${master} · ${id}`),
    h("span.end", state === "cut short" && h("span.muted.small", "The log stops before the application's end "), pill(state)),
  ]);
}

function drawJobList(chosen) {
  const { jobs, forgotten_jobs: forgotten } = page.application;
  const longest = largest(jobs, (job) => job.seconds);
  const order = page.slowestFirst ? (a, b) => b.seconds - a.seconds : (a, b) => b.id - a.id;
  const listed = [...jobs].sort(order).slice(0, MAX_LISTED_JOBS);
  const left = forgotten + jobs.length - listed.length;
  const toggle = () => {
    page.slowestFirst = !page.slowestFirst;
    drawJobList(chosen);
  };
  const entry = (job) =>
    h(
      "a",
      { href: `#job-${job.id}`, title: jobTitle(job), ariaCurrent: job.id === chosen?.id ? "true" : null },
      h(".row", h("span.muted", job.id), h("b.clip", job.description || job.name), h("span.end", formatTime(job.seconds))),
      h(".row.small", h("span.muted.clip", job.call_site), job.state !== "succeeded" && h("span.end", pill(job.state))),
      meter(job.state === "succeeded" ? "killed" : toneOf(job.state), job.seconds / longest),
    );
  fill("jobs", [listed, chosen?.id, page.slowestFirst], () => [
    h(".row", h("h2", plural(jobs.length, "job")), h("button.small.end", { onclick: toggle }, page.slowestFirst ? "Latest first" : "Slowest first")),
    ...listed.map(entry),
    left > 0 && h("p.muted.small", `and ${formatCount(left)} more`),
  ]);
}

function drawResources() {
  const { executors, cached, settings } = page.application;
  const executorRow = (e) => [
    [e.id, e.removed && h("p.muted.small", `Removed: ${e.removed}`)],
    e.host,
    ...[e.cores, e.tasks, e.failed_tasks].map(formatCount),
    formatTime(e.task_seconds),
    ...[e.shuffle_write_bytes, e.spill_bytes].map(formatBytes),
  ];
  const cachedRow = (c) => [`${c.id} ${c.name}`, c.level, `${c.cached} of ${c.partitions ?? "?"}`, formatBytes(c.memory), formatBytes(c.disk)];
  const everyJob = h("span.muted.small", "over all jobs");
  fill("resources", [executors, cached, settings], () => [
    section("Executors", everyJob, table(["Executor", "Host", "#Cores", "#Tasks", "#Failed", "#Task time", "#Shuffle written", "#Spilled"], executors.map(executorRow))),
    cached.length > 0 && section("Cached RDDs", null, table(["RDD", "Level", "#Partitions", "#In memory", "#On disk"], cached.map(cachedRow))),
    section("Settings", null, table(["Name", "Value"], Object.entries(settings).sort())),
  ]);
}

async function drawJob(chosen) {
  const isSame = page.job?.id === chosen?.id;
  const isCurrent = isSame && ["state", "seconds", "ended_tasks"].every((name) => page.job?.[name] === chosen?.[name]);
  if (chosen && (isCurrent || (isSame && page.timeline.drag))) return;
  const job = chosen && (await load(`jobs/${chosen.id}`));
  // The reader may have moved on while this loaded.
  if (chosen?.id !== chosenJob()?.id) return;
  page.job = job;
  if (!job) {
    page.timeline = null;
    byId("job").replaceChildren(h("p.muted", page.application.jobs.length ? "That job is not on record." : "No job has started."));
    return;
  }
  const scrolled = isSame ? byId("graph").scrollLeft : 0;
  page.timeline = new Timeline(job, isSame ? page.timeline.zoom : null);
  byId("job").replaceChildren(jobSections(job, page.timeline));
  byId("graph").scrollLeft = scrolled;
  byId("tooltip").hidden = true;
  page.timeline.draw();
}

async function draw() {
  const chosen = chosenJob();
  drawHeader();
  drawJobList(chosen);
  drawResources();
  await drawJob(chosen);
}

function showDisconnected(error) {
  // This is how fetch reports that the server has gone; what was loaded stays on show.
  if (isReport || !(error instanceof TypeError) || !page.application) throw error;
  page.application.state = "disconnected";
  drawHeader();
}

async function refresh() {
  const began = performance.now();
  try {
    if (!page.application || !document.hidden) {
      const application = await load("application");
      // Another application may have taken over the port.
      if (application.id !== page.application?.id) Object.assign(page, { job: null, drawn: {} });
      page.application = application;
      await draw();
    }
  } catch (error) {
    showDisconnected(error);
  }
  // Answering takes time from the driver, so a heavy job is asked about less often.
  if (!isReport) setTimeout(refresh, Math.max(POLL_MILLISECONDS, 10 * (performance.now() - began)));
}

addEventListener("hashchange", () => draw().catch(showDisconnected));
addEventListener("resize", () => page.timeline?.draw());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => page.timeline?.draw());
refresh();
