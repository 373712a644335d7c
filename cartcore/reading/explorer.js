// Shows the data of explorer.py. A node is known by its place in preorder.
// Only the lines in sight are in the document, and users' words go in as text nodes alone.
"use strict";

const LINE_HEIGHT = 26;
const INDENT = 18;
const FIRST_LINES = 64; // the page opens with the levels that fit in this many
const TALLEST_TRACK = 8e6; // pixels; browsers cut off elements not much taller

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { parents } = data;
const view = byId("tree");

const depths = [];
parents.forEach((parent, place) => (depths[place] = parent < 0 ? 0 : depths[parent] + 1));
const isSplit = (place) => parents[place + 1] === place;

let isOpen = [];
let isFound = null; // by place, during a search
let leadsToFound = null;
let openBeforeSearch = null;
let lines = []; // the places that are not folded or filtered away
let chosen = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function list(texts) {
  const made = element("ul", "");
  for (const text of texts) made.append(element("li", "", text));
  return made;
}

function listLines() {
  const isShown = [];
  lines = [];
  parents.forEach((parent, place) => {
    const isUnfolded = parent < 0 || (isShown[parent] && isOpen[parent]);
    isShown[place] = isUnfolded && (!isFound || isKeptBySearch(place));
    if (isShown[place]) lines.push(place);
  });
  byId("track").style.height = `${Math.min(lines.length * LINE_HEIGHT, TALLEST_TRACK)}px`;
  draw();
}

// A search keeps the paths to what it found, and whatever the reader unfolds below their ends.
function isKeptBySearch(place) {
  return place === 0 || isFound[place] || leadsToFound[place] || !leadsToFound[parents[place]];
}

// The pixels of lines that pass for each pixel scrolled: 1, unless the track had to be shortened.
function gearing() {
  const height = lines.length * LINE_HEIGHT;
  if (height <= TALLEST_TRACK) return 1;
  return (height - view.clientHeight) / (TALLEST_TRACK - view.clientHeight);
}

function draw() {
  const top = view.scrollTop * gearing();
  const first = Math.floor(top / LINE_HEIGHT);
  const inSight = lines.slice(first, first + Math.ceil(view.clientHeight / LINE_HEIGHT) + 1);
  byId("rows").style.top = `${view.scrollTop - (top % LINE_HEIGHT)}px`;
  byId("rows").replaceChildren(...inSight.map(line));
}

function line(place) {
  const row = element("div", "row");
  row.id = `place-${place}`;
  row.style.height = `${LINE_HEIGHT}px`;
  row.setAttribute("role", "treeitem");
  row.setAttribute("aria-level", depths[place] + 1);
  row.setAttribute("aria-selected", place === chosen);
  row.onclick = () => choose(place);
  if (data.gauge) {
    const [start, stop] = data.gauge.spans[place];
    const filled = element("span", "");
    filled.style.marginLeft = `${100 * start}%`;
    filled.style.width = `${100 * (stop - start)}%`;
    row.append(element("span", "bar", filled));
  }
  const indent = element("span", "indent");
  indent.style.width = `${depths[place] * INDENT}px`;
  const fold = element("span", "fold");
  if (isSplit(place)) {
    row.setAttribute("aria-expanded", isOpen[place]);
    fold.append(isOpen[place] ? "▼" : "►");
    fold.onclick = () => setOpen(place, !isOpen[place]);
  }
  row.append(indent, fold, question(place));
  if (data.predictions[place]) {
    row.append(element("span", "prediction", `→ ${data.predictions[place]}`));
  }
  row.append(element("span", "summary", data.summaries[place]));
  return row;
}

// The column's name is set apart, so that a long one is cut short and the comparison is not.
function question(place) {
  const text = data.questions[place];
  const name = place > 0 ? data.columns[data.clauses[place][0].column].name : "";
  const parts = [element("span", "name", name), element("span", "test", text.slice(name.length))];
  const made = element("span", isFound?.[place] ? "question found" : "question", ...parts);
  made.title = text;
  return made;
}

function setOpen(place, open) {
  isOpen[place] = open;
  listLines();
}

function openTo(depth) {
  isOpen = depths.map((own) => own < depth);
  listLines();
}

// The clauses from the root to a node, by column, without those that a merged one replaces.
function ruleOf(place) {
  const path = [];
  for (let at = place; at >= 0; at = parents[at]) path.push(at);
  const byColumn = new Map();
  for (const clause of path.reverse().flatMap((at) => data.clauses[at])) {
    if (clause.merged) byColumn.set(clause.column, []);
    byColumn.get(clause.column).push(clause);
  }
  return byColumn;
}

