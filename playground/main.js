// The tabs, the key, and the first call.
import { call, report, setKey } from "./shared.js";
import { startComplete } from "./complete.js";
import { startCompose } from "./compose.js";
import { startParse } from "./parse.js";
import { startPunctuate } from "./punctuate.js";

const tabs = [...document.querySelectorAll('[role="tab"]')];

function show(chosen) {
  for (const tab of tabs) {
    tab.ariaSelected = tab === chosen;
    tab.tabIndex = tab === chosen ? 0 : -1;
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
}

tabs.forEach((tab, index) => {
  tab.onclick = () => show(tab);
  tab.onkeydown = ({ key }) => {
    const next = tabs.at((index + { ArrowLeft: -1, ArrowRight: 1 }[key]) % tabs.length);
    if (key === "ArrowLeft" || key === "ArrowRight") {
      show(next);
      next.focus();
    }
  };
});
show(tabs[0]);

const keyForm = document.getElementById("key-form");

async function start() {
  try {
    const { relations } = await (await call("relations")).json();
    const { punctuation } = await (await call("info")).json();
    keyForm.hidden = true;
    report("");
    startComplete(document.getElementById("complete"), relations);
    startParse(document.getElementById("parse"));
    startCompose(document.getElementById("compose"), relations);
    startPunctuate(document.getElementById("punctuate"), punctuation);
  } catch (error) {
    report(error.message, true);
    if (error.status === 401) keyForm.hidden = false;
    else setTimeout(start, 2000);
  }
}

keyForm.onsubmit = (event) => {
  event.preventDefault();
  setKey(document.getElementById("key").value);
  start();
};
for (const form of document.querySelectorAll("section form")) {
  form.onsubmit = (event) => event.preventDefault();
}
start();
