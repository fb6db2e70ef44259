// Elements are made only here, and strings become text nodes, so nothing from a bundle is ever parsed as markup.

"use strict";

const byId = (id) => document.getElementById(id);

function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  if (classes.length) made.classList.add(...classes.filter(Boolean));
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const shortPath = (path) => path.replace(/^\/drydock\//, "");
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

// Replace the children, and give the focus to the one that takes the place of the child that had it.
function refill(parent, children) {
  const focused = [...parent.querySelectorAll("button")].indexOf(document.activeElement);
  parent.replaceChildren(...children);
  parent.querySelectorAll("button")[focused]?.focus();
}
