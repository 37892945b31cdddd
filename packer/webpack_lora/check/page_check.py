"""Opens the site's real page, and has it do a small job through its own controls and worker."""

import time
from urllib.parse import urlencode

from ..browser.chrome import Browser
from ..browser.session import open_site
from ..formats.site import PAGE, Site
from ..tasks.harness import PageError
from ..tasks.task import Task
from .report import Check

_MIN_PATIENCE_SECONDS = 60
# The page loads and compiles anew, so it is given this many times as long as the harness took.
_PATIENCE_FACTOR = 20


def check_page(site: Site, task: Task, browser: Browser, loading: dict[str, object], *, works: bool) -> list[Check]:
    """Unless it `works`, the page only has to get ready, since its job could take hours on a large model."""
    if not (site.page or (site.root / PAGE).is_file()):
        return []
    try:
        began, job = time.monotonic(), None
        if works:
            open_site(browser, loading)
            job = task.page_job(site, browser)
        browser.call("close", None)
        patience = max(_MIN_PATIENCE_SECONDS, _PATIENCE_FACTOR * (time.monotonic() - began))
        # With no prompt and no example, a page starts nothing by itself.
        link = urlencode(job.link if job else {"prompt": "", "example": ""})
        visit = {"reader": job and job.reader, "file": job and job.file, "seconds": patience}
        seen = browser.visit(f"{PAGE}#{link}", visit, mirrored=str(loading["mirrored"] or ""))
    except PageError as error:
        return [Check("site", "page", "failed", f"{PAGE} does not work: {error}", PAGE)]
    if not seen["ours"]:
        return [Check("site", "page", "unchecked", "It opens, but its template has none of our controls to try.")]
    if job and seen["shown"] != job.result:
        return [Check("site", "page", "failed", f"{PAGE} shows another result than the runtime gives.", PAGE)]
    return [Check("site", "page", "passed", "It shows the runtime's result." if job else "It gets ready to run.")]
