"use strict";
// Elements, number formats and tables. Text enters the page only as text nodes, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; Math.abs(bytes) >= 1023.5 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${Number(bytes.toFixed(unit > 0 && Math.abs(bytes) < 99.95 ? 1 : 0))} ${units[unit]}`;
}

function formatSeconds(seconds) {
  if (seconds < 120) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 7200) return `${Number((seconds / 60).toFixed(1))} min`;
  return `${Number((seconds / 3600).toFixed(1))} h`;
}

const formatCount = (count) => count.toLocaleString("en-US");
const formatChange = (bytes) => (bytes > 0 ? "+" : "") + formatBytes(bytes);

// Buttons of which one is pressed. `choices` maps each value to its text.
function toggle(label, choices, chosen, choose) {
  const buttons = Object.entries(choices).map(([value, text]) => {
    const onclick = ({ target }) => {
      for (const button of buttons) button.setAttribute("aria-pressed", button === target);
      choose(value);
    };
    return html("button", { "aria-pressed": String(value === chosen), onclick }, text);
  });
  return html("div", { class: "switch", role: "group", "aria-label": label }, buttons);
}

function card(id, title, controls, ...body) {
  const heading = html("div", { class: "bar" }, html("h2", {}, title), controls);
  return html("section", { id, class: "card", "aria-label": title }, heading, body);
}

// A table that shows its first rows. A column is {title, cell, number?, key?}; one with a key sorts.
function table(columns, rows, { firstRows, order = null, isCurrent = () => false }) {
  let shown = firstRows;
  let sign = -1;
  const body = html("tbody");
  const showMore = () => {
    shown += Math.max(shown * 3, 50);
    draw();
  };
  const more = html("button", { class: "more", onclick: showMore });
  const headings = columns.map((column) => {
    const onclick = () => {
      sign = order === column ? -sign : -1;
      order = column;
      draw();
    };
    const title = column.key ? html("button", { class: "link", onclick }, column.title) : column.title;
    return html("th", { scope: "col", class: column.number && "number" }, title);
  });
  const drawRow = (row) =>
    html(
      "tr",
      { "aria-current": isCurrent(row) && "true" },
      columns.map((column) => html("td", { class: column.number && "number" }, column.cell(row))),
    );
  function draw() {
    const sorted = order ? [...rows].sort((a, b) => sign * (order.key(a) - order.key(b))) : rows;
    body.replaceChildren(...sorted.slice(0, shown).map(drawRow));
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[columns.indexOf(order)]?.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
    more.hidden = shown >= rows.length;
    more.textContent = `Show more (${formatCount(rows.length - shown)} left)`;
  }
  draw();
  const grid = html("table", {}, html("thead", {}, html("tr", {}, headings)), body);
  return { element: html("div", {}, html("div", { class: "scroll" }, grid), more), draw };
}
