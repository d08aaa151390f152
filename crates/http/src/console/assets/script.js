// Every page works without this. It asks before an act that is hard to undo, shows that a form is
// on its way, and keeps the list of running statements current.

const REFRESH_MS = 2000;

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) {
    event.preventDefault();
  } else if (event.target.getAttribute("method") === "post") {
    event.submitter?.setAttribute("aria-busy", "true");
  }
});

async function refresh() {
  const response = await fetch(location.href);
  if (response.redirected) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [live, fresh] = [document, page].map((it) => it.getElementById("live"));
  // A row must not move away under the pointer, or another statement would be cancelled.
  const isInUse = live.querySelector("button:is(:hover, :focus)") || !getSelection().isCollapsed;
  if (fresh && !isInUse) live.replaceWith(fresh);
}

if (document.getElementById("live")) {
  setInterval(() => document.hidden || refresh().catch(console.warn), REFRESH_MS);
}
