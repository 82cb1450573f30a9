// Uses the page as a reader would, and leaves what it saw as JSON in place of the page.
"use strict";

addEventListener("load", () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const one = (selector) => document.querySelector(selector);
  const width = (element) => element.getBoundingClientRect().width;
  const shares = () => all("#graph button").map((frame) => ({
    label: frame.textContent,
    kind: frame.className,
    share: width(frame) / width(one("#graph")),
  }));
  const background = () => getComputedStyle(document.body).backgroundColor;

  const seen = {
    text: document.body.innerText,
    sections: all("section").map((section) => section.id),
    tables: Object.fromEntries(all("section").map((section) => [
      section.id,
      [...section.querySelectorAll("tr")].map((row) => [...row.cells].map((c) => c.textContent)),
    ])),
    scripts: all("script").length,
    outside: all("[src], [href]:not([href^='#']), link, img, iframe, object").length,
    requests: performance.getEntriesByType("resource").length,
    overflows: document.documentElement.scrollWidth > innerWidth,
    bars: all(".plot i").length,
    backgrounds: [background(), (one("#theme").click(), background())],
    whole: shares(),
  };
  const wanted = decodeURIComponent(location.hash.slice(1));
  all("#graph button").find((frame) => frame.textContent.includes(wanted)).click();
  seen.zoomed = shares();
  one("#reset").click();
  seen.reset = shares();
  one("#search").value = wanted;
  one("#search").dispatchEvent(new Event("input"));
  seen.matched = one("#matched").textContent;
  seen.found = all(".found").map((frame) => frame.textContent);

  const code = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  document.documentElement.textContent = JSON.stringify(seen).replace(/[<>&\u00a0]/g, code);
});
