"""What the tests' browsers do without."""

# The browser's own pages and spare processes cost a second of processor time for each window, and the tests open many.
_OWN_PAGES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,InitialWebUI,WebUIReloadButton,"
    "SpareRendererForSitePerProcess"
)
# The flag replaces Playwright's own. These parts of that keep a browser off the network and free of prompts.
_QUIET = (
    "AimEnabled,HttpsUpgrades,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,"
    "PreconnectToSearch,msForceBrowserSignIn"
)
# SwiftShader takes a second to compile the zeroing of a kernel's workgroup memory, and no kernel relies on it.
_NO_ZEROING = "disable_workgroup_init"
# Checking the bounds of each load is a third of SwiftShader's work, and the kernels keep within them by themselves.
_NO_BOUNDS_CHECKS = "disable_robustness"
# Pyodide runs for seconds in a test, and V8 would spend longer than that optimising it.
_NO_WASM_OPTIMISING = "--js-flags=--liftoff-only"
# The same holds for all the JavaScript of a page that lasts for one test.
_NO_OPTIMISING = f"{_NO_WASM_OPTIMISING} --no-opt --no-maglev"
# Compositing through a software GPU is slower than without one. WebGPU is not affected.
_USUAL = [f"--disable-features={_OWN_PAGES},{_QUIET}", "--disable-gpu-compositing", _NO_WASM_OPTIMISING]
LEAN = [*_USUAL, f"--enable-dawn-features={_NO_ZEROING},{_NO_BOUNDS_CHECKS}"]
# The kernels' own tests keep the checks, which every visitor has.
LEAN_WITH_BOUNDS_CHECKS = [*_USUAL, f"--enable-dawn-features={_NO_ZEROING}"]
LEAN_FOR_BRIEF_PAGES = [*LEAN, _NO_OPTIMISING]
