// Keeps an open page current. Everything else works without scripts.
const REFRESH_MS = 5000;
// While the server is still counting incidents, it is asked again sooner.
const COUNTING_MS = 500;

// Only what changed is replaced, so that the focus, a selection and a half-filled form stay.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const [before, after] = [old, fresh].map((node) => [...node.childNodes]);
  if (before.length === after.length && old.cloneNode().isEqualNode(fresh.cloneNode())) {
    before.forEach((child, index) => update(child, after[index]));
  } else {
    old.replaceWith(fresh);
  }
}

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(2 * REFRESH_MS) });
    // The login has ended.
    if (response.redirected) return location.reload();
    if (response.status >= 500) throw new Error(response.statusText);
    update(document.body, new DOMParser().parseFromString(await response.text(), "text/html").body);
  } catch {
    document.getElementById("stale").hidden = false;
  }
}

async function keepCurrent() {
  for (;;) {
    const pause = document.getElementById("counting") ? COUNTING_MS : REFRESH_MS;
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (!document.hidden && document.querySelector("main[data-live]")) await refresh();
  }
}

keepCurrent();

// After Back, a browser shows the controls as they were left, and not as this list was filtered.
addEventListener("pageshow", (event) => {
  if (event.persisted) document.querySelector("form.filters")?.reset();
});

addEventListener("keydown", (event) => {
  const bar = event.target.closest(".timeline a");
  const way = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" }[event.key];
  if (bar && way) bar[way]?.focus();
});
