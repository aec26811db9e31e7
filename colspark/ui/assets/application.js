// The frame around the jobs, and the loop that keeps a live page current.

const POLL_MILLISECONDS = 1000;

const isReport = Boolean(byId("api/application"));
const timeline = new Timeline();
const page = {
  application: null,
  // The job on show, and whether the reader has touched it, after which no other job takes its place.
  job: null,
  isPinned: false,
  // The request that the server answers as the application ends, and its answer: every view by its route.
  ending: null,
  lastViews: null,
};

/** A view, from this file or else from the server; null if it cannot be had. */
async function load(route) {
  if (isReport) return JSON.parse(byId(`api/${route}`)?.textContent ?? "null");
  try {
    const response = await fetch(`api/${route}`);
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/** The job in the address. Without one, the job on show stays until a later one runs, fails or takes longer. */
function chosenJob() {
  const { jobs } = page.application;
  const wanted = /^#job-(\d+)$/.exec(location.hash);
  if (wanted) return jobs.find((job) => job.id === Number(wanted[1]));
  const shown = jobs.find((job) => job.id === page.job?.id);
  if (shown && (page.isPinned || shown.state === "running")) return shown;
  const later = jobs.filter((job) => !shown || job.id > shown.id);
  const latest = (state) => later.findLast((job) => job.state === state);
  const slower = (a, b) => (!a || (a.state !== "failed" && b.seconds > a.seconds) ? b : a);
  return latest("running") ?? latest("unfinished") ?? latest("failed") ?? later.reduce(slower, shown);
}

function drawHeader() {
  const { name, master, id, state } = page.application;
  document.title = `${name} · colspark`;
  fill("header", h("b.brand", "colspark"), h("b.clip", name), h("span.muted.small.clip", `${master} · ${id}`), h("span.end", pill(state)));
}

function drawNotice() {
  const { state, report_command: command } = page.application;
  const words = {
    "cut short": "The log stops before the application's end.",
    ended: !isReport && "The application has ended. This page lasts until you reload or close it.",
    disconnected: "The application does not answer, and may have been killed. This is what it last reported.",
  }[state];
  const advice = command
    ? [" For a report that you can keep, run ", h("code", command)]
    : [" To keep a report next time, set ", h("code", "spark.eventLog.enabled=true"), " and afterwards run ", h("code", "colspark report colspark-events")];
  fill("notice", words && h("p", words, !isReport && advice));
}

function drawResources() {
  const { executors, cached, settings } = page.application;
  const executorRow = (e) => [
    e.id,
    e.host,
    ...[e.cores, e.tasks, e.failed_tasks].map(formatCount),
    formatTime(e.task_seconds),
    ...[e.shuffle_write_bytes, e.spill_bytes].map(formatBytes),
    e.removed && h("p.muted.small", `Removed: ${e.removed}`),
  ];
  const cachedRow = (c) => [
    [c.name && h("p", h("b", c.name)), `${c.id} ${c.origin}`],
    c.level,
    `${c.cached} of ${c.partitions ?? "?"}`,
    ...[c.memory, c.disk].map(formatBytes),
  ];
  const everyJob = h("span.muted.small", "over all jobs");
  fill("resources", [
    section("executors", "Executors", everyJob, table(["Executor", "Host", "#Cores", "#Tasks", "#Failed", "#Task time", "#Shuffle written", "#Spilled"], executors.map(executorRow))),
    cached.length > 0 && section("cached", "Cached RDDs", null, table(["RDD", "Level", "#Partitions", "#In memory", "#On disk"], cached.map(cachedRow))),
    section("settings", "Settings", null, table(["Name", "Value"], Object.entries(settings).sort())),
  ]);
}

async function drawJob(chosen) {
  const isSame = page.job?.id === chosen?.id;
  const isCurrent = isSame && ["state", "seconds", "ended_tasks"].every((name) => page.job?.[name] === chosen?.[name]);
  if (chosen && isCurrent) return;
  const route = `jobs/${chosen?.id}`;
  const loaded = chosen && (page.lastViews?.[route] ?? (await load(route)));
  // The application may have ended while this loaded, and the reader may have moved on.
  const job = page.lastViews?.[route] ?? loaded;
  if (chosen?.id === chosenJob()?.id) showJob(job ?? (isSame ? page.job : null));
}

function showJob(job) {
  const isOther = job?.id !== page.job?.id;
  page.job = job;
  if (!job) {
    const { jobs, state } = page.application;
    const missing = state === "disconnected" ? "That job was not loaded while the application answered." : "That job is not on record.";
    return fill("job", h("p.muted", jobs.length ? missing : "No job has started."));
  }
  if (isOther) fill("job");
  timeline.show(job);
  fill("job", jobSections(job, timeline));
  timeline.draw();
  if (isOther) {
    byId("details").scrollTop = 0;
    scrollListTo(job);
  }
}

async function draw() {
  const chosen = chosenJob();
  drawHeader();
  drawNotice();
  fill("jobs", jobList(page.application, chosen));
  drawResources();
  await drawJob(chosen);
}

/** Nobody knows what became of whatever was running. */
function loseContact() {
  page.application.state = "disconnected";
  for (const part of [...page.application.jobs, page.job, ...(page.job?.stages ?? [])]) {
    if (part?.state === "running") part.state = "unfinished";
  }
  showJob(page.job);
}

function awaitTheEnd() {
  page.ending?.close();
  page.ending = new EventSource("api/end");
  page.ending.onmessage = ({ data }) => {
    page.ending.close();
    const views = JSON.parse(data);
    if (views.application.id !== page.application.id) return;
    Object.assign(page, { lastViews: views, application: views.application });
    draw();
  };
}

async function update() {
  const application = await load("application");
  // A later application may take over the port.
  if (application && application.id !== page.application?.id) {
    Object.assign(page, { application, job: null, isPinned: false, lastViews: null });
    if (!isReport) awaitTheEnd();
  } else if (page.lastViews || !page.application) return;
  else if (application) page.application = application;
  else loseContact();
  await draw();
}

async function poll() {
  const began = performance.now();
  // Nothing may move between the press and the release of a click, or while text is being selected.
  const isBusy = document.hidden || document.body.matches(":active");
  if (!page.application || !isBusy) await update();
  // Answering takes time from the driver, so a heavy job is asked about less often.
  if (!isReport) setTimeout(poll, Math.max(POLL_MILLISECONDS, 10 * (performance.now() - began)));
}

for (const kind of ["pointerdown", "keydown", "wheel"]) {
  byId("details").addEventListener(kind, () => (page.isPinned = Boolean(page.job)), { passive: true });
}
addEventListener("hashchange", draw);
addEventListener("resize", () => timeline.draw());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => timeline.draw());
poll();
