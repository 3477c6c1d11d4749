// The flame graph: callers above, and each frame as wide as the bytes allocated beneath it.

const FLAME_ROW = 22;
const NARROWEST_SHARE = 0.003;

// The user's own frames, and the one library call that the innermost of them made.
function ownFrames(stack) {
  const isOwn = (frame) => data.flame.frames[frame][1] === 1;
  const innermost = stack.findLastIndex(isOwn);
  return innermost < 0 ? stack.slice(-4) : stack.filter((frame, at) => isOwn(frame) || at === innermost + 1);
}

function flameTree(measure, depth) {
  const root = { name: "all", bytes: 0, children: new Map() };
  for (const site of data.flame.sites.filter((each) => each[measure] > 0)) {
    const frames = (depth === "own" ? ownFrames(site.stack) : site.stack).map((frame) => data.flame.frames[frame]);
    let node = root;
    root.bytes += site[measure];
    for (const [name, user] of [[`${site.domain} memory`, 0], ...frames]) {
      if (!node.children.has(name)) node.children.set(name, { name, user, bytes: 0, children: new Map(), parent: node });
      node = node.children.get(name);
      node.bytes += site[measure];
    }
  }
  if (root.children.size !== 1) return root;
  return Object.assign([...root.children.values()][0], { parent: null });
}

class Flame {
  constructor(measure) {
    this.settings = { measure, depth: "own" };
    this.graph = html("div", { class: "flame", onkeydown: (event) => this.followKey(event) });
    this.detail = html("p", { class: "flame-detail soft", "aria-live": "polite" });
    this.change({});
  }

  change(settings) {
    Object.assign(this.settings, settings);
    this.root = flameTree(this.settings.measure, this.settings.depth);
    this.zoom(this.root);
  }

  describe({ name, bytes }) {
    return `${name}: ${formatBytes(bytes)} ${this.settings.measure}, ${((100 * bytes) / this.root.bytes).toFixed(1)}%`;
  }

  place(node, row, left, share) {
    const button = html(
      "button",
      {
        class: `${node.user ? "user" : ""} ${share < 0.025 ? "narrow" : ""}`,
        style: `top: ${row * FLAME_ROW}px; left: ${left * 100}%; width: ${share * 100}%`,
        tabindex: -1,
        title: this.describe(node),
        onclick: () => this.zoom(node).focus(),
        onfocus: () => this.select(node),
        onpointerenter: () => (this.detail.textContent = this.describe(node)),
      },
      share > 0.2 ? `${node.name} · ${formatBytes(node.bytes)}` : node.name,
    );
    this.boxes.set(node, { button, row });
  }

  placeBelow(node, row, left, total) {
    for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
      if (child.bytes / total < NARROWEST_SHARE) break;
      this.place(child, row, left, child.bytes / total);
      this.placeBelow(child, row + 1, left, total);
      left += child.bytes / total;
    }
  }

  // Widens a frame to the whole graph, and returns its button.
  zoom(node) {
    const callers = [];
    for (let caller = node; caller; caller = caller.parent) callers.unshift(caller);
    this.boxes = new Map();
    if (node.bytes > 0) callers.forEach((caller, row) => this.place(caller, row, 0, 1));
    this.placeBelow(node, callers.length, 0, node.bytes);
    const boxes = [...this.boxes.values()];
    this.graph.replaceChildren(...boxes.map((box) => box.button));
    this.graph.style.height = `${largest(boxes.map((box) => box.row + 1)) * FLAME_ROW}px`;
    const button = this.boxes.get(node)?.button;
    if (button) button.tabIndex = 0;
    this.detail.textContent = button ? "Click or Enter zooms, arrow keys move, Escape zooms out." : "Nothing to show.";
    return button;
  }

  // The graph is one stop for the Tab key.
  select(node) {
    this.selected = node;
    for (const [other, { button }] of this.boxes) button.tabIndex = other === node ? 0 : -1;
    this.detail.textContent = this.describe(node);
  }

  followKey(event) {
    if (event.key === "Escape") return this.zoom(this.root).focus();
    const nodes = [...this.boxes.keys()];
    const row = nodes.filter((node) => this.boxes.get(node).row === this.boxes.get(this.selected).row);
    const moves = {
      ArrowUp: this.selected.parent,
      ArrowDown: nodes.find((node) => node.parent === this.selected),
      ArrowLeft: row[row.indexOf(this.selected) - 1],
      ArrowRight: row[row.indexOf(this.selected) + 1],
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    this.boxes.get(moves[event.key])?.button.focus();
  }
}
