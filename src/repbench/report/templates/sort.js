// Sorts by the printed text alone, so that the page needs no hidden copy of a masked number.
function keyOf(cell, isNumber) {
  const text = cell.textContent.trim();
  if (!isNumber) return text || null;
  const found = text.replaceAll(",", "").match(/^([<>]?)([-+]?[\d.]+)/);
  return found && parseFloat(found[2]) + { "<": -1e-9, ">": 1e-9, "": 0 }[found[1]];
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const head = button.parentElement;
    const body = head.closest("table").tBodies[0];
    const isNumber = head.classList.contains("number");
    const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of head.parentElement.cells) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const keyed = Array.from(body.rows, (row) => [keyOf(row.cells[head.cellIndex], isNumber), row]);
    keyed.sort(([a], [b]) => {
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * (isNumber ? a - b : a.localeCompare(b, "en", { numeric: true }));
    });
    body.append(...keyed.map(([, row]) => row));
  });
}
