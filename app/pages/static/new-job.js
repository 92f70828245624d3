// From a log to a job, in three steps.
import { api, settled } from "./api.js";
import { card, field, fill, form, h, jsonIn, numberIn, numberInput, select, submit } from "./dom.js";
import { logStep } from "./log-step.js";
import { policyStep } from "./policy-step.js";

export async function newJobPage(page, datasetId) {
  fill(page, h("h1", {}, "Evaluate a policy on your log"), h("p.lead", {}, "Give the log, describe the policy, and say how far ahead to look."));
  const earlier = (await api("datasets?limit=50")).items.filter(({ status }) => status === "ready");
  const dataset = datasetId && (await settled("datasets", await api(`datasets/${datasetId}`)));
  page.append(logStep(dataset, earlier));
  if (dataset?.status === "ready") {
    const policy = policyStep(dataset);
    page.append(policy.element, settingsStep(dataset, policy));
  }
}

function settingsStep(dataset, policy) {
  const gamma = numberInput({ min: 0, max: 1, value: 0.95, required: true });
  const horizon = numberInput({ min: 1, step: 1, placeholder: "no limit" });
  const replicates = select([[0, "none"], [20, "from 20 refits"], [100, "from 100 refits"]]);
  const unsupported = select([["fail", "give no answer"], ["behavior", "act as logged (hybrid)"], ["worst_case", "assume the worst (hybrid)"]]);
  const more = h("input", { placeholder: '{"method": "cramer", "start": "latest", "seed": 1}' });

  async function start() {
    const settings = { gamma: numberIn(gamma), horizon: numberIn(horizon), replicates: numberIn(replicates), on_unsupported: unsupported.value };
    const job = await api("jobs", { ...settings, ...jsonIn(more), dataset_id: dataset.id, ...(await policy.read()) });
    location.hash = `#/jobs/${job.id}`;
  }
  return card("3. The question", form(start,
    h("div.fields", {},
      field("Discount (γ)", gamma, "Each step counts this much of the one before."),
      field("Horizon", horizon, "Count only this many steps."),
      field("Confidence intervals", replicates, "Refits take more time."),
      field("Where the log is silent", unsupported, "A hybrid is no longer your policy alone."),
      field("More settings, as JSON", more, null, ".double")),
    h("div.actions", {}, submit("Evaluate"))));
}
