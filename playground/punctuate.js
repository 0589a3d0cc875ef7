// Restoring marks, showing the phrases that they belong to, and moving those phrases.
import { call, element, onSubmit } from "./shared.js";

export function startPunctuate(panel, languages) {
  const form = panel.querySelector("form");
  const { text, language } = form.elements;
  language.replaceChildren(...languages.map((one) => new Option(one.language, one.language, false, one.language === "en")));

  const input = (given) => {
    const readsText = languages.find((one) => one.language === language.value).text;
    return { language: language.value, ...(readsText ? { text: given } : { words: given.trim().split(/\s+/) }) };
  };
  const ask = async (route, body, signal) => (await call(`punctuation/${route}`, body, signal)).json();

  // What is on show, as a request.
  let shown;
  onSubmit(form, async (signal, button) => {
    let [request, written] = [input(text.value), text.value];
    if (button?.name === "edit") {
      written = (await ask("rephrase", { ...shown, ...JSON.parse(button.value) }, signal)).text;
      request = shown.text === undefined ? undefined : { ...shown, text: written };
    } else if (button?.name !== "analyze") {
      const { words, slots, text: restored } = await ask("restore", request, signal);
      const tokens = slots.flatMap((marks, slot) => [...marks, ...words.slice(slot, slot + 1)]);
      [request, written] = [request.words ? { ...request, words: tokens } : input(restored), restored];
    }
    // Where only words can be read, a rephrased text cannot be analysed again.
    const analysis = request && (await ask("analyze", request, signal));
    shown = request;
    show(panel, written, analysis);
  });
}

function show(panel, written, analysis) {
  const { words = [], phrases = [], rewrites = [], underlying = "" } = analysis ?? {};
  panel.querySelector(".written").textContent = written;
  panel.querySelector(".underlying").textContent = underlying;
  const edit = (label, change) => element("button", { name: "edit", value: JSON.stringify(change) }, label);
  const rows = phrases.flatMap(({ span: [first, last], head, relation, left, right }, phrase) => {
    if (head === null || left.length + right.length === 0) return [];
    const [start, end] = phrases[head].span;
    const buttons = [
      ...(first > start ? [edit("First", { move: [{ phrase, before: start }] })] : []),
      ...(last < end ? [edit("Last", { move: [{ phrase, after: end }] })] : []),
      edit("Delete", { delete: [phrase] }),
    ];
    const quoted = [...left, ...words.slice(first, last + 1), ...right].join(" ");
    return element("li", { className: "row" }, element("span", { className: "wide" }, element("b", {}, relation), ` ${quoted}`), ...buttons);
  });
  const steps = rewrites.map(({ slot, underlying, surface }) =>
    element("li", {}, `${slot ? `after “${words[slot - 1]}”` : "at the start"}:  ${underlying.join(" ")}  →  ${surface.join(" ") || "nothing"}`));
  panel.querySelector(".phrases").replaceChildren(...rows, ...steps);
  panel.querySelector(".columns").hidden = !analysis;
  panel.querySelector(".result").hidden = false;
}
