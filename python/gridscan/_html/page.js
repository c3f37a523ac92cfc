// Draws the data of data.py. Users' text is only assigned to textContent, or arrives escaped.

const MAX_LISTED_CLUSTERS = 50;
const MILLISECONDS_PER_DAY = 86_400_000;
const TILE_SIZE = 512; // pixels across the world at zoom level 0
const MAX_LATITUDE = 85; // of the Web Mercator projection
const MAX_ZOOM = 18;

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const { axes, clusters } = data;
const plot = getElement("plot");
const tooltip = getElement("tooltip");
const is3d = axes.length === 3;
const summaryIndexByLabel = new Map(clusters.labels.map((label, index) => [label, index]));
const hoverIndexByRow = new Map(
  Array.from(decodeArray(data.hover.rows, Uint32Array), (row, index) => [row, index]),
);
const layers = data.layers.map((layer) => ({
  ...layer,
  coordinates: layer.coordinates.map((text) => decodeArray(text, Float64Array)),
  labels: decodeArray(layer.labels, Int32Array),
  rows: decodeArray(layer.rows, Uint32Array),
}));

function decodeArray(base64, ArrayType) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  return new ArrayType(bytes.buffer);
}

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Dates are passed as text, because plotly.js shifts numbers to the browser's time zone.
function formatDate(days) {
  const date = new Date(Math.round(days * MILLISECONDS_PER_DAY));
  return date.toISOString().replace("T", " ").replace(/(\.000)?Z/, "");
}

function convertValues(axis, values) {
  return axis.isDate ? Array.from(values, formatDate) : values;
}

function convertToDegrees(values) {
  return values.map((value) => value * (180 / axes[0].halfTurn));
}

function createTrace(layer) {
  const pointCount = layers
    .filter((other) => layer.isNoise || !other.isNoise)
    .reduce((sum, other) => sum + other.rows.length, 0);
  const size = Math.min(Math.max(450 / Math.sqrt(pointCount + 1), 2.5), 9);
  const marker = { color: layer.color, size: size * (layer.isNoise ? 0.8 : 1) };
  const trace = { mode: "markers", marker, hoverinfo: "none", showlegend: false };
  if (data.basemap) {
    const [lon, lat] = layer.coordinates.map(convertToDegrees);
    return { ...trace, type: "scattermap", lon, lat };
  }
  const [x, y, z] = layer.coordinates.map((values, index) => convertValues(axes[index], values));
  if (is3d) {
    return { ...trace, type: "scatter3d", x, y, z, marker: { ...marker, size: marker.size * 0.5 } };
  }
  return { ...trace, type: "scattergl", x, y };
}

function createAxis(axis, range) {
  return {
    title: { text: axis.titleMarkup },
    type: axis.isDate ? "date" : "linear",
    range: convertValues(axis, [...range]),
    exponentformat: Math.max(...range.map(Math.abs)) < 1e9 ? "none" : "e",
    zeroline: false,
    showspikes: false,
    automargin: true,
  };
}

function createMapLayout(ranges) {
  const [[west, east], latitudes] = ranges.map(convertToDegrees);
  const [south, north] = latitudes.map((lat) => {
    const radians = (Math.min(Math.max(lat, -MAX_LATITUDE), MAX_LATITUDE) * Math.PI) / 180;
    return Math.asinh(Math.tan(radians));
  });
  const worldSize = Math.min(
    (plot.clientWidth * 360) / (east - west),
    (plot.clientHeight * 2 * Math.PI) / (north - south),
  );
  const lat = (Math.atan(Math.sinh((south + north) / 2)) * 180) / Math.PI;
  const zoom = Math.min(Math.log2(worldSize / TILE_SIZE), MAX_ZOOM);
  return { map: { style: data.basemapStyle, center: { lon: (west + east) / 2, lat }, zoom } };
}

// Spatial axes share a scale, but none is shorter than a tenth of the longest.
function createSceneLayout(ranges) {
  const spans = ranges.map(([low, high]) => high - low);
  spans[1] *= data.aspect ?? 1;
  const maxSpan = Math.max(...spans.filter((_, index) => axes[index].isSpatial));
  const [x, y, z] = spans.map((span, index) =>
    axes[index].isSpatial ? 1.7 * Math.max(span / maxSpan, 0.1) : 1,
  );
  const [xaxis, yaxis, zaxis] = [x, y, z].map((length, index) => ({
    ...createAxis(axes[index], ranges[index]),
    nticks: Math.round(2 + 3 * length),
  }));
  // From this distance the box fits the field of view at every rotation.
  const distance = 1.3 * Math.hypot(x, y, z) * Math.max(plot.clientHeight / plot.clientWidth, 1);
  const camera = { eye: { x: 0.33 * distance, y: -0.8 * distance, z: 0.5 * distance } };
  return { scene: { xaxis, yaxis, zaxis, camera, aspectmode: "manual", aspectratio: { x, y, z } } };
}

