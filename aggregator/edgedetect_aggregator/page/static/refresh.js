// Keeps an open page current. Everything else works without scripts.
const REFRESH_MS = 5000;
let edited = false;
document.addEventListener("input", () => (edited = true));

function inUse(main) {
  return edited || main.contains(document.activeElement) || !getSelection().isCollapsed;
}

async function refresh() {
  const main = document.querySelector("main[data-live]");
  if (!main) return;
  if (!document.hidden) {
    let answered = false;
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(2 * REFRESH_MS) });
      // The login has ended.
      if (response.redirected) return location.reload();
      answered = response.status < 500;
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (answered && !inUse(main)) {
        for (const part of ["header", "main"]) {
          const [old, fresh] = [document, page].map((each) => each.querySelector(part));
          if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
        }
      }
    } catch {
      answered = false;
    }
    document.getElementById("stale").hidden = answered;
  }
  setTimeout(refresh, REFRESH_MS);
}

setTimeout(refresh, REFRESH_MS);
