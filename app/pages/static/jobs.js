// One job, or several overlaid: their progress, and then their distributions.
import { about, api, download, recentJobs, settled } from "./api.js";
import { badge, card, field, fill, form, h, problem, select, submit } from "./dom.js";
import { w1Reports } from "./w1-reports.js";
import { actionControl, stateControl } from "./values.js";

export async function jobsPage(page, ids) {
  const [title, tools, waiting] = [h("div"), h("div"), h("div")];
  fill(page, h("div.heading", {}, title, tools), waiting);
  const named = async (job) => ({ ...job, ...(await about(job)) });
  const started = await Promise.all(ids.map((id) => api(`jobs/${id}`).then(named)));
  heading(title, started);
  const jobs = await Promise.all(started.map((job) => watch(job, waiting).then((done) => (job.result ? job : named(done)))));
  const finished = jobs.filter((job) => job.result);
  if (!page.isConnected || !finished.length) return;

  heading(title, jobs);
  fill(tools, downloads(finished));
  page.append(document.getElementById("result").content.cloneNode(true));
  await explore(page, finished);
  const others = (await recentJobs()).items.filter((job) => job.result && job.id !== finished[0].id);
  const unshown = others.filter((job) => !ids.includes(job.id));
  page.querySelector("#checks").parentNode.before(overlayMore(ids, unshown, finished[0]), await w1Reports(finished[0], others));
}

function heading(place, jobs) {
  const logs = new Set(jobs.map((job) => job.recipe.log.name ?? "a deleted log"));
  const terms = new Set(jobs.map(({ spec }) => `γ = ${spec.gamma}${spec.horizon ? `, ${spec.horizon} steps` : ""}`));
  fill(place, h("h1", {}, jobs.length === 1 ? jobs[0].name : `${jobs.length} policies side by side`),
    h("p.muted", {}, `On ${[...logs].join(", ")}, with ${[...terms].join("; ")}`));
}

async function watch(job, place) {
  const [status, bar] = [h("span"), h("progress", { ariaLabel: "Progress" })];
  const cancel = form(() => api(`jobs/${job.id}/cancel`, {}), h("div.actions", {}, submit("Cancel", "")));
  const box = card([job.name, " ", status], bar, cancel);
  place.append(box);
  const done = await settled("jobs", job, (now) => {
    fill(status, badge(now.status));
    if (now.progress) bar.value = now.progress;
    return box.isConnected;
  });
  if (done.status === "succeeded") box.remove();
  else fill(box, box.firstChild, done.error && problem(done.error.detail), h("a", { href: `#/new/${job.dataset_id}` }, "Try another policy or other settings"));
  return done;
}

function downloads([first, ...beside]) {
  const report = submit("Download report");
  const save = (pressed) => pressed === report
    ? download(`jobs/${first.id}/report?${beside.map(({ id }) => `beside=${id}`).join("&")}`, "fde-report.html")
    : download(`jobs/${first.id}/distributions?format=csv`, "fde-risk-table.csv");
  return form(save, h("div.actions", {}, !beside.length && submit("Risk table (CSV)", ""), report));
}

async function explore(page, jobs) {
  async function draw(start) {
    const { figures, html } = await api("plots", { job_ids: jobs.map(({ id }) => id), ...start });
    if (!page.isConnected) return;
    // The only markup that the pages take in: the report's own sections, which the server has escaped.
    for (const [name, section] of Object.entries(html)) page.querySelector(`#${name}`).innerHTML = section;
    await drawFigures(figures);
  }
  // A result outlives its dataset, and then states are typed without help.
  const summary = (await api(`datasets/${jobs[0].dataset_id}`).catch(() => null))?.summary;
  const [state, action] = [stateControl(summary?.state_space), actionControl(summary?.action_space, "First action", "the policy's")];
  const initial = submit("Back to the initial states", ".quiet");
  const chooser = form(async (pressed) => {
    if (pressed === initial) chooser.reset();
    if (state.read() === null && action.read() !== null) throw new Error("Give the state in which that action is taken.");
    await draw({ state: state.read(), action: action.read() });
    initial.hidden = state.read() === null;
  }, h("div.inline", {}, state.elements, action.elements, submit("Show", ""), Object.assign(initial, { hidden: true })));
  fill(page.querySelector("#start"), chooser);
  await draw({});
}

function overlayMore(ids, others, first) {
  const alike = others.filter((job) => job.dataset_sha256 === first.dataset_sha256);
  const choice = select(alike.map((job) => [job.id, `${job.name}, γ = ${job.spec.gamma}`]));
  return card("Other policies",
    alike.length > 0 && form(() => (location.hash = `#/jobs/${[...ids, choice.value]}`),
      h("div.inline", {}, field("A job on the same log", choice, null, ".double"), submit("Overlay", ""))),
    h("a", { href: `#/new/${first.dataset_id}` }, "Evaluate another policy on this log"));
}
