// One job: why it took its time, its stages, and its tasks.

const TIME_KINDS = {
  kernel: "kernels and I/O",
  python: "mostly Python",
  compile: "compiling",
  wasted: "failed or stopped",
  running: "still running",
  idle: "idle, or on other jobs",
};
const TASK_KINDS = { ...TIME_KINDS, wasted: "failed", killed: "stopped" };
// An iterative job may have thousands of stages. Past this many, the longest are shown.
const MAX_STAGES = 150;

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
    h(".row", h("h1", h("span.muted", `Job ${job.id} `), jobTitle(job)), pill(job.state), h("h1.end", formatTime(job.seconds))),
    h("p.muted.small", facts.filter(Boolean).join(" · ")),
  ];
}

function findingRow(finding, job) {
  const { seconds, stage_id: stageId } = finding;
  return h(
    `.finding.${finding.kind}`,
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
    "Where the time went",
    h("span.muted.small", `on ${plural(job.slots, "task slot")}`),
    h(".split", parts.map(([kind, seconds]) => h(`.${kind}`, { style: { flex: `${(1000 * seconds) / total} 0 0` } }))),
    h(".row.wrap", parts.map(([kind, seconds]) => legendEntry(kind, h("b", formatShare(seconds / total)), ` ${TIME_KINDS[kind]}`))),
    job.findings.map((finding) => findingRow(finding, job)),
  );
}

function timelineSection(timeline, job) {
  const kinds = Object.keys(TASK_KINDS).filter((tone) => timeline.tones.has(tone) || (tone === "compile" && job.split.compile));
  return section(
    "Tasks",
    [
      ...kinds.map((tone) => legendEntry(tone, TASK_KINDS[tone])),
      timeline.hasRetries && h("span.small", h("span.mark"), " retry"),
      timeline.hasCopies && h("span.small", h("span.mark.speculative"), " speculative copy"),
      h("span.muted.small.end", "Drag to zoom"),
      timeline.reset,
    ],
    timeline.canvas,
  );
}

function stageFacts(stage) {
  const { metrics } = stage;
  const flow = (name) => {
    const [rows, bytes] = [metrics[`${name}_rows`], metrics[`${name}_bytes`]];
    return [rows && plural(rows, "row"), bytes && formatBytes(bytes)].filter(Boolean).join(", ");
  };
  const facts = {
    Tasks: `${formatCount(stage.succeeded)} of ${formatCount(stage.tasks)}${stage.is_barrier ? ", barrier" : ""}`,
    Attempts: stage.runs.length > 1 && stage.runs.length,
    "Median task": stage.median !== null && formatTime(stage.median),
    "Slowest task": stage.slowest !== null && formatTime(stage.slowest),
    Compiling: metrics.compile_seconds && formatTime(metrics.compile_seconds),
    "In Python workers": metrics.worker_seconds && formatTime(metrics.worker_seconds),
    "Waiting for peers": metrics.fetch_wait_seconds && formatTime(metrics.fetch_wait_seconds),
    Input: flow("input"),
    "Cache read": flow("cache_read"),
    "Shuffle read": flow("shuffle_read"),
    "Shuffle written": flow("shuffle_write"),
    "Cache written": flow("cache_write"),
    Spilled: flow("spill"),
  };
  return h("dl.facts", Object.entries(facts).map(([name, value]) => value ? h("", h("dt", name), h("dd", value)) : null));
}

function stepRow(step) {
  const [tone, words] = stepVerdict(step);
  return [
    [dot(tone), " ", step.name, " ", h("span.muted.small", [step.function ?? step.call_site, step.storage_level].filter(Boolean).join(" · "))],
    [words, step.reason && h("pre", step.reason)],
    ...[step.compiled, step.stepped_aside, step.interpreted].map((rows) => (rows ? formatCount(rows) : "")),
  ];
}

function stageSection(stage) {
  const element = section(
    [h("span.muted", `Stage ${stage.id} `), stage.name],
    [pill(stage.state), stage.runs.length > 0 && h("b.end", formatTime(stage.seconds))],
    stage.state === "skipped" && h("p.muted", "Its output was already there, or what reads it is cached."),
    stage.runs.length > 0 && [
      stageFacts(stage),
      table(["Step", "How it ran", "#Rows in kernels", "#Stepped aside", "#Interpreted"], stage.steps.map(stepRow)),
    ],
    stage.failures.map(([message, count]) => [h("p.small", `${plural(count, "task")} failed with:`), h("pre", message)]),
  );
  element.id = `stage-${stage.id}`;
  return element;
}

function jobSections(job, timeline) {
  const named = new Set(job.findings.map((finding) => finding.stage_id));
  const weight = (stage) => (named.has(stage.id) || stage.failures.length ? job.seconds + 1 : stage.seconds);
  const kept = new Set([...job.stages].sort((a, b) => weight(b) - weight(a)).slice(0, MAX_STAGES));
  const stages = job.stages.filter((stage) => kept.has(stage));
  const note = stages.length < job.stages.length && h("span.muted.small.end", `The ${MAX_STAGES} longest`);
  return h(
    "",
    jobHeading(job, timeline.taskCount),
    job.failure && section(job.state === "cancelled" ? "Why it was cancelled" : "Why it failed", null, h("pre", job.failure)),
    diagnosisSection(job),
    section("Stages", [legendEntry("kernel", "compiled"), legendEntry("python", "in Python"), note], stageGraph(stages, job.seconds)),
    timelineSection(timeline, job),
    stages.map(stageSection),
  );
}
