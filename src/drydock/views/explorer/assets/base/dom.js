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
const fullPath = (path) => (path.startsWith("/") ? path : `/drydock/${path}`);
const placeText = ([file, line]) => `${shortPath(file)}:${line}`;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

// As `inspect` writes a size.
function bytes(size) {
  const power = clamp(Math.floor(Math.log2(size || 1) / 10), 0, 3);
  return power ? `${(size / 1024 ** power).toFixed(1)} ${"KMG"[power - 1]}iB` : `${size} B`;
}

// Replace the children, and give the focus to the one that takes the place of the child that had it.
function refill(parent, children) {
  const controls = () => [...parent.querySelectorAll("button, input")];
  const focused = controls().indexOf(document.activeElement);
  parent.replaceChildren(...children);
  controls()[focused]?.focus({ preventScroll: true });
}
