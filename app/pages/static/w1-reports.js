// A job's distances from a reference: reads them, and asks for new ones.
import { api, settled } from "./api.js";
import { card, facts, field, fill, form, h, number, problem, select, show, submit, table } from "./dom.js";

const SHOWN_PAIRS = 10;

export async function w1Reports(job, otherJobs) {
  const [reports, datasets] = await Promise.all([api(`jobs/${job.id}/w1-reports`), api("datasets?limit=50")]);
  const references = [
    ...otherJobs.map(({ id, name }) => [`job_id ${id}`, `the job: ${name}`]),
    ...datasets.items.filter(({ id, status }) => status === "ready" && id !== job.dataset_id)
      .map(({ id, filename }) => [`dataset_id ${id}`, `this policy's episodes in ${filename}`]),
  ];
  const names = new Map(references.map(([value, text]) => [value.split(" ")[1], text]));
  const entry = (view) => reportEntry(view, names.get(view.spec.job_id ?? view.spec.dataset_id));
  const [list, reference] = [h("div", {}, reports.items.map(entry)), select(references)];

  async function measure() {
    const view = await api(`jobs/${job.id}/w1-reports`, Object.fromEntries([reference.value.split(" ")]));
    list.prepend(entry(await settled("w1-reports", view)));
  }
  return card("W1 reports",
    h("p.muted", {}, `How far the distributions of “${job.name}” lie from a reference. W1 is in the return's own units, and 0 is a perfect match.`),
    references.length > 0
      ? form(measure, h("div.inline", {}, field("Reference", reference, null, ".double"), submit("Measure", "")))
      : h("p.muted", {}, "Run another job, or upload episodes that this policy ran, to have a reference."),
    list);
}

function reportEntry({ spec, status, error, report }, name) {
  const against = name ?? (spec.job_id ? `the job ${spec.job_id}` : spec.dataset_id ? `the dataset ${spec.dataset_id}` : "sampled returns");
  const box = h("div.entry", {}, h("h3", {}, `Against ${against}${report ? ` (${report.metric})` : ""}`));
  if (!report) return fill(box, box.firstChild, error ? problem(error.detail) : h("p.muted", {}, `It is still ${status}.`));
  const farthest = report.pairs.filter((pair) => pair.distance !== null).sort((a, b) => b.distance - a.distance).slice(0, SHOWN_PAIRS);
  return fill(box, box.firstChild,
    facts({
      "between the pooled distributions": report.marginal, "pooled, from sampling alone": report.marginal_noise,
      "mean over pairs": report.mean, "mean, from sampling alone": report.noise, largest: report.sup,
      "expectation-extended": report.expectation_extended, CRPS: report.crps, compared: report.compared, "without an estimate": report.unsupported,
    }),
    farthest.length > 0 && h("details", {}, h("summary", {}, "The farthest pairs"),
      table(["State", "Action", "Distance"], farthest.map((pair) => [show(pair.state).slice(0, 120), show(pair.action), number(pair.distance)]))));
}
