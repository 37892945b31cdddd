"""What the tests' browsers do without."""

# The address bar's popups cost a second of processor time for each window, and the tests open hundreds.
_POPUPS = "WebUIOmniboxPopup,WebUIOmniboxAimPopup"
# The flag replaces Playwright's own. These parts of that keep a browser off the network and free of prompts.
_QUIET = (
    "AimEnabled,HttpsUpgrades,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,"
    "PreconnectToSearch,msForceBrowserSignIn"
)
# Compositing through a software GPU is slower than without one. WebGPU is not affected.
LEAN = [f"--disable-features={_POPUPS},{_QUIET}", "--disable-gpu-compositing"]
