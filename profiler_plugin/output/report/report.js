// Draws the report from the JSON that report.cpp embeds in the page. Each item in the data is an
// array, whose layout report.cpp defines. Names from the trace go into the page only as text, and
// never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);

function make(tag, properties = {}, children = []) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children) element.append(child);
  return element;
}

function time(us) {
  if (us >= 1e6) return `${(us / 1e6).toFixed(3)} s`;
  return us >= 1e3 ? `${(us / 1e3).toFixed(3)} ms` : `${us.toFixed(3)} us`;
}
const percent = (value) => `${value.toFixed(2)}%`;
const count = (value) => value.toLocaleString("en");
const omitted = (list, what) =>
  list.omitted > 0 ? ` ${count(list.omitted)} more ${what} are left out.` : "";

// Makes `table` sortable by clicking its headers, and returns a function that draws the given rows.
// Each column has a `title`, a `value(row)` to sort by, and a `show(value, row)` that returns the
// cell's text or element. A column with `isName` is wide and left-aligned, and sorts ascending
// first.
function sortableTable(table, columns, sortBy, descending) {
  const order = { column: sortBy, descending };
  const body = make("tbody");
  let shown = [];
  const headers = columns.map((column) => {
    const onclick = () => {
      order.descending = order.column === column ? !order.descending : !column.isName;
      order.column = column;
      draw(shown);
    };
    return make("th", { className: column.isName ? "name" : "" }, [
      make("button", { onclick }, [column.title]),
    ]);
  });
  function cell(column, row) {
    const content = column.show(column.value(row), row);
    const title = column.isName && typeof content === "string" ? content : "";
    return make("td", { className: column.isName ? "name" : "", title }, [content]);
  }
  function draw(rows) {
    const value = order.column.value;
    const sign = order.descending ? -1 : 1;
    shown = [...rows].sort(
      (a, b) => sign * (Number(value(a) > value(b)) - Number(value(a) < value(b))),
    );
    body.replaceChildren(
      ...shown.map((row) =>
        make(
          "tr",
          {},
          columns.map((column) => cell(column, row)),
        ),
      ),
    );
    for (const header of headers) header.removeAttribute("aria-sort");
    headers[columns.indexOf(order.column)].setAttribute(
      "aria-sort",
      order.descending ? "descending" : "ascending",
    );
  }
  table.append(make("thead", {}, [make("tr", {}, headers)]), body);
  return draw;
}

const columnAt = (index, title, show) => ({ title, show, value: (row) => row[index] });

function drawHeader() {
  document.title = data.title;
  find("#title").textContent = data.title;
  const device = data.deviceUs > 0 ? `, and ${data.device} time ${time(data.deviceUs)}` : "";
  find("#totals").textContent = `${data.headline}. Self CPU time ${time(data.cpuUs)}${device}.`;
  for (const warning of [...data.warnings.items, omitted(data.warnings, "warnings")]) {
    if (warning !== "") find("#warnings").append(make("li", {}, [warning]));
  }
}

const sum = (values) => values.reduce((a, b) => a + b, 0);
const phaseColour = (index) => `var(--${data.phaseNames.items[index][0]})`;
const phaseName = (index) => data.phaseNames.items[index][1];

// A CSS gradient with a band for each phase.
function bands(direction, phases) {
  let at = 0;
  const stops = phases.map((us, index) => {
    at += (100 * us) / sum(phases);
    return `${phaseColour(index)} 0 ${at}%`;
  });
  return `linear-gradient(${direction}, ${stops.join(", ")})`;
}

function drawAxes(section, mostUs, firstStep, lastStep) {
  const labels = (texts) => texts.map((text) => make("span", {}, [text]));
  find(`${section} .up`).append(...labels(["0", time(mostUs / 2), time(mostUs)]));
  find(`${section} .across`).append(...labels([`step ${firstStep}`, `step ${lastStep}`]));
}

