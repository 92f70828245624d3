// Picks the page from the address. A page that has been left is detached, and stops its own polling.
import { fill, h, problem } from "./dom.js";
import { homePage } from "./home.js";
import { jobsPage } from "./jobs.js";
import { newJobPage } from "./new-job.js";

async function route() {
  const page = h("div");
  document.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
  fill(document.querySelector("main"), page);
  scrollTo(0, 0);
  const [, name, ids = ""] = location.hash.split("/");
  const wanted = ids.match(/[\w-]+/g) ?? [];
  try {
    if (name === "jobs" && wanted.length) await jobsPage(page, wanted);
    else if (name === "new") await newJobPage(page, wanted[0]);
    else await homePage(page);
  } catch (error) {
    page.append(problem(error.message));
  }
}

addEventListener("hashchange", route);
route();
