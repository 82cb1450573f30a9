"use strict";

const byId = (id) => document.getElementById(id);

function offerThemes() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  byId("theme").hidden = false;
  byId("theme").addEventListener("click", () => {
    root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  });
}

// A node of the graph holds its frame, which is a button, and then a row of the nodes under it.
const parentOf = (node) => node.parentElement.closest("[data-cpu]");

function zoom(graph, target) {
  for (const node of graph.querySelectorAll(".wide")) {
    node.classList.remove("wide", "above");
  }
  for (let node = target; node; node = parentOf(node)) {
    node.classList.add("wide");
    node.classList.toggle("above", node !== target);
  }
}

// Marks the frames that have the text, and gives their CPU time, with none of it counted twice.
function mark(node, text) {
  const [frame, under] = node.children;
  const found = text !== "" && frame.textContent.toLowerCase().includes(text);
  frame.classList.toggle("found", found);
  const below = [...under.children].reduce((sum, child) => sum + mark(child, text), 0);
  return found ? Number(node.dataset.cpu) : below;
}

function enliven(graph) {
  const root = graph.firstElementChild;
  const describe = ({ target }) => {
    if (target.title) {
      byId("pointed").textContent = `${target.textContent}: ${target.title}`;
    }
  };
  document.querySelector(".tools").hidden = false;
  graph.addEventListener("mouseover", describe);
  graph.addEventListener("focusin", describe);
  graph.addEventListener("click", ({ target }) => {
    if (target.title) {
      zoom(graph, target.parentElement);
    }
  });
  byId("reset").addEventListener("click", () => zoom(graph, null));
  byId("search").addEventListener("input", ({ target }) => {
    const cpu = mark(root, target.value.toLowerCase());
    const share = ((100 * cpu) / Number(root.dataset.cpu)).toFixed(1);
    const result = cpu > 0 ? `${share}% of the graph, ${cpu.toFixed(2)}% of one CPU` : "No match";
    byId("matched").textContent = target.value ? result : "";
  });
}

offerThemes();
if (byId("graph")) {
  enliven(byId("graph"));
}
