// A text and its tree, each pointing at the other.
import { call, element, onSubmit, rove, verdict } from "./shared.js";

const DEEPEST_INDENT = 12;
const MOST_EDUS_DRAWN = 300;

export function startParse(panel) {
  const [form, figure] = [panel.querySelector("form"), panel.querySelector("figure")];
  onSubmit(form, async (signal) => {
    const text = form.elements.text.value;
    const tree = await (await call("parse", { text }, signal)).json();
    figure.hidden = true;
    showTree(panel, text, tree);
    if (tree.edus.length > MOST_EDUS_DRAWN) return;
    const diagram = await (await call("parse", { text, format: "svg" }, signal)).blob();
    URL.revokeObjectURL(figure.firstChild.src);
    figure.firstChild.src = URL.createObjectURL(diagram);
    figure.hidden = false;
  });
}

export function showTree(panel, text, { edus, nodes }) {
  // Offsets count code points, not JavaScript's code units.
  const characters = [...text];
  const spans = edus.map((edu) => element("span", { className: "edu" }, edu.text));
  const passage = panel.querySelector(".passage");
  passage.replaceChildren();
  edus.forEach((edu, index) => passage.append(characters.slice(edus[index - 1]?.end ?? 0, edu.start).join(""), spans[index]));

  const light = (sides) => {
    spans.forEach((span, index) => {
      const side = sides.find(({ range: [first, last] }) => first <= index && index <= last);
      span.className = side ? `edu ${side.role === "S" ? "satellite" : "nucleus"}` : "edu";
    });
    passage.scrollTop = spans[sides[0].range[0]].offsetTop - passage.offsetTop - 40;
  };
  const [rows, waiting] = [[], [{ range: [0, edus.length - 1], role: "", depth: 0 }]];
  for (let next = 0; waiting.length; ) {
    const unit = waiting.pop();
    const row = element("li", {}, element("small", {}, unit.role));
    let sides = [unit];
    if (unit.range[0] === unit.range[1]) {
      row.append(edus[unit.range[0]].text);
      spans[unit.range[0]].onclick = () => row.focus();
    } else {
      const node = nodes[next++];
      const roles = /_([NS]{2})$/.exec(node.relation)?.[1] ?? ["", ""];
      sides = [node.left, node.right].map((range, side) => ({ range, role: roles[side], depth: unit.depth + 1 }));
      waiting.push(sides[1], sides[0]);
      row.append(element("b", {}, node.relation), " ", "satisfied" in node ? verdict(node) : node.probability.toFixed(2));
      const signals = (node.signals ?? []).map(({ start, end }) => `“${characters.slice(start, end).join("")}”`);
      if (node.sense) row.append(" ", [node.sense, ...signals].join(" "));
    }
    row.style.setProperty("--depth", Math.min(unit.depth, DEEPEST_INDENT));
    row.onfocus = row.onmouseenter = () => light(sides);
    rows.push(row);
  }
  rove(rows);
  const list = panel.querySelector(".tree");
  list.replaceChildren();
  rows.forEach((row) => list.append(row));
  panel.querySelector(".result").hidden = false;
}
