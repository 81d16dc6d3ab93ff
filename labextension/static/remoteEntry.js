// The entry point that JupyterLab loads. It is written by hand as a federated module, so it needs no build.
// Each module's default export takes `shared`, which loads one of JupyterLab's own packages, and returns a plugin.
(() => {
  const MODULES = ["highlighting.js", "lessons.js", "saved_view.js"];
  // Jupyter tells browsers to keep these files for a year. So package.json ends this one's address with a digest of
  // them all, which is passed on to each module's address.
  const here = new URL(document.currentScript.src);

  let scope;
  async function shared(name) {
    const versions = Object.values(scope[name]);
    const version = versions.find((each) => each.loaded) || versions[0];
    return (await version.get())();
  }

  async function pluginIn(name) {
    const module = await import(new URL(name + here.search, here));
    return module.default(shared);
  }

  globalThis._JUPYTERLAB ??= {};
  globalThis._JUPYTERLAB.pamelakit = {
    init(given) {
      scope = given;
    },
    async get() {
      const plugins = await Promise.all(MODULES.map(pluginIn));
      return () => ({ __esModule: true, default: plugins });
    },
  };
})();
