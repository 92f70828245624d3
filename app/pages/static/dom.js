// Builds elements. Strings always become text nodes, so users' text can never be markup.

export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  fill(element, children);
  return Object.assign(element, properties);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const show = (value) => (value == null ? "" : typeof value === "string" ? value : JSON.stringify(value));

export function number(value) {
  return value == null ? "" : value.toLocaleString("en", Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 });
}

export const problem = (message) => h("p.problem", { role: "alert" }, message);
export const badge = (status) => h(`span.badge.${status}`, {}, status);
export const card = (title, ...children) => h("section.card", {}, h("h2", {}, title), children);
export const button = (text, onclick, kind = "") => h(`button${kind}`, { type: "button", onclick }, text);
export const submit = (text, kind = ".primary") => h(`button${kind}`, {}, text);

export function field(title, control, hint = null, kind = "") {
  control.ariaLabel = title;
  return h(`label${kind}`, {}, title, control, hint && h("small", {}, hint));
}

// Options are [value, text] pairs, or values that are their own text.
export function select(options, properties = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h("select", properties, pairs.map(([value, text]) => h("option", { value }, text)));
}

export const numberInput = (properties = {}) => h("input", { type: "number", step: "any", ...properties });
export const numberIn = (input) => (input.value === "" ? undefined : Number(input.value));

export function jsonIn(input) {
  try {
    return JSON.parse(input.value.trim() || "{}");
  } catch (error) {
    throw new Error(`${input.ariaLabel} is not valid JSON: ${error.message}`);
  }
}

export function table(headers, rows) {
  const head = h("tr", {}, headers.map((header) => h("th", { scope: "col" }, header)));
  const body = rows.map((row) => h("tr", {}, row.map((cell) => h("td", {}, cell))));
  return h("div.scrolls", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value != null);
  return h("div.facts", {}, known.map(([name, value]) => h("div", {}, h("b", {}, typeof value === "number" ? number(value) : value), name)));
}

// A form that rests its buttons while `work` runs, and shows a failure right below them.
export function form(work, ...children) {
  const failure = h("div");
  const element = h("form", {}, children, failure);
  element.onsubmit = async (event) => {
    event.preventDefault();
    const buttons = [...element.querySelectorAll("button:enabled")];
    const rest = (busy) => {
      element.ariaBusy = String(busy);
      buttons.forEach((each) => (each.disabled = busy));
    };
    fill(failure);
    rest(true);
    try {
      await work(event.submitter);
    } catch (error) {
      fill(failure, problem(error.message));
    } finally {
      rest(false);
    }
  };
  return element;
}
