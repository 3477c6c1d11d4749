// What a peak is made of: one bar against the limit, and its parts in words.

function peakPicture(peak) {
  const isFatal = peak.seconds != null;
  const toCome = isFatal ? peak.to_come : 0;
  const refused = peak.refused?.bytes ?? 0;
  // A far limit would squeeze the parts together.
  const showsRoom = peak.room > 0 && peak.room <= (peak.bytes + refused) * 2.5;
  const whole = Math.max(peak.bytes + refused + toCome, showsRoom ? peak.room : 0, 1);
  const percent = (bytes) => `${(100 * bytes) / whole}%`;
  const parts = [...peak.parts, refused > 0 && { role: "refused", ...peak.refused }, toCome > peak.bytes / 100 && { role: "coming", bytes: toCome, text: "gradients and optimizer state still to come" }].filter(Boolean);
  const segments = parts.map(({ role, bytes, text }) =>
    html("div", { class: `role ${role}`, style: `width: ${percent(bytes)}`, title: `${formatBytes(bytes)} ${text}` }, bytes > whole / 9 && formatBytes(bytes)),
  );
  const limit = showsRoom && html("div", { class: "room", style: `left: ${percent(peak.room)}` }, html("span", {}, `room: ${formatBytes(peak.room)}`));
  const rows = parts
    .filter(({ role, bytes }) => role === "refused" || bytes >= peak.bytes / 200)
    .map(({ role, bytes, text }) => html("li", {}, html("i", { class: `role ${role}` }), html("b", {}, formatBytes(bytes)), text));
  return html(
    "div",
    { class: "anatomy" },
    html("h3", {}, `${formatBytes(peak.bytes)}: ${peak.heading}`),
    html("div", { class: "stack", role: "img", "aria-label": "The parts of the peak, as listed below" }, segments, limit),
    html("ul", {}, rows),
    peak.batch && html("p", { class: "soft" }, peak.batch),
  );
}
