// One job: why it took its time, its stages, and its tasks.

const TIME_KINDS = {
  kernel: "kernels and I/O",
  python: "mostly Python",
  compile: "preparing kernels",
  wasted: "failed",
  killed: "stopped",
  running: "still running",
  idle: "idle, or on other jobs",
};
// An iterative job may have thousands of stages. Past this many, the longest are shown.
const MAX_STAGES = 150;
// This much of an error stands above its traceback, which holds all of it.
const [MAX_ERROR_LINES, MAX_ERROR_LENGTH] = [5, 600];

const jobTitle = (job) => job.description || `${job.name} at ${job.call_site}`;
const legendEntry = (tone, ...words) => h("span.small", dot(tone), " ", ...words);

function jobHeading(job, taskCount) {
  const facts = [
    job.description && `${job.name} at ${job.call_site}`,
    `started ${new Date(job.started * 1000).toLocaleString()}`,
    plural(job.stages.length, "stage"),
    plural(taskCount, "task"),
    job.group && `group ${job.group}`,
    job.tags.length && `tags ${job.tags.join(", ")}`,
    job.pool !== "default" && `pool ${job.pool}`,
  ];
  return [
    h(".row.wrap", h("h1", h("span.muted", `Job ${job.id} `), jobTitle(job)), pill(job.state), h("h1.end", formatTime(job.seconds))),
    h("p.muted.small", facts.filter(Boolean).map((fact, index) => (index ? ` · ${fact}` : fact))),
  ];
}

function findingRow(finding, job) {
  const { seconds, stage_id: stageId } = finding;
  return h(
    `.finding.${finding.kind}`,
    { id: `finding ${finding.advice} ${finding.reasons}` },
    h(
      ".share",
      { title: "The part of the job's time that this touches" },
      seconds !== null && [h("b", formatShare(seconds / job.seconds)), h("span.muted.small", formatTime(seconds))],
    ),
    h(
      "",
      h("p", h("b", finding.title), " ", stageId !== null && stageButton(".small", stageId, `Stage ${stageId}`)),
      h("p.muted", finding.advice),
      finding.reasons.map((reason) => h("pre", reason)),
    ),
  );
}

function diagnosisSection(job) {
  const total = sum(Object.values(job.split), (seconds) => seconds);
  const parts = Object.entries(job.split).filter(([, seconds]) => seconds > total / 1000);
  return section(
    "diagnosis",
    "Where the time went",
    h("span.muted.small", `on ${plural(job.slots, "task slot")}`),
    h(".split", parts.map(([kind, seconds]) => h(`.${kind}`, { style: { flex: `${(1000 * seconds) / total} 0 0` } }))),
    h(".row.wrap", parts.map(([kind, seconds]) => legendEntry(kind, h("b", formatShare(seconds / total)), ` ${TIME_KINDS[kind]}`))),
    job.findings.map((finding) => findingRow(finding, job)),
  );
}

function timelineSection(timeline, job) {
  const kinds = Object.keys(TIME_KINDS).filter((tone) => timeline.tones.has(tone) || (tone === "compile" && job.split.compile));
  return section(
    "tasks",
    "Tasks",
    [
      ...kinds.map((tone) => legendEntry(tone, TIME_KINDS[tone])),
      timeline.hasRetries && h("span.small", h("span.mark"), " retry"),
      timeline.hasCopies && h("span.small", h("span.mark.speculative"), " speculative copy"),
      h("span.muted.small.end", "Drag to zoom"),
      timeline.resetButton(),
    ],
    timeline.newCanvas(),
  );
}

function stageFacts(stage) {
  const { metrics } = stage;
  const flow = (name) => {
    const [rows, bytes] = [metrics[`${name}_rows`], metrics[`${name}_bytes`]];
    return [rows && plural(rows, "row"), bytes && formatBytes(bytes)].filter(Boolean).join(", ");
  };
  const facts = {
    Tasks: `${formatCount(stage.done)} of ${formatCount(stage.tasks)}${stage.is_barrier ? ", barrier" : ""}`,
    Attempts: stage.runs.length > 1 && stage.runs.length,
    "Median task": stage.median !== null && formatTime(stage.median),
    "Slowest task": stage.slowest !== null && formatTime(stage.slowest),
    [metrics.code_built ? "Compiling" : "Preparing kernels"]: metrics.compile_seconds && formatTime(metrics.compile_seconds),
    "In Python workers": metrics.worker_seconds && formatTime(metrics.worker_seconds),
    "Waiting for peers": metrics.fetch_wait_seconds && formatTime(metrics.fetch_wait_seconds),
    Input: flow("input"),
    "Cache read": flow("cache_read"),
    "Shuffle read": flow("shuffle_read"),
    "Shuffle written": flow("shuffle_write"),
    "Cache written": flow("cache_write"),
    Spilled: flow("spill"),
  };
  const fact = ([name, value]) => (value ? h("", { id: `${stage.id} ${name}` }, h("dt", name), h("dd", value)) : null);
  return h("dl.facts", Object.entries(facts).map(fact));
}

