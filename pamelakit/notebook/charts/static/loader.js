// This is all the code that each chart carries. The rest comes from the widget in scripts.py, and is loaded once.

async function load(scripts) {
  const stream = new Blob([scripts.get("bokeh")]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bundle = await new Response(stream).text();
  const address = (text) => URL.createObjectURL(new Blob([text], { type: "text/javascript" }));

  // The bundle adds itself to `this`. An object of our own keeps it apart from any other Bokeh on the page.
  const addresses = {
    "bokeh.js": address(`const scope = {}; (function () { ${bundle}\n }).call(scope); export default scope.Bokeh;`),
  };
  for (const [name, text] of scripts.get("modules")) {
    addresses[name] = address(text.replace(/"\.\/(\w+\.js)"/g, (_, imported) => `"${addresses[imported]}"`));
  }
  return import(addresses["chart.js"]);
}

export default {
  async render({ model, el }) {
    await hearTheKernel(model);
    const scripts = await model.widget_manager.get_model(model.get("scripts").replace("IPY_MODEL_", ""));
    scripts.loaded ??= load(scripts);
    const { ChartView } = await scripts.loaded;
    const view = new ChartView(model, el);
    return () => view.remove();
  },
};