function createPlaneLayout(ranges) {
  const xaxis = createAxis(axes[0], ranges[0]);
  const yaxis = createAxis(axes[1], data.invertY ? ranges[1].toReversed() : ranges[1]);
  if (data.aspect) Object.assign(yaxis, { scaleanchor: "x", scaleratio: data.aspect });
  return { xaxis, yaxis, dragmode: "pan", margin: { l: 70, r: 10, t: 30, b: 50 } };
}

function createLayout(ranges) {
  const create = data.basemap ? createMapLayout : is3d ? createSceneLayout : createPlaneLayout;
  return { hovermode: "closest", margin: { l: 0, r: 0, t: 0, b: 0 }, ...create(ranges) };
}

function getClusterRanges(label) {
  const layer = layers.find(({ labels }) => labels.includes(label));
  return layer.coordinates.map((values, index) => {
    const members = values.filter((_, point) => layer.labels[point] === label).sort();
    const [low, high] = [members[0], members.at(-1)];
    const padding = (high - low) / 4 || (axes[index].range[1] - axes[index].range[0]) / 100;
    return [low - padding, high + padding];
  });
}

function getSummary(label) {
  const index = summaryIndexByLabel.get(label);
  return index === undefined ? [] : clusters.fields.map(([name, texts]) => [name, texts[index]]);
}

function getHoverFields(row) {
  return data.hover.fields.map(([name, texts]) => [name, texts[hoverIndexByRow.get(row)]]);
}

function formatPoint(layer, point) {
  const texts = axes.map((axis, index) => {
    let value = layer.coordinates[index][point] + axis.origin;
    const turn = 2 * axis.halfTurn;
    if (turn && value > axis.westEdge + turn) value -= turn;
    return axis.isDate ? formatDate(value) : Number(value.toPrecision(8));
  });
  return `row ${layer.rows[point]} at ${texts.join(", ")}`;
}

let pointer = { x: 0, y: 0 };

function moveTooltip() {
  const { width, height } = tooltip.getBoundingClientRect();
  const left = pointer.x + width + 20 < innerWidth ? pointer.x + 16 : pointer.x - width - 16;
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${Math.max(pointer.y - height - 16, 0)}px`;
}

function showTooltip(label, color, fields) {
  const caption = createElement("caption", {}, label < 0 ? "Noise" : `Cluster ${label}`);
  const rows = fields.map(([name, text]) =>
    createElement("tr", {}, createElement("th", {}, name), createElement("td", {}, text)),
  );
  tooltip.replaceChildren(createElement("table", {}, caption, ...rows));
  tooltip.style.borderColor = color;
  tooltip.hidden = false;
  moveTooltip();
}

function hideTooltip() {
  tooltip.hidden = true;
}

function zoomTo(ranges) {
  return Plotly.react(plot, plot.data, createLayout(ranges));
}

function createListEntry(label, index) {
  const color = clusters.colors[index];
  const summary = getSummary(label);
  const getField = (name) => summary.find((field) => field[0] === name)?.[1] ?? "";
  const hoverFields = getHoverFields(clusters.representatives[index]);
  const name = [`#${label}`, getField("group"), hoverFields[0]?.[1]].filter(Boolean).join(" ");
  return createElement(
    "button",
    {
      onclick: () => zoomTo(getClusterRanges(label)),
      onpointerenter: () => showTooltip(label, color, [...hoverFields, ...summary]),
      onpointerleave: hideTooltip,
    },
    createElement("span", { className: "swatch", style: `background: ${color}` }),
    createElement("span", { className: "name" }, name),
    createElement("span", {}, getField("size")),
  );
}

document.title = getElement("title").textContent = data.title;
getElement("notes").append(...data.notes.map((note) => createElement("p", {}, note)));
getElement("attribution").hidden = !data.basemap;
getElement("help").textContent =
  `Drag to ${is3d ? "rotate" : "pan"}, scroll to zoom, and hover for a summary. ` +
  "Click a cluster below to zoom to it.";
getElement("largest").append(...clusters.labels.slice(0, MAX_LISTED_CLUSTERS).map(createListEntry));
addEventListener("pointermove", ({ clientX, clientY }) => {
  pointer = { x: clientX, y: clientY };
  moveTooltip();
});

const initialRanges = axes.map((axis) => axis.range);
const resetButton = {
  name: "Reset the view",
  icon: Plotly.Icons.home,
  click: () => zoomTo(initialRanges),
};
const dragButtons = data.basemap ? [] : is3d ? ["tableRotation", "pan3d"] : ["pan2d", "zoom2d"];
await Plotly.newPlot(plot, layers.map(createTrace), createLayout(initialRanges), {
  responsive: true,
  scrollZoom: true,
  displaylogo: false,
  displayModeBar: true,
  modeBarButtons: [[...dragButtons, resetButton, "toImage"]],
});
plot.on("plotly_hover", ({ points: [{ curveNumber, pointNumber }] }) => {
  const layer = layers[curveNumber];
  const label = layer.labels[pointNumber];
  showTooltip(label, layer.color, [
    ...getHoverFields(layer.rows[pointNumber]),
    ...getSummary(label),
    ["point", formatPoint(layer, pointNumber)],
  ]);
});
plot.on("plotly_unhover", hideTooltip);
plot.dataset.ready = "true";
