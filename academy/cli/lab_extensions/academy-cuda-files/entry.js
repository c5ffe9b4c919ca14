// JupyterLab shows .cu files as plain text, and has no setting that maps a suffix to a language.
// It loads an extension as a module-federation container: `init` is handed JupyterLab's own
// packages, and `get` returns the plugin. Written out like this, it needs no build step.
(() => {
  let packages;
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB["academy-cuda-files"] = {
    init(shared) {
      packages = shared;
    },
    async get() {
      const [editor] = Object.values(packages["@jupyterlab/codemirror"]);
      const { IEditorLanguageRegistry } = (await editor.get())();
      const plugin = {
        id: "academy-cuda-files:plugin",
        autoStart: true,
        requires: [IEditorLanguageRegistry],
        activate(app, languages) {
          languages.findByName("C++").extensions.push("cu", "cuh");
        },
      };
      return () => ({ __esModule: true, default: plugin });
    },
  };
})();