function drawAnswer() {
  const shares = data.phases.map((us, index) => [(100 * us) / sum(data.phases), index]);
  for (const [share, index] of shares.filter(([each]) => each >= 0.5).sort((a, b) => b[0] - a[0])) {
    const bar = make("div");
    Object.assign(bar.style, { width: `${share}%`, background: phaseColour(index) });
    const figure = make("span", {}, [`${share.toFixed(0)}%`]);
    figure.style.textAlign = "right";
    find("#phases").append(figure, make("span", {}, [phaseName(index)]), bar);
  }
  for (const [evidence, advice] of data.findings.items) {
    find("#findings").append(
      make("li", {}, [make("strong", {}, [evidence]), make("p", {}, [advice])]),
    );
  }
  if (data.findings.items.length === 0)
    find("#findings").append("No finding: no cause that keyway knows takes a tenth of the time.");
  find("#answer > .note").textContent = data.deviceUse + omitted(data.findings, "findings");
}

function drawHistory() {
  const groups = data.history.items;
  find("#history").hidden = groups.length === 0;
  if (groups.length === 0) return;
  const most = Math.max(...groups.map(([steps, phases]) => sum(phases) / steps));
  for (const [steps, phases] of groups) {
    const parts = phases.flatMap((us, index) =>
      us > 0 ? [`${phaseName(index)}: ${time(us / steps)}`] : [],
    );
    const bar = make("div", { title: `The mean of ${steps} step(s)\n${parts.join("\n")}` });
    Object.assign(bar.style, {
      height: `${(100 * sum(phases)) / steps / most}%`,
      background: bands("to top", phases),
    });
    find("#history .bars").append(bar);
  }
  drawAxes("#history", most, 1, sum(groups.map(([steps]) => steps)));
}

