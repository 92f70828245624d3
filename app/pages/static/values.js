// Controls for states and actions, in the log's own labels. Each has `elements`, and `read()`.
import { field, h, number, numberInput, select, show } from "./dom.js";

const MOST_CONTROLS = 12;
const MOST_OPTIONS = 500;

export function loosely(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function choice(title, labels, blank) {
  const control = select([...(blank ? [["", blank]] : []), ...labels.map((label) => [JSON.stringify(label), show(label)])]);
  return { elements: [field(title, control)], read: () => (control.value ? JSON.parse(control.value) : null) };
}

export function typed(title, placeholder = "", control = h("input"), kind = "") {
  control.placeholder = placeholder;
  return { elements: [field(title, control, null, kind)], read: () => (control.value.trim() ? loosely(control.value) : null) };
}

function columnControl(column, title, blank) {
  const labels = column.kind === "boolean" ? [false, true] : column.labels;
  if (labels) return labels.length <= MOST_OPTIONS ? choice(title, labels, blank) : typed(title, blank);
  return typed(title, `${number(column.low)} to ${number(column.high)}`, numberInput());
}

function together(controls) {
  const read = () => {
    const values = controls.map((control) => control.read());
    return values.every((value) => value === null) ? null : values.length === 1 ? values[0] : values;
  };
  return { elements: controls.flatMap((control) => control.elements), read };
}

export function stateControl(space) {
  if (!space || space.columns.length > MOST_CONTROLS) return typed("State", "a value, or a JSON list", h("input"), ".double");
  const title = ({ name }) => (name.toLowerCase() === "state" ? "State" : `State: ${name}`);
  return together(space.columns.map((column) => columnControl(column, title(column), "choose")));
}

export function actionControl(space, title, blank = "") {
  if (space?.type === "discrete") return choice(title, space.labels, blank);
  return space?.columns.length === 1 ? columnControl(space.columns[0], title, blank) : typed(title, "a value, or a JSON list");
}
