// Figures arrive drawn. A layer over a figure's plot makes its cells answer to the pointer and the keyboard.

const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const area = (...shares) =>
  ["left", "top", "width", "height"].map((side, k) => `${side}:${percent(shares[k])}`).join(";");

const sourceOf = (drawn) => (drawn.source ??= `data:image/svg+xml,${encodeURIComponent(drawn.svg)}`);

function picture(drawn, alt, layer) {
  const [width, height] = drawn.size.map((inches) => Math.round(100 * inches));
  return h("div", { class: "picture", style: `max-width:${Math.round(1.12 * width)}px` },
    h("img", { src: sourceOf(drawn), alt, width, height, draggable: "false" }),
    layer && !state.printing && h("div", { class: "frame", style: area(...drawn.frame) }, layer));
}

const caption = (drawn) => h("p", { class: "hint pasted" }, drawn.caption);

async function asPng(drawn, dpi = 300) {
  const image = Object.assign(new Image(), { src: sourceOf(drawn) });
  await image.decode();
  const [width, height] = drawn.size.map((inches) => Math.round(dpi * inches));
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  return new Promise((done) => canvas.toBlob(done));
}

// Cells are [column, row] from the top left. With `onBox` a drag marks a box; with `onPick` a click picks a cell.
function cellLayer({ id, side, stride, label, describe, onPick, onBox, marked, snap = (cell) => cell }) {
  const { cell, anchor } = state.pointer?.id === id ? state.pointer : {};
  const point = (to, from) => update({ pointer: { id, cell: to, anchor: from } });
  const inside = (index) => Math.min(Math.max(Math.floor(index), 0), side - 1);
  const under = (event) => {
    const { left, top, width, height } = event.currentTarget.getBoundingClientRect();
    return snap([(event.clientX - left) / width, (event.clientY - top) / height].map((share) => inside(share * side)));
  };
  const box = (one, other) => [0, 1].map((k) => [Math.min(one[k], other[k]), Math.max(one[k], other[k]) + 1]);
  const outline = (kind, [[left, right], [top, bottom]]) =>
    h("div", { class: kind, style: area(...[left, top, right - left, bottom - top].map((n) => n / side)) });
  const finish = (end) => {
    point(end);
    if (anchor[0] !== end[0] && anchor[1] !== end[1]) onBox(box(anchor, end));
  };
  const middle = [inside((side - 1) / 2), inside(side / 2)];

  function onkeydown(event) {
    const here = cell ?? middle;
    if (event.key in MOVES) {
      const step = event.shiftKey ? 1 : stride;
      point(here.map((index, k) => inside(index + step * MOVES[event.key][k])), anchor);
    } else if (event.key === "Escape") point(here);
    else if (event.key !== "Enter" && event.key !== " ") return;
    else if (anchor) finish(here);
    else if (onBox) point(here, here);
    else onPick?.(here);
    event.preventDefault();
  }

  const text = cell && describe(box(anchor ?? cell, cell), Boolean(anchor));
  return h("div", {
    id,
    class: `layer ${onBox ? "drags" : onPick && text ? "picks" : ""}`,
    role: "application",
    tabindex: 0,
    "aria-label": label,
    onkeydown,
    onfocus: () => cell || point(middle),
    onblur: () => queueMicrotask(() => state.pointer?.id === id && point()),
    onpointermove: (event) => point(under(event), anchor),
    onpointerleave: () => anchor || point(),
    onpointercancel: () => point(),
    onpointerdown(event) {
      if (!onBox || event.button) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      point(under(event), under(event));
    },
    onpointerup: (event) => anchor && finish(under(event)),
    onclick: (event) => onPick?.(under(event)),
  },
    h("div", { class: "tip", "aria-live": "polite", hidden: !text,
      style: cell && `--x:${percent(cell[0] / side)};--y:${percent(Math.min(cell[1], (anchor ?? cell)[1]) / side)}` }, text),
    h("div", { class: "keys" }, onBox ? "Arrows move · Enter marks two corners" : onPick ? "Arrows move · Enter shows" : "Arrows move"),
    marked && outline("marked", marked),
    text && outline(anchor ? "box" : "cursor", box(anchor ?? cell, cell)));
}

function matrixPicture(drawn, ranking, chosen, choose) {
  const names = ranking.parameters;
  const pairAt = (column, row) => column <= row && [names[column], names[row + 1]];
  const [column, after] = (chosen ?? []).map((name) => names.indexOf(name)).sort((a, b) => a - b);
  // Where cells are too small to hit, the pointer is drawn to a nearby pair that interacts.
  function snap(cell) {
    const index = new Map(names.map((name, k) => [name, k]));
    const distance = ([across, down]) => Math.hypot(across - cell[0], down - cell[1]);
    return ranking.rows
      .map(({ pair }) => [index.get(pair[0]), index.get(pair[1]) - 1])
      .filter((other) => distance(other) < names.length / 45)
      .sort((one, other) => distance(one) - distance(other))[0] ?? cell;
  }
  return picture(drawn, "Every pair, coloured by its global score", cellLayer({
    id: "matrix-layer",
    side: names.length - 1,
    stride: 1,
    snap,
    label: "All pairs. Arrow keys move, and Enter shows a pair.",
    marked: column >= 0 && [[column, column + 1], [after - 1, after]],
    describe([[left], [top]]) {
      const pair = pairAt(left, top);
      const row = ranking.rows.find((each) => samePair(each.pair, pair));
      return pair && `${pairName(pair)}: ${row ? `${row.verdict}, share ${row.scores.share.text}, global ${row.scores.global.text}` : "not seen"}`;
    },
    onPick: (cell) => pairAt(...cell) && choose(pairAt(...cell)),
  }));
}

function mapPicture(view, kind, focusOn) {
  const side = view.edges[0].length - 1;
  const ranges = ([across, [top, bottom]]) =>
    [across, [side - bottom, side - top]].map((ends, k) => ends.map((edge) => view.edges[k][edge]));
  // Enough digits to tell one cell from the next, however narrow the range.
  const show = (value, [first, second]) => {
    if (typeof value !== "number" || Number.isInteger(value) || first === second) return String(value);
    const digits = 2 + Math.ceil(Math.log10(Math.abs(first / (second - first)) + 1));
    return String(Number(value.toPrecision(Math.min(Math.max(digits, 3), 15))));
  };
  const describe = (cells, whole) => ranges(cells)
    .map((ends, k) => `${view.pair[k]} ${ends.slice(0, whole ? 2 : 1).map((end) => show(end, view.edges[k])).join(" to ")}`)
    .join(", ");
  const focused = samePair(state.focused?.pair, view.pair) && state.focused.cells;
  return picture(view.pictures[kind], `The ${kind === "map" ? "signed" : "magnitude"} map of ${pairName(view.pair)}`, cellLayer({
    id: `${kind}-layer`,
    side,
    stride: 5,
    label: `Map. Arrow keys move, finely with Shift.${focusOn ? " Enter marks one corner of a box to sample, and then the other." : ""}`,
    marked: focused,
    describe,
    onBox: focusOn && ((cells) => focusOn({ pair: view.pair, cells, ranges: ranges(cells), words: describe(cells, true) })),
  }));
}