/** A built-in function, such as `add`, has no line of its own. */
const functionAndLine = ({ function: name, call_site: site }) => (name?.includes(":") ? name : [name, site].filter(Boolean).join(" at "));

function stepRow(step) {
  const [tone, words] = stepVerdict(step);
  return [
    [dot(tone), " ", step.name, " ", h("span.muted.small", [functionAndLine(step), step.rdd_name, step.storage_level].filter(Boolean).join(" · "))],
    words,
    ...[step.compiled, step.stepped_aside, step.interpreted].map((rows) => (rows ? formatCount(rows) : "")),
    step.reason && h("pre", step.reason),
  ];
}

/** As `explain` prints it. */
function planLine({ text, rows_compiled: compiled, rows_stepped_aside: steppedAside, rows_interpreted: interpreted }) {
  const counts = Object.entries({ compiled, "stepped aside": steppedAside, interpreted }).filter(([, rows]) => rows);
  return counts.length ? `${text}  [rows: ${counts.map(([how, rows]) => `${formatCount(rows)} ${how}`).join(", ")}]` : text;
}

/** Python names the error last, after the frames of its traceback, which are indented. */
function errorOf(failure) {
  const lines = failure.split("\n");
  const lastFrame = lines.findLastIndex((line) => line.startsWith('  File "'));
  const start = lastFrame < 0 ? 0 : lines.findIndex((line, index) => index > lastFrame && !line.startsWith(" "));
  return lines.slice(Math.max(start, 0)).slice(0, MAX_ERROR_LINES).join("\n").slice(0, MAX_ERROR_LENGTH);
}

function failureSection({ state, failure }) {
  const error = errorOf(failure);
  const title = state === "cancelled" ? "Why it was cancelled" : "Why it failed";
  return section("failure", title, null, h("p.error", error), error !== failure && h("pre", failure));
}

function stageSection(stage) {
  return section(
    `stage-${stage.id}`,
    [h("span.muted", `Stage ${stage.id} `), stage.name],
    [pill(stage.state), stage.runs.length > 0 && h("b.end", formatTime(stage.seconds))],
    stage.state === "skipped" && h("p.muted", "Its output was already there, or what reads it is cached."),
    stage.runs.length > 0 && [
      stageFacts(stage),
      table(["Step", "How it ran", "#Rows in kernels", "#Stepped aside", "#Interpreted"], stage.steps.map(stepRow)),
    ],
    stage.plan.length > 0 && h("details", h("summary", "The plan that ran"), h("pre", stage.plan.map(planLine).join("\n"))),
    stage.failures.map(([message, count]) =>
      h("details", h("summary", `${plural(count, "task")} failed: `, h("b", errorOf(message))), h("pre", message)),
    ),
  );
}

function jobSections(job, timeline) {
  const named = new Set(job.findings.map((finding) => finding.stage_id));
  const weight = (stage) => (named.has(stage.id) || stage.failures.length ? job.seconds + 1 : stage.seconds);
  const kept = new Set([...job.stages].sort((a, b) => weight(b) - weight(a)).slice(0, MAX_STAGES));
  const stages = job.stages.filter((stage) => kept.has(stage));
  const note = stages.length < job.stages.length && h("span.muted.small.end", `The ${MAX_STAGES} longest`);
  return [
    jobHeading(job, timeline.taskCount),
    job.failure && failureSection(job),
    diagnosisSection(job),
    section("stages", "Stages", [legendEntry("kernel", "compiled"), legendEntry("python", "in Python"), note], stageGraph(stages)),
    timelineSection(timeline, job),
    stages.map(stageSection),
  ];
}
