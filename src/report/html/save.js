// Saves the plot above a button as a file of its own.
document.addEventListener("click", (/** @type {MouseEvent} */ event) => {
  const plot = event.target instanceof HTMLButtonElement ? event.target.previousElementSibling : null;
  if (!plot) return;
  const copy = /** @type {SVGSVGElement} */ (plot.cloneNode(true));
  const style = document.createElementNS("http://www.w3.org/2000/svg", "style");
  style.textContent = document.getElementById("plots")?.textContent ?? "";
  copy.prepend(style);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" }));
  link.download = `${(plot.getAttribute("aria-label") ?? "plot").replace(/[^\p{L}\p{N}]+/gu, "-")}.svg`;
  link.click();
});
