// Each relation's completion side by side, with how the parser moved each token.
import { call, element, onSubmit, rove, verdict } from "./shared.js";

const USUAL = ["Cause_NS", "Condition_NS", "Contrast_NN", "Elaboration_NS", "Enablement_NS", "Evaluation_NS"];
const RIVALS_SHOWN = 5;

export function startComplete(panel, relations) {
  const form = panel.querySelector("form");
  const chips = relations.filter((relation) => relation.steerable).map(({ name, meaning }) => {
    const box = element("input", { type: "checkbox", name: "relation", value: name, checked: USUAL.includes(name) });
    return element("label", { title: meaning ?? "" }, box, name);
  });
  panel.querySelector(".chips").replaceChildren(...chips);

  onSubmit(form, async (signal) => {
    const fields = new FormData(form);
    const [prompt, strategy, names] = [fields.get("prompt"), fields.get("strategy"), fields.getAll("relation")];
    const body = { prompt, strategy, relation: names.length ? names : null, trace: true, stream: true };
    const response = await call("complete", body, signal);
    const cards = (body.relation ?? ["Unsteered"]).map((name) => card(name, prompt));
    panel.querySelector(".cards").replaceChildren(...cards.map(({ root }) => root));
    for await (const { event, data } of events(response)) {
      if (event === "delta") cards[data.index].written.textContent = data.text;
      if (event === "done") data.choices.forEach((choice, index) => explain(cards[index], choice));
      if (event === "error") throw new Error(data.detail);
    }
  });
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const blocks = (pending + part.value).split("\n\n");
    pending = blocks.pop();
    for (const [, event, data] of blocks.map((block) => /^event: (\w+)\ndata: (.*)$/s.exec(block) ?? [])) {
      if (event) yield { event, data: JSON.parse(data) };
    }
  }
}

function card(name, prompt) {
  const [heading, written, rivals] = [element("h2", {}, name), element("span", {}, " …"), element("div")];
  const sentence = element("p", {}, element("span", { className: "lead" }, prompt), written);
  return { root: element("article", { className: "card" }, heading, sentence, rivals), heading, written, rivals };
}

function explain({ heading, written, rivals }, choice) {
  if (choice.relation) heading.append(verdict(choice));
  // The text may have lost its first space, and under `paper` its last tokens.
  let rest = choice.text;
  const tokens = choice.trace.map((step, index) => {
    const piece = step.candidates[step.chosen].text;
    const text = rest.slice(0, (index === 0 && !rest.startsWith(piece) ? piece.trimStart() : piece).length);
    rest = rest.slice(text.length);
    const token = element("span", { className: isMoved(step) ? "token moved" : "token", role: "button" }, text);
    token.onfocus = () => {
      tokens.forEach((other) => (other.ariaPressed = other === token));
      rivals.replaceChildren(table(step));
    };
    return token;
  });
  rove(tokens.filter((token) => token.textContent));
  written.replaceChildren(...tokens, rest);
}

function isMoved({ chosen, candidates }) {
  return (candidates[chosen].probability ?? 0) > (candidates[0].probability ?? 1) + 0.05;
}

function table({ chosen, candidates }) {
  const share = (value) =>
    value === null ? element("td", {}, "not asked") : element("td", {}, element("meter", { value }), `${(100 * value).toFixed(1)}%`);
  const rows = candidates.map(({ text, log_probability, probability }, index) => {
    const cells = [element("td", {}, text), share(Math.exp(log_probability)), share(probability)];
    return element("tr", { className: index === chosen ? "chosen" : "" }, ...cells);
  });
  const head = element("tr", {}, ...["Token", "Language model", "Parser"].map((name) => element("th", {}, name)));
  return element("table", {}, head, ...rows.filter((_, index) => index < RIVALS_SHOWN || index === chosen));
}
