// Uploads a log, shows how it was read, and mends its mapping.
import { api, settled, upload } from "./api.js";
import { card, facts, field, fill, form, h, jsonIn, number, problem, select, show, submit, table } from "./dom.js";

const PARTS = {
  state: "State", action: "Action", reward: "Reward", cost: "Cost, in place of a reward", episode: "Episode",
  step: "Step or time", next_state: "Next state", terminated: "Ended for good", truncated: "Cut short",
};

export function logStep(dataset, earlier) {
  const open = ({ id }) => (location.hash = `#/new/${id}`);
  const status = h("div");
  const file = h("input", { type: "file", onchange: () => picker.requestSubmit() });
  const known = select([["", "choose"], ...earlier.map(({ id, filename, created_at }) => [id, `${filename}, ${new Date(created_at).toLocaleString()}`])]);
  known.onchange = () => known.value && open({ id: known.value });

  async function send() {
    fill(status, h("progress", { ariaLabel: "Uploading" }));
    await upload("datasets", {}, file.files[0]).then(open).finally(() => fill(status));
  }
  const picker = form(send, h("div.fields", {},
    field("Upload a log", file, "CSV, Parquet, Excel, JSON Lines, NPZ or HDF5, with one row for each decision.", ".double"),
    earlier.length > 0 && field("Or use an earlier one", known, null, ".double"),
  ), status);
  if (!dataset) return card("1. The log", picker);
  return card(`1. The log: ${dataset.filename}`,
    dataset.error ? problem(dataset.error.detail) : reading(dataset.summary), mapping(dataset, open),
    h("details", {}, h("summary", {}, "Use another log"), picker));
}

function reading(summary) {
  const { action_space: actions, preview, left_out: leftOut, filled_in: filledIn } = summary;
  const counts = (title, by) => Object.entries(by).map(([reason, count]) => `${title}: ${number(count)} (${reason.replaceAll("_", " ")}). `);
  const names = Object.keys(preview[0] ?? {});
  return [
    facts({
      rows: summary.rows, episodes: summary.episodes, "ended for good": summary.terminations, "distinct states": summary.distinct_states,
      actions: actions.type === "discrete" ? actions.labels.length : "continuous",
      [summary.is_cost ? "costs" : "rewards"]: summary.reward_range.map((range) => range.map(number).join(" to ")).join("; "),
    }),
    table(names, preview.map((row) => names.map((name) => show(row[name])))),
    h("p.muted.small", {}, counts("Rows left out", leftOut), counts("Cells filled in", filledIn),
      summary.unused_columns.length > 0 && `Unused columns: ${summary.unused_columns.slice(0, 40).join(", ")}.`),
  ];
}

function mapping(dataset, open) {
  const { columns: given = {}, episode_end: end = "", ...rest } = dataset.spec;
  const found = dataset.summary?.columns ?? given;
  const names = [...Object.values(found).flat(), ...(dataset.summary?.unused_columns ?? [])].filter(Boolean);
  const inputs = Object.keys(PARTS).map((part) => h("input", { name: part, defaultValue: [found[part] ?? []].flat().join(", ") }));
  inputs.forEach((input) => input.setAttribute("list", "column-names"));
  const ending = select([["", "as its flags say"], ["terminated", "a true ending"], ["truncated", "where the records stop"]], { value: end ?? "" });
  const more = h("input", { value: Object.keys(rest).length ? JSON.stringify(rest) : "", placeholder: '{"missing_reward": 0}' });

  async function reread() {
    const columns = { ...given };
    for (const { name, value } of inputs.filter((input) => input.value !== input.defaultValue)) {
      const listed = names.includes(value) ? [value] : value.split(",").map((each) => each.trim()).filter(Boolean);
      columns[name] = listed.length > 1 ? listed : (listed[0] ?? null);
    }
    const spec = { ...jsonIn(more), columns, episode_end: ending.value || undefined };
    open(await settled("datasets", await api(`datasets/${dataset.id}/reread`, spec)));
  }
  return h("details", { open: Boolean(dataset.error) },
    h("summary", {}, dataset.error ? "Say which column is which" : "Check which column is which"),
    form(reread,
      h("p.muted.small", {}, "Separate several columns with commas. Columns with conventional names are found without an entry."),
      h("div.fields", {}, inputs.map((input) => field(PARTS[input.name], input)), field("An episode's last row is", ending), field("More of the spec, as JSON", more, null, ".double")),
      h("datalist", { id: "column-names" }, names.slice(0, 500).map((value) => h("option", { value }))),
      h("div.actions", {}, submit("Read again", dataset.error ? ".primary" : "")),
    ));
}
