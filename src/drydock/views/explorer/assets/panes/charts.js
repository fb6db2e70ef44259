// A call's launches along a line, and below it the workspace. Each chart is a few paths, however many launches it has.

const CHART_WIDTH = 1000;
const COLOURS = 8; // as in the style sheet; the kernels beyond these share the last

function shape(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

// Each box is a left, a right, a top and a bottom. The last two are fractions of the chart's height.
function boxes(kind, list) {
  const outline = ([left, right, top, bottom]) => {
    const gap = Math.min(1, (right - left) / 6);
    return `M${left} ${top}H${right - gap}V${bottom}H${left}Z`;
  };
  return shape("path", { class: kind, d: list.map(outline).join("") });
}

class Charts {
  constructor(onLaunch) {
    const chart = (kind, label) => {
      const attributes = { viewBox: `0 0 ${CHART_WIDTH} 1`, preserveAspectRatio: "none" };
      const made = shape("svg", { ...attributes, class: kind, role: "img", "aria-label": label });
      made.onclick = (event) => onLaunch(this.launchAt(made, event));
      made.onmousemove = (event) => (this.root.title = this.launches[this.launchAt(made, event)]?.summary ?? "");
      return made;
    };
    this.timeline = chart("launches", "The launches in order");
    this.workspace = chart("workspace", "The workspace over time");
    this.captions = [element("p.caption"), element("p.caption")];
    this.root = element("div.charts", {}, this.captions[0], this.timeline, this.captions[1], this.workspace);
  }

  launchAt(chart, { clientX }) {
    const { left, width } = chart.getBoundingClientRect();
    const at = this.edges.findLastIndex((edge) => edge <= (CHART_WIDTH * (clientX - left)) / width);
    return clamp(at, 0, this.launches.length - 1);
  }

  show(call, launches) {
    Object.assign(this, { call, launches });
    const total = sum(call.times ?? []);
    this.edges = [0];
    for (const { time } of launches)
      this.edges.push(this.edges.at(-1) + CHART_WIDTH * (total ? time / total : 1 / launches.length));
    this.captions[0].textContent = total
      ? `Launches by time on ${call.device}, each alone and from a cold cache. A call takes less than their sum.`
      : "Launches in order, coloured by kernel. Run drydock tune on a GPU to see where the time goes.";
    const changes = new Array(launches.length + 1).fill(0);
    for (const [, size, first, last] of call.temporaries) {
      changes[first] += size;
      changes[last + 1] -= size;
    }
    let inUse = 0;
    this.inUse = changes.map((change) => (inUse += change));
    this.workspace.classList.toggle("empty", !call.workspace);
  }

  // `lit` holds the indices of the launches that stand out, if any do.
  draw(chosen, lit) {
    const { call, launches, edges } = this;
    const bar = (at) => [edges[at], edges[at + 1], 0, 1];
    const groups = Map.groupBy(
      launches.keys(),
      (at) => `colour${launches[at].colour}${lit && !lit.has(at) ? " dim" : ""}`,
    );
    const pointer = () => boxes("chosen", launches[chosen] ? [bar(chosen)] : []);
    this.timeline.replaceChildren(...[...groups].map(([kind, members]) => boxes(kind, members.map(bar))), pointer());
    const height = (bytes) => 1 - bytes / (call.workspace || 1);
    const box = ([offset, size, first, last]) => [edges[first], edges[last + 1], height(offset + size), height(offset)];
    const isLive = ([, , first, last]) => first <= chosen && chosen <= last;
    const temporaries = Map.groupBy(call.temporaries, (one) => (isLive(one) ? "temporary live" : "temporary"));
    this.workspace.replaceChildren(...[...temporaries].map(([kind, list]) => boxes(kind, list.map(box))), pointer());
    const peak = this.inUse.reduce((most, bytes) => Math.max(most, bytes), 0);
    this.captions[1].textContent = !call.workspace
      ? "The call needs no workspace."
      : call.hasLifetimes
        ? `Workspace of ${bytes(call.workspace)}, with a box for each temporary: ${bytes(this.inUse[chosen] ?? 0)} in use here, ${bytes(peak)} at most.`
        : `Workspace of ${bytes(call.workspace)}: what each launch is given. Build without --strip to see the lifetimes.`;
  }
}
