// The buttons for each class and the field for a new one, on the teaching sheet and under a clip.

import { colourOf, device } from "./device.js";
import { byId, setColour, setText, showList } from "./dom.js";

const LONGEST_LABEL = 100;
const OWN_WORDS = ["unknown", "sensor fault", "not watching", "no model"];
const UNSEEN = /[\p{Cc}\p{Default_Ignorable_Code_Point}\u2800]/gu;
// Joiners and variation selectors are part of emoji, and of words in Persian and Indic scripts.
const JOINERS = /(?<=[^\0-\u024f])[\u200c\u200d\ufe0e\ufe0f]/gu;

export class Picker {
  constructor(parent, onPick) {
    this.element = parent.appendChild(byId("picker").content.firstElementChild.cloneNode(true));
    [this.problem, this.choices, this.form] = this.element.children;
    this.onPick = onPick;
    this.form.onsubmit = (event) => {
      event.preventDefault();
      this.submit(this.form.elements[0].value.normalize().trim());
    };
  }

  showClasses() {
    showList(this.choices, this.offered ?? device.status.classes, {
      template: () => "choice",
      key: (label) => label,
      update: (button, label) => {
        setColour(button, colourOf(label));
        setText(button.lastChild, label);
        button.onclick = () => this.onPick(label, !device.status.classes.includes(label));
      },
    });
  }

  // `offered` narrows the classes. `newName` is the field's prompt, and without it there is no field.
  reset({ offered, newName = "A new class", verb = "Add" } = {}) {
    const [field, button] = this.form.elements;
    this.offered = offered;
    this.form.reset();
    this.form.hidden = !newName;
    field.placeholder = field.ariaLabel = newName;
    setText(button, verb);
    this.complain("");
    this.showClasses();
  }

  complain(text) {
    setText(this.problem, text);
    if (text) this.problem.scrollIntoView({ block: "center" });
  }

  submit(typed) {
    const { classes } = device.status;
    const known = classes.find((label) => label === typed) ?? classes.find((label) => label.toLowerCase() === typed.toLowerCase());
    const isLeftOut = known && this.offered && !this.offered.includes(known);
    const objection = isLeftOut ? `“${known}” is in use for something else. Choose another name.` : known ? "" : objectionTo(typed, classes);
    this.complain(objection);
    if (!objection) this.onPick(known ?? typed, !known);
  }
}

function objectionTo(name, classes) {
  const length = [...name].length;
  const twin = classes.find((label) => asSeen(label) === asSeen(name));
  if (!asSeen(name)) return "Type a name for the new class.";
  if (length > LONGEST_LABEL) return `That name has ${length} characters, and the most is ${LONGEST_LABEL}. Shorten it.`;
  if (twin) return `That looks just like “${twin}”. Tap that class, or choose another name.`;
  if (name.replace(JOINERS, "").match(UNSEEN)) return "That name holds an invisible character. Type it afresh.";
  if (/\s\s/.test(name)) return "That name has two spaces in a row. Use one.";
  if (OWN_WORDS.includes(asSeen(name))) return `The page itself says “${name}” when it has no answer. Choose another name.`;
  return "";
}

function asSeen(label) {
  return label.normalize("NFKC").replace(UNSEEN, "").replace(/\s+/g, " ").trim().toLowerCase();
}
