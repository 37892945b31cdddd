"""How long a read-back takes in Firefox, with and without the submissions that prompt it to look."""

from .drivers import WEB, compile_module, driving

if __name__ == "__main__":
    with driving("firefox", compile_module(WEB / "bench" / "waits.ts")) as call:
        times = call("readBacks", None)
    print(f"A read-back in Firefox takes {times['usual']:.1f} ms, and {times['unprompted']:.1f} ms unprompted.")