function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 5);
  const unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power];
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${unit}`;
}

function drawMemory([sentences, parts, lines, points]) {
  const colours = ["forward", "communication", "data", "optimizer", "outside", "device_wait"];
  const layers = [
    ...lines.items.map((line, index) => [line, `var(--${colours[index % colours.length]})`]),
    ["other lines, or from before", "var(--setup)"],
    ["reserved, and not allocated", "var(--idle)"],
  ];
  const top = ([, allocated, reserved]) => Math.max(allocated, reserved, 1);
  const most = Math.max(1, ...points.items.map(top));
  const bars = points.items.map((point) => {
    const [us, allocated, , byLine] = point;
    const amounts = [...byLine, Math.max(allocated - sum(byLine), 0), top(point) - allocated];
    let at = 0;
    const stops = layers.map(([, colour], index) => {
      at += (100 * (amounts[index] ?? 0)) / top(point);
      return `${colour} 0 ${at}%`;
    });
    const held = layers.flatMap(([name], i) =>
      amounts[i] > 1 ? [`${name}: ${size(amounts[i])}`] : [],
    );
    const bar = make("div", {
      title: [`From ${time(us)}: ${size(allocated)}`, ...held].join("\n"),
    });
    bar.style.height = `${(100 * top(point)) / most}%`;
    bar.style.background = `linear-gradient(to top, ${stops.join(", ")})`;
    return bar;
  });
  const labels = (...texts) => texts.map((text) => make("span", {}, [text]));
  find("#memory .peak").textContent = sentences;
  find("#memory .bars").replaceChildren(...bars);
  find("#memory .up").replaceChildren(...labels("0", size(most / 2), size(most)));
  find("#memory .across").replaceChildren(...labels("0", time(points.items.at(-1)?.[0] ?? 0)));
  const hasReserve = points.items.some(([, , reserved]) => reserved > 0);
  find("#memory .note").replaceChildren(
    ...layers.slice(0, hasReserve ? undefined : -1).map(([name, colour]) => {
      const key = make("span", { className: "key" }, [name]);
      key.style.borderColor = colour;
      return key;
    }),
  );
  find("#memory .parts").replaceChildren(
    ...["role", "line", "module"].map((by, index) => {
      const table = make("table");
      const columns = [
        { ...columnAt(0, `The peak by ${by}`, String), isName: true },
        columnAt(1, "Size", size),
      ];
      sortableTable(table, columns, columns[1], true)(parts.items[index].items);
      return table;
    }),
  );
}

function drawMemories() {
  const uses = data.memory.items;
  find("#memory").hidden = uses.length === 0;
  const select = find("#memory select");
  select.hidden = uses.length < 2;
  select.append(...uses.map((use) => make("option", {}, [use[4]])));
  select.onchange = () => drawMemory(uses[select.selectedIndex]);
  if (uses.length > 0) select.onchange();
}

function drawRanks() {
  const rows = data.ranks.items;
  find("#ranks").hidden = rows.length < 2;
  function breakdown(_, [, phases]) {
    const bar = make("div", { className: "breakdown" });
    bar.style.background = bands("to right", phases);
    return bar;
  }
  const shown = data.phases
    .map((_, index) => index)
    .filter((index) => rows.some((row) => row[1][index] > 0));
  const columns = [
    columnAt(0, "Rank", String),
    { ...columnAt(0, "Phases", breakdown), isName: true },
    ...shown.map((index) => ({
      title: phaseName(index),
      show: percent,
      value: ([, phases]) => (100 * phases[index]) / sum(phases),
    })),
  ];
  if (rows.length >= 2) sortableTable(find("#ranks table"), columns, columns[0], false)(rows);
}

function treeOf(list) {
  const nodes = list.items.map(([parent, name, us]) => ({ parent, name, us, children: [] }));
  for (const node of nodes.slice(1)) nodes[node.parent].children.push(node);
  return nodes;
}

function drawModules() {
  const [root] = treeOf(data.modules);
  find("#modules").hidden = root === undefined;
  function draw(node) {
    const share = (100 * node.us) / sum(data.phases);
    const text = `${node.name}: ${time(node.us)}, ${percent(share)}`;
    if (node.children.length === 0) return make("div", {}, [text]);
    return make("details", { open: share >= 15 }, [
      make("summary", {}, [text]),
      ...node.children.map(draw),
    ]);
  }
  find("#modules .tree").append(...(root?.children.map(draw) ?? []));
}

function drawSteps() {
  const bars = data.steps.items;
  find("#steps").hidden = bars.length === 0 || data.ranks.items.length < 2;
  if (bars.length === 0) return;
  const least = Math.min(...bars.map((bar) => bar[2]));
  const most = Math.max(...bars.map((bar) => bar[3]));
  find("#steps .note").textContent =
    `Steps ${bars[0][0]} to ${bars.at(-1)[1]} took from ${time(least)} to ${time(most)}. ` +
    "Orange is the gap between a bar's shortest time and its longest.";
  for (const [first, last, shortest, longest, rank] of bars) {
    const steps = first === last ? `Step ${first}` : `Steps ${first} to ${last}`;
    const bar = make("div", {
      title: `${steps}: ${time(shortest)} to ${time(longest)}, longest on rank ${rank}`,
    });
    bar.style.height = `${(100 * longest) / most}%`;
    bar.style.background = `linear-gradient(to top, var(--compute) ${(100 * shortest) / longest}%, var(--communication) 0)`;
    find("#steps .bars").append(bar);
  }
  drawAxes("#steps", most, bars[0][0], bars.at(-1)[1]);
}

function drawDevices() {
  const rows = data.devices.items;
  find("#devices").hidden = rows.length === 0;
  if (rows.length === 0) return;
  // Splits a device's span into parts that add up to the whole. Time in which a copy runs alongside
  // a kernel therefore counts as the kernel's, and not as memory time.
  const partsOf = ([, , span, idle, compute, communication, , overlapped]) => ({
    compute: compute - overlapped,
    overlapped,
    communication: communication - overlapped,
    memory: span - idle - compute - communication + overlapped,
    idle,
  });
  const longest = Math.max(...rows.map((row) => row[2]));
  function breakdown(_, row) {
    const parts = Object.entries(partsOf(row)).map(([name, us]) => {
      const part = make("div", { title: `${name}: ${time(us)}` });
      Object.assign(part.style, {
        width: `${(100 * us) / longest}%`,
        background: `var(--${name})`,
      });
      return part;
    });
    return make("div", { className: "breakdown" }, parts);
  }
  const columns = [
    columnAt(0, "Rank", String),
    columnAt(1, "Device", String),
    { ...columnAt(2, "Breakdown", breakdown), isName: true },
    ...["Span", "Idle", "Compute", "Communication", "Memory"].map((title, i) =>
      columnAt(2 + i, title, time),
    ),
    { title: "Overlap", show: percent, value: (row) => (row[5] > 0 ? (100 * row[7]) / row[5] : 0) },
  ];
  sortableTable(find("#devices table"), columns, columns[0], false)(rows);
  const slowest = rows[0][0] !== rows.at(-1)[0] ? `The slowest rank is ${data.slowestRank}.` : "";
  find("#devices .note").append(slowest + omitted(data.devices, "devices"));
  for (const name of Object.keys(partsOf(rows[0]))) {
    const key = make("span", { className: "key" }, [name]);
    key.style.borderColor = `var(--${name})`;
    find("#devices .note").append(key);
  }
}

function drawFlame(list) {
  const rowHeight = 20;
  const nodes = treeOf(list);
  find("#flame .note").textContent =
    `Click a frame to zoom in, and one above it to zoom out.${omitted(list, "narrow frames")}`;

  function zoomTo(focus) {
    const frames = [];
    let depths = 0;
    function place(node, left, width, depth) {
      const title = `${node.name}\n${time(node.us)}, ${percent((100 * node.us) / nodes[0].us)}`;
      const frame = make("button", { title, onclick: () => zoomTo(node) }, [node.name]);
      // The colour is a hash of the name, so a function has the same colour everywhere.
      const hue = [...node.name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 47, 0);
      Object.assign(frame.style, {
        left: `${left}%`,
        width: `${width}%`,
        top: `${depth * rowHeight}px`,
        background: `hsl(${hue + 5} 85% 72%)`,
      });
      frames.push(frame);
      depths = Math.max(depths, depth + 1);
    }
    function placeWithChildren(node, left, depth) {
      const width = (100 * node.us) / focus.us;
      // Skip frames that are too narrow to see. The negated test also skips a width of NaN.
      if (!(width >= 0.1)) return 0;
      place(node, left, width, depth);
      let next = left;
      for (const child of node.children) next += placeWithChildren(child, next, depth + 1);
      return width;
    }
    const above = [];
    for (let node = nodes[focus.parent]; node; node = nodes[node.parent]) above.unshift(node);
    for (const [depth, node] of above.entries()) place(node, 0, 100, depth);
    placeWithChildren(focus, 0, above.length);
    find("#flame .frames").replaceChildren(...frames);
    find("#flame .frames").style.height = `${depths * rowHeight}px`;
  }
  zoomTo(nodes[0]);
}

function drawFlames() {
  const flames = [
    [`${data.device} time`, data.deviceFlame],
    ["Wall time, sampled", data.sampledFlame],
    ["Self CPU time", data.cpuFlame],
  ].filter(([, list]) => list.items.length > 0);
  find("#flame").hidden = flames.length === 0;
  const select = find("#flame select");
  select.append(...flames.map(([title]) => make("option", {}, [title])));
  select.onchange = () => drawFlame(flames[select.selectedIndex][1]);
  if (flames.length > 0) select.onchange();
}

function drawRows() {
  const onDevice = [
    columnAt(5, `Self ${data.device}`, time),
    columnAt(6, `Self ${data.device} %`, percent),
    columnAt(7, `${data.device} total`, time),
  ];
  const columns = [
    { ...columnAt(0, "Name", String), isName: true },
    columnAt(1, "Calls", count),
    columnAt(2, "Self CPU", time),
    columnAt(3, "Self CPU %", percent),
    columnAt(4, "CPU total", time),
    ...(data.deviceUs > 0 ? onDevice : []),
    ...["Median", "p99", "Longest"].map((title, i) => columnAt(8 + i, title, time)),
  ];
  const draw = sortableTable(
    find("#rows table"),
    columns,
    data.deviceUs > 0 ? onDevice[0] : columns[2],
    true,
  );
  const filter = find("#rows input");
  filter.oninput = () =>
    draw(
      data.rows.items.filter(([name]) => name.toLowerCase().includes(filter.value.toLowerCase())),
    );
  filter.oninput();
  find("#rows .note").textContent =
    `The last three columns are of one call: on the device for a kernel, and otherwise on the CPU.${omitted(data.rows, "short rows")}`;
}

drawHeader();
drawAnswer();
drawHistory();
drawMemories();
drawRanks();
drawModules();
drawSteps();
drawDevices();
drawFlames();
drawRows();