function levelsPassing(column, clauses) {
  const { levels } = data.columns[column];
  let passing = [...levels.keys()];
  for (const { codes, negated } of clauses) {
    const listed = new Set(codes);
    passing = passing.filter((code) => listed.has(code) !== negated);
  }
  return passing.map((code) => levels[code]);
}

function choose(place) {
  chosen = place;
  view.setAttribute("aria-activedescendant", `place-${place}`);
  const details = byId("details");
  const section = (heading, body) => details.append(element("h2", "", heading), body);
  details.replaceChildren();
  section(`Node ${data.nodes[place]}`, element("p", "", data.summaries[place]));
  if (data.predictions[place]) section("Prediction", element("p", "", data.predictions[place]));
  const rule = ruleOf(place);
  const texts = [...rule.values()].flat().map((clause) => clause.text);
  section("Rule", list(texts.length ? texts : ["all rows"]));
  for (const { heading, names, starts, codes, shares } of data.classes) {
    const start = starts[place];
    const own = codes.slice(start, starts[place + 1]);
    section(heading, list(own.map((code, at) => `${names[code]}: ${shares[start + at]}`)));
  }
  for (const [column, clauses] of rule) {
    if (!clauses[0].codes) continue;
    const levels = levelsPassing(column, clauses);
    section(`Levels of ${data.columns[column].name} (${levels.length})`, list(levels));
  }
  draw();
}

// A column's whole name finds that column alone. Other words find each name that holds them.
function columnsNamed(words) {
  const names = Object.entries(data.columns).map(([at, { name }]) => [+at, name.toLowerCase()]);
  const exact = names.filter(([, name]) => name === words);
  const found = exact.length ? exact : names.filter(([, name]) => name.includes(words));
  return new Set(found.map(([column]) => column));
}

function search() {
  const words = byId("search").value.trim().toLowerCase();
  openBeforeSearch ??= isOpen;
  if (words) {
    const columns = columnsNamed(words);
    const isAsked = (place) => place > 0 && columns.has(data.clauses[place][0].column);
    isFound = data.nodes.map((node, place) => isAsked(place) || String(node) === words);
    leadsToFound = parents.map(() => false);
    for (let place = parents.length - 1; place > 0; place--) {
      leadsToFound[parents[place]] ||= isFound[place] || leadsToFound[place];
    }
    isOpen = [...leadsToFound];
    byId("count").textContent = `${isFound.filter(Boolean).length.toLocaleString("en")} found`;
  } else {
    isOpen = openBeforeSearch;
    isFound = leadsToFound = openBeforeSearch = null;
    byId("count").textContent = "";
  }
  view.scrollTop = 0;
  listLines();
  if (isFound?.includes(true)) moveTo(isFound.indexOf(true));
}

function moveTo(place) {
  if (!(place >= 0)) return;
  const top = lines.indexOf(place) * LINE_HEIGHT;
  const least = top + LINE_HEIGHT - view.clientHeight;
  view.scrollTop = Math.min(Math.max(view.scrollTop * gearing(), least), top) / gearing();
  choose(place);
}

function onKey(event) {
  const at = lines.indexOf(chosen);
  const isUnfolded = isSplit(chosen) && isOpen[chosen];
  const action = {
    ArrowDown: () => moveTo(lines[at + 1]),
    ArrowUp: () => moveTo(lines[at - 1]),
    ArrowRight: () => (isUnfolded ? moveTo(lines[at + 1]) : setOpen(chosen, true)),
    ArrowLeft: () => (isUnfolded ? setOpen(chosen, false) : moveTo(parents[chosen])),
  }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
}

function firstDepth() {
  const counts = [];
  for (const depth of depths) counts[depth] = (counts[depth] ?? 0) + 1;
  let total = 0;
  return counts.filter((count) => (total += count) <= FIRST_LINES).length - 1;
}

byId("size").append(data.size);
byId("notes").append([data.gauge?.caption ?? "", ...data.notes].join(" "));
for (const { name } of Object.values(data.columns)) byId("columns").append(new Option(name));
byId("search").oninput = search;
byId("unfold").onclick = () => openTo(Infinity);
byId("fold").onclick = () => openTo(1);
view.onscroll = draw;
view.onkeydown = onKey;
new ResizeObserver(draw).observe(view);
openTo(firstDepth());
choose(0);
