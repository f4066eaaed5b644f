// Optional extras: every page, chart and table works without this script.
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

// Show each time's age. If runs have stopped, the old report would otherwise look healthy.
for (const time of document.querySelectorAll("time")) {
  const minutes = (Date.now() - Date.parse(time.dateTime)) / 60000;
  if (minutes < 0) continue;
  const [size, unit] = minutes < 90 ? [1, "minute"] : minutes < 2880 ? [60, "hour"] : [1440, "day"];
  const age = document.createElement(unit === "day" ? "strong" : "span");
  const words = new Intl.RelativeTimeFormat("en").format(-Math.round(minutes / size), unit);
  age.textContent = ` (${minutes < 1 ? "just now" : words})`;
  time.after(age);
}

for (const command of navigator.clipboard ? document.querySelectorAll(".command") : []) {
  const button = document.createElement("button");
  button.textContent = "Copy";
  button.onclick = async () => {
    const copied = await navigator.clipboard.writeText(command.textContent).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "Select the text to copy it";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  };
  command.before(button);
}

const tip = document.getElementById("tip");
function showNearestTip(event) {
  const plot = event.target.closest(".plot");
  const tips = plot ? (plot.tips ??= JSON.parse(plot.dataset.tips)) : [];
  tip.hidden = !tips.length;
  if (tip.hidden) return;
  const box = plot.getBoundingClientRect();
  const [x, y, text] = tips
    .map(([x, y, text]) => [box.left + (x * box.width) / 1000, box.top + (y * box.height) / 1000, text])
    .map((point) => [...point, Math.abs(point[0] - event.clientX) + Math.abs(point[1] - event.clientY) / 8])
    .reduce((best, point) => (point[3] < best[3] ? point : best));
  const label = tip.lastChild;
  label.textContent = text;
  tip.style.translate = `${x}px ${y}px`;
  const rightmost = document.documentElement.clientWidth - label.offsetWidth - 8;
  label.style.left = `${Math.max(8, Math.min(x - label.offsetWidth / 2, rightmost)) - x}px`;
}
document.addEventListener("pointermove", showNearestTip);
document.addEventListener("pointerdown", showNearestTip);
addEventListener("scroll", () => (tip.hidden = true));
