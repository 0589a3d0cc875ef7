// An editor for a plan, and the passage written from it.
import { showTree } from "./parse.js";
import { call, element, onSubmit } from "./shared.js";

export function startCompose(panel, relations) {
  const names = relations.filter((relation) => relation.steerable || relation.needs_prompt).map(({ name }) => name);
  const known = (name) => (names.includes(name) ? name : names[0]);
  const plan = {
    relation: known("Contrast_NN"),
    left: { text: "The plan looked cheap," },
    right: { relation: known("Cause_NS"), left: {}, right: {} },
  };

  // Puts the editor for `unit` in `root`, which it then owns.
  const draw = (unit, root = element("div")) => {
    const reshape = (label, fields) => {
      const onclick = () => {
        Object.keys(unit).forEach((field) => delete unit[field]);
        draw(Object.assign(unit, fields()), root).querySelector("input, select").focus();
      };
      return element("button", { type: "button", onclick }, label);
    };
    if (unit.relation) {
      const options = names.map((name) => element("option", { selected: name === unit.relation }, name));
      const select = element("select", { ariaLabel: "Relation", onchange: () => (unit.relation = select.value) }, ...options);
      const { left, right } = unit;
      const row = element("div", { className: "row" }, select, reshape("Unsplit", () => left));
      root.replaceChildren(row, element("div", { className: "sides" }, draw(left), draw(right)));
    } else {
      const input = element("input", { className: "wide", ariaLabel: "Text of this part", placeholder: "Left for rhetor to write" });
      Object.assign(input, { value: unit.text ?? "", oninput: () => (unit.text = input.value.trim() || undefined) });
      const split = () => ({ relation: known("Elaboration_NS"), left: { text: input.value.trim() || undefined }, right: {} });
      root.replaceChildren(element("div", { className: "row" }, input, reshape("Split", split)));
    }
    return root;
  };
  panel.querySelector(".plan").replaceChildren(draw(plan));

  onSubmit(panel.querySelector("form"), async (signal, button) => {
    const temperature = button?.name === "vary" ? 0.8 : undefined;
    const passage = await (await call("compose", { plan, temperature }, signal)).json();
    showTree(panel, passage.text, passage);
  });
}
