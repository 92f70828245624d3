// The bundled examples, and the project's jobs.
import { api, exampleFile, exampleJson, recentJobs, succeeded, upload } from "./api.js";
import { badge, button, fill, form, h, number, submit, table } from "./dom.js";

export async function homePage(page) {
  const [examples, jobs] = [h("div.examples"), h("section.card")];
  fill(
    page,
    h("h1", {}, "What would a new policy earn?"),
    h("p.lead", {}, "From a log of past decisions, fde estimates the whole range of outcomes: the average, the spread and the bad tail. ",
      "Try an example, or ", h("a", { href: "#/new" }, "evaluate your own log"), "."),
    h("h2", {}, "Examples ", h("span.badge", {}, "simulated data")),
    examples,
    h("h2", {}, "Jobs"),
    jobs,
  );
  fill(examples, (await exampleJson("catalogue.json")).map(exampleCard));
  await listJobs(jobs, []);
}

function exampleCard(example) {
  async function run() {
    const dataset = succeeded(await upload("datasets", example.spec, await exampleFile(example.log)));
    const ids = [];
    for (const name of example.policies) {
      const job = await api("jobs", { dataset_id: dataset.id, policy: await exampleJson(name), ...example.settings });
      ids.push(job.id);
    }
    location.hash = `#/jobs/${ids}`;
  }
  const start = Object.assign(submit("Run example"), { ariaLabel: `Run ${example.title}` });
  return h("section.card", {}, h("h3", {}, example.title), h("p.muted", {}, example.question), form(run, h("div.actions", {}, start)));
}

async function listJobs(place, earlier, query) {
  const { items, next_cursor } = await recentJobs(query);
  const jobs = [...earlier, ...items];
  if (!jobs.length) return fill(place, h("p.muted", {}, "No jobs yet. Run an example, and it will be listed here."));

  const ticked = () => [...place.querySelectorAll("input:checked")].map((box) => box.value);
  const overlay = Object.assign(button("Overlay the ticked jobs", () => (location.hash = `#/jobs/${ticked()}`)), { disabled: true });
  const onchange = () => (overlay.disabled = ticked().length < 2);
  const rows = jobs.map((job) => [
    h("input", { type: "checkbox", value: job.id, ariaLabel: `Tick ${job.name}`, disabled: !job.result, onchange }),
    h("a", { href: `#/jobs/${job.id}` }, job.name),
    job.recipe.log.name ?? "deleted",
    String(job.spec.gamma),
    number(job.result?.initial.mean),
    badge(job.result?.verdict.level ?? job.status),
    new Date(job.created_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  ]);
  fill(
    place,
    table(["", "Policy", "Log", "γ", "Mean", "Status", "Started"], rows),
    form(() => listJobs(place, jobs, `&cursor=${next_cursor}`), h("div.actions", {}, overlay, next_cursor && submit("Show older jobs", ""))),
  );
}
