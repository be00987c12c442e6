const table = document.getElementById("tasks");
const body = table.tBodies[0];

function sortRows(header) {
  const bySize = "bySize" in header.dataset;
  const previous = header.getAttribute("aria-sort");
  const isDescending = previous ? previous === "ascending" : bySize;
  for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", isDescending ? "descending" : "ascending");

  const getText = (row) => row.cells[header.cellIndex].textContent;
  const getValue = (row) => (bySize ? Math.abs : Number)(parseFloat(getText(row)));
  const isText = (row) => Number.isNaN(getValue(row));
  const compare = (a, b) => (isText(a) ? getText(a).localeCompare(getText(b)) : getValue(a) - getValue(b));
  // Cells without a number go last in both directions.
  const rows = [...body.rows].sort((a, b) => isText(a) - isText(b) || (isDescending ? -1 : 1) * compare(a, b));
  body.append(...rows);
  table.parentElement.scrollTop = 0;
}

function filterRows(query) {
  const rows = [...body.rows];
  for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(query);
  const matchCount = rows.filter((row) => !row.hidden).length;
  document.getElementById("task-count").value = query ? `${matchCount} of ${rows.length} tasks` : "";
  table.parentElement.scrollTop = 0;
}

for (const header of table.tHead.rows[0].cells) header.addEventListener("click", () => sortRows(header));
document
  .getElementById("task-search")
  .addEventListener("input", (event) => filterRows(event.target.value.trim().toLowerCase()));
for (const picture of document.querySelectorAll(".picture")) {
  picture.addEventListener("click", () => picture.classList.toggle("enlarged"));
}
