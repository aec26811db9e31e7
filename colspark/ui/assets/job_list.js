// The list of jobs. It is one stop for the Tab key, and the arrow keys move within it.

// The list stays quick however many jobs a log holds; sorting reaches the others.
const MAX_LISTED_JOBS = 1000;

const listing = { slowestFirst: false, onlyFailed: false };

function toggleListing(event) {
  const { name } = event.currentTarget;
  listing[name] = !listing[name];
  draw();
}

function moveAlongList(event) {
  const entries = [...byId("jobs").querySelectorAll("a")];
  const at = entries.indexOf(event.target);
  const next = entries[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: entries.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

function jobEntry(job, longest, isChosen, isTabStop) {
  const bar =
    job.state === "running"
      ? meter("running", job.done / job.tasks, `${formatCount(job.done)} of ${plural(job.tasks, "task")}`)
      : meter(job.state === "succeeded" ? "killed" : toneOf(job.state), job.seconds / longest, "Its time, against the slowest job's");
  return h(
    "a",
    {
      id: `entry-${job.id}`,
      href: `#job-${job.id}`,
      title: jobTitle(job),
      ariaCurrent: isChosen ? "true" : null,
      tabIndex: isTabStop ? 0 : -1,
      onkeydown: moveAlongList,
    },
    h(".row", h("span.muted", job.id), h("b.clip", job.description || job.name), h("span.end", formatTime(job.seconds))),
    h(".row.small", h("span.muted.clip", job.call_site), job.state !== "succeeded" && h("span.end", pill(job.state))),
    bar,
  );
}

function jobList({ jobs, forgotten_jobs: forgotten }, chosen) {
  const longest = largest(jobs, (job) => job.seconds);
  const failed = jobs.filter((job) => job.state === "failed");
  const onlyFailed = listing.onlyFailed && failed.length > 0;
  const order = listing.slowestFirst ? (a, b) => b.seconds - a.seconds : (a, b) => b.id - a.id;
  const wanted = (onlyFailed ? failed : jobs).toSorted(order);
  const listed = wanted.filter((job, index) => index < MAX_LISTED_JOBS || job === chosen);
  const left = (onlyFailed ? 0 : forgotten) + wanted.length - listed.length;
  const tabStop = listed.includes(chosen) ? chosen : listed[0];
  const toggle = (name, ariaPressed, words) => h(`button.${name}.small`, { name, ariaPressed, onclick: toggleListing }, words);
  return [
    h(
      ".row",
      h("h2", plural(jobs.length, "job")),
      failed.length > 0 && toggle("onlyFailed", onlyFailed, `${formatCount(failed.length)} failed`),
      toggle("slowestFirst", null, listing.slowestFirst ? "Latest first" : "Slowest first"),
    ),
    listed.map((job) => jobEntry(job, longest, job === chosen, job === tabStop)),
    left > 0 && h("p.muted.small", `and ${formatCount(left)} more`),
  ];
}

/** Bring a job's entry to the middle of the list, unless it is in view. */
function scrollListTo(job) {
  const [list, entry] = [byId("jobs"), byId(`entry-${job.id}`)];
  if (!entry) return;
  const top = entry.offsetTop - list.scrollTop;
  const isInView = top >= list.firstChild.offsetHeight && top + entry.offsetHeight <= list.clientHeight;
  if (!isInView) list.scrollTop = entry.offsetTop - (list.clientHeight - entry.offsetHeight) / 2;
}
