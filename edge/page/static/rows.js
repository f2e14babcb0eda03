// Lists of rows that may each have buttons.

import { byId, setColour, setText, showList } from "./dom.js";

const USUAL_ROWS = 4;
const MORE_ROWS = 25;
const shown = {};

// The first few, with a button for more.
export function showFirstRows(id, items, rowOf) {
  const more = byId(`more-${id}`);
  shown[id] ??= USUAL_ROWS;
  showRows(id, items.slice(0, shown[id]).map(rowOf));
  more.hidden = items.length <= shown[id];
  more.onclick = () => (shown[id] += MORE_ROWS);
}

export function showRows(id, rows) {
  showList(byId(id), rows, { template: () => "row", key: (row) => row.key, update: showRow });
}

function showRow(element, row) {
  const [title, detail, problem] = element.querySelector("div").children;
  setColour(element, row.colour);
  setText(title, row.title);
  setText(detail, row.detail);
  setText(problem, row.problem || "");
  showButtons(element.querySelector(".buttons"), row.actions ?? {}, row.title);
}

// `actions` has a function under each button's name, or nothing where the button is left out.
export function showButtons(parent, actions, about = "") {
  showList(parent, Object.entries(actions).filter(([, run]) => run), {
    template: () => "button",
    key: ([name]) => name,
    update(button, [name, run]) {
      setText(button, name);
      button.setAttribute("aria-label", `${name} ${about}`.trim());
      button.onclick = run;
    },
  });
}
