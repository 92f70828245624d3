// Describes a policy. `read()` gives the fields of a request: an inline policy, or an uploaded one's id.
import { api, succeeded, upload } from "./api.js";
import { button, card, field, fill, form, h, jsonIn, numberIn, numberInput, select, show, submit, table } from "./dom.js";
import { actionControl, loosely } from "./values.js";

const TESTS = [[">=", "is at least"], ["<=", "is at most"], [">", "is above"], ["<", "is below"], ["in", "equals"], ["not_in", "is not"]];
const PREVIEWED = 6;

const EDITORS = {
  "Rules: if this, then that": rulesEditor,
  "Always one action": constantEditor,
  "The policy that wrote the log": () => ({ elements: [], spec: () => ({ kind: "behavior" }) }),
  "All actions alike": () => ({ elements: [], spec: () => ({ kind: "uniform" }) }),
  "A file: table, ONNX or JSON": fileEditor,
  "A spec, typed as JSON": jsonEditor,
};

export function policyStep({ id, summary }) {
  const [place, preview] = [h("div"), h("div")];
  const kind = select(Object.keys(EDITORS), { onchange: pick });
  const isDiscrete = summary.action_space.type === "discrete";
  const noise = numberInput({ min: 0, placeholder: "0" });
  let editor;

  function pick() {
    editor = EDITORS[kind.value](summary);
    fill(place, editor.elements);
    fill(preview);
  }
  async function read() {
    const spec = { ...(await editor.spec()), ...(noise.value && { [isDiscrete ? "epsilon" : "noise_std"]: numberIn(noise) }) };
    const file = editor.file?.();
    return file ? { policy_id: succeeded(await upload("policies", spec, file)).id } : { policy: spec };
  }
  async function showChoices() {
    const { binding, items } = await api("policies/preview", { dataset_id: id, ...(await read()) });
    const distinct = new Map(items.map((item) => [show([item.state, item.logged_action]), item]));
    const rows = [...distinct.values()].slice(0, PREVIEWED).map((item) => [show(item.state).slice(0, 120), show(item.action) || "none that the log holds", show(item.logged_action)]);
    fill(preview, h("div.actions"), table(["State", "The policy's action", "The logged action"], rows),
      binding.agreement != null && h("p.muted", {}, `It agrees with the log in ${Math.round(100 * binding.agreement)}% of decisions.`));
  }
  pick();
  const fields = h("div.fields", {}, field("Kind of policy", kind, null, ".double"), field(isDiscrete ? "Share of random choices (ε)" : "Noise on the action (std)", noise));
  return { element: card("2. The policy", form(showChoices, fields, place, h("div.actions", {}, submit("Preview its choices", ""))), preview), read };
}

function rulesEditor({ state_space: states, action_space: actions }) {
  const [list, rules] = [h("div"), new Set()];
  const fallback = actionControl(actions, "Otherwise take");

  function add() {
    const [column, test, value] = [select(states.columns.map(({ name }) => name)), select(TESTS), h("input")];
    const action = actionControl(actions, "Then take");
    const rule = () => {
      if (!value.value.trim()) throw new Error("A rule has no value. Give it one, or remove the rule.");
      const given = loosely(value.value.trim());
      return { when: { [column.value]: { [test.value]: test.value.endsWith("in") ? [given] : given } }, action: action.read() };
    };
    const remove = () => rules.delete(rule) && row.remove();
    const row = h("div.inline", {}, field("If", column), field("Test", test), field("Value", value), action.elements, button("Remove", remove, ".quiet"));
    rules.add(rule);
    list.append(row);
  }
  add();
  return {
    elements: [list, h("div.inline", {}, fallback.elements, button("Add a rule", add, ".quiet"))],
    spec: () => ({ kind: "rules", rules: [...rules].map((rule) => rule()), default: { action: fallback.read() } }),
  };
}

function constantEditor({ action_space: actions }) {
  const action = actionControl(actions, "Always take");
  return { elements: h("div.inline", {}, action.elements), spec: () => ({ kind: "constant", action: action.read() }) };
}

function fileEditor() {
  const [input, more] = [h("input", { type: "file" }), h("input", { placeholder: '{"output": "q_values", "actions": ["run", "service"]}' })];
  const is = (suffix) => input.files[0].name.toLowerCase().endsWith(suffix);
  async function spec() {
    if (!input.files.length) throw new Error("Choose the policy's file.");
    const own = is(".json") ? jsonIn({ value: await input.files[0].text(), ariaLabel: "The file" }) : { kind: is(".onnx") ? "onnx" : "tabular" };
    return { ...own, ...jsonIn(more) };
  }
  return {
    elements: h("div.fields", {},
      field("The policy's file", input, "A table has the columns state, action and, if it is random, probability.", ".double"),
      field("More fields, as JSON", more, "An ONNX model needs its output's meaning, and labels for text actions.", ".double")),
    spec,
    file: () => (is(".json") ? null : input.files[0]),
  };
}

function jsonEditor() {
  const text = h("textarea", { rows: 7, spellcheck: false, placeholder: '{"kind": "linear", "weights": [[0.9]], "bias": [-17.8]}' });
  return { elements: h("div.fields", {}, field("The policy's spec", text, null, ".wide")), spec: () => jsonIn(text) };
}
