// Draws each figure into the element with the id plot-KIND. The pages and the report both use this.
function drawFigures(figures) {
  // Only buttons that work offline: others would send the figure to Plotly's cloud.
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["zoom2d", "resetScale2d", "toImage"]] };
  return Promise.all(
    Object.entries(figures).map(([kind, { data, layout }]) => Plotly.react(`plot-${kind}`, data, layout, config)),
  );
}
