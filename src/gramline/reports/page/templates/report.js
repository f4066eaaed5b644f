// Every page, chart and table works without this script.
"use strict";

function markCurrentPage() {
  const id = document.querySelector(".page:target")?.id ?? "overview";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#${id}` ? "page" : null;
    link.classList.toggle("holds", id.startsWith(`${link.dataset.holds}-`));
  }
}
addEventListener("hashchange", markCurrentPage);
addEventListener("load", markCurrentPage);

// Show each time's age. Sizes are in minutes.
const UNITS = [
  { unit: "minute", size: 1, below: 90 },
  { unit: "hour", size: 60, below: 2 * 24 * 60 },
  { unit: "day", size: 24 * 60, below: Infinity },
];
for (const time of document.querySelectorAll("time")) {
  const minutes = (Date.now() - Date.parse(time.dateTime)) / 60000;
  if (minutes < 0) continue;
  const { unit, size } = UNITS.find(({ below }) => minutes < below);
  const age = document.createElement(unit === "day" ? "strong" : "span");
  const words = new Intl.RelativeTimeFormat("en").format(-Math.round(minutes / size), unit);
  age.textContent = ` (${minutes < 1 ? "just now" : words})`;
  time.after(age);
}

function addCopyButtons(part) {
  for (const command of part.querySelectorAll(".command")) {
    const button = document.createElement("button");
    button.textContent = "Copy";
    button.title = command.previousElementSibling.textContent;
    button.ariaLive = "polite";
    button.onclick = async () => {
      try {
        await navigator.clipboard.writeText(command.textContent);
        button.textContent = "Copied";
      } catch {
        // A page that came by plain HTTP may not write to the clipboard.
        getSelection().selectAllChildren(command);
        button.textContent = "Selected: now copy it";
      }
      setTimeout(() => (button.textContent = "Copy"), 2000);
    };
    command.before(button);
  }
}
addCopyButtons(document);

// If runs have stopped, nothing rewrites this file, so it must notice by itself.
function warnIfStale() {
  const stale = document.getElementById("stale");
  if (!stale || Date.now() / 1000 < Number(stale.dataset.since)) return;
  const header = document.querySelector(".headline");
  const heading = header.querySelector("h1");
  document.title = document.title.slice(0, -heading.textContent.length) + stale.dataset.headline;
  heading.textContent = stale.dataset.headline;
  header.className = `headline ${stale.dataset.tone}`;
  header.querySelector("i").textContent = "!";
  addCopyButtons(stale.content);
  stale.replaceWith(stale.content);
}
warnIfStale();
setInterval(warnIfStale, 60000);

const SIDE = 1000; // Of the square that charts.py draws in.
const tip = document.getElementById("tip");
function showNearestTip(event) {
  const plot = event.target.closest(".plot");
  const tips = plot ? (plot.tips ??= JSON.parse(plot.dataset.tips)) : [];
  tip.hidden = !tips.length;
  if (tip.hidden) return;
  const box = plot.getBoundingClientRect();
  const points = tips.map(([x, y, text]) => ({
    x: box.left + (x * box.width) / SIDE,
    y: box.top + (y * box.height) / SIDE,
    text,
  }));
  // Height counts for little, so that the pointer need only be above or below a point.
  const distance = ({ x, y }) => Math.abs(x - event.clientX) + Math.abs(y - event.clientY) / 8;
  const { x, y, text } = points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  const label = tip.lastChild;
  label.textContent = text;
  tip.style.translate = `${x}px ${y}px`;
  const rightmost = document.documentElement.clientWidth - label.offsetWidth - 8;
  label.style.left = `${Math.max(8, Math.min(x - label.offsetWidth / 2, rightmost)) - x}px`;
}
document.addEventListener("pointermove", showNearestTip);
document.addEventListener("pointerdown", showNearestTip);
addEventListener("scroll", () => (tip.hidden = true));
