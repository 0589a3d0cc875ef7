// Calling the service, and making elements. Text is only ever set as text.

let key = "";

export function setKey(value) {
  key = value;
}

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function report(message, isFault = false) {
  Object.assign(document.getElementById("status"), { textContent: message, className: isFault ? "bad" : "" });
}

export async function call(path, body, signal) {
  const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  if (response.ok) return response;
  // A gateway's own errors are not JSON.
  const { detail } = await response.json().catch(() => ({ detail: `the service answered ${response.status}` }));
  throw Object.assign(new Error(detail), { status: response.status });
}

// Runs `work` on each submission, and abandons the one before.
export function onSubmit(form, work) {
  let running;
  form.onsubmit = async (event) => {
    event.preventDefault();
    running?.abort();
    const { signal } = (running = new AbortController());
    const started = performance.now();
    report("Working…");
    try {
      await work(signal, event.submitter);
      report(`Done in ${((performance.now() - started) / 1000).toFixed(2)} s.`);
    } catch (error) {
      if (!signal.aborted) report(error.message, true);
    }
  };
}

// Makes `items` one stop for the tab key, inside which the arrow keys move.
export function rove(items) {
  items.forEach((item, index) => {
    item.tabIndex = index === 0 ? 0 : -1;
    item.addEventListener("focus", () => items.forEach((other) => (other.tabIndex = other === item ? 0 : -1)));
    item.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
      if (step) event.preventDefault();
      items[index + step]?.focus();
    };
  });
}

export function verdict({ satisfied, parsed_as, probability }) {
  const [className, text] = satisfied ? ["good", "holds"] : ["bad", `missed: reads as ${parsed_as ?? "nothing"}`];
  return element("span", { className }, `${text} · ${probability.toFixed(2)}`);
}
