"""<webpack-lora> in a page of another origin."""

from playwright.sync_api import expect
from support.pages import button, ended
from support.static import Compact, hosting

HOST_PAGE = """<!doctype html><title>A blog</title>
<style>* {{ color: rgb(1, 2, 3) !important }} button, iframe, h1 {{ display: none !important }}</style>
<script type="module" src="{site}assets/webpack-lora-element.js"></script>
<script src="{site}assets/webpack-lora-element.js?again"></script>
<p class="notice">Before</p>
<webpack-lora site="{site}site.json#prompt=a+fox&amp;width=16&amp;height=16"></webpack-lora>
<webpack-lora site="javascript:document.title='run'"></webpack-lora>"""


class Sharing(Compact):
    def end_headers(self):
        self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()


def test_it_shows_the_whole_demo_apart_from_the_page_and_waits_to_be_asked(host, zoo, tmp_path):
    with hosting(zoo.image_site, handler=Sharing) as site, hosting(tmp_path) as blog, host[1].new_context() as context:
        (tmp_path / "index.html").write_text(HOST_PAGE.format(site=site))
        page, fetched, faults = context.new_page(), [], []
        context.on("request", lambda request: fetched.append(request.url))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.goto(blog.replace("127.0.0.1", "localhost"))
        frame, element = page.frame_locator("iframe"), page.locator("webpack-lora").first
        start = frame.get_by_role("button", name="and paint")
        expect(start).to_be_enabled()
        expect(frame.get_by_role("heading", level=1)).not_to_have_css("color", "rgb(1, 2, 3)")
        expect(page.locator("p.notice")).to_have_css("padding-top", "0px")
        assert not [url for url in fetched if "web_weights" in url or "worker" in url]

        start.click()
        ended(frame)
        expect(frame.get_by_role("img", name="a fox", exact=True)).to_have_js_property("naturalWidth", 16)
        height = frame.locator("html").evaluate("root => Math.ceil(root.getBoundingClientRect().height)")
        expect(element).to_have_css("height", f"{height}px")
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        button(frame, "Copy link").click()
        expect(frame.get_by_text("Link copied.")).to_be_visible()
        assert page.evaluate("navigator.clipboard.readText()").startswith(f"{site}#prompt=a+fox")
        assert "needs a site attribute" in page.locator("webpack-lora").last.aria_snapshot()
        assert page.title() == "A blog" and faults == []


def test_it_paints_in_a_sandboxed_frame(host, zoo, tmp_path):
    with hosting(zoo.image_site, handler=Sharing) as site, hosting(tmp_path) as blog, host[1].new_context() as context:
        (tmp_path / "post.html").write_text(HOST_PAGE.format(site=site))
        (tmp_path / "index.html").write_text('<iframe sandbox="allow-scripts allow-forms" src="post.html"></iframe>')
        page = context.new_page()
        page.goto(blog)
        frame = page.frame_locator("iframe").frame_locator("iframe")
        frame.get_by_role("button", name="and paint").click()
        ended(frame)
        expect(frame.get_by_role("img", name="a fox", exact=True)).to_have_js_property("naturalWidth", 16)


def test_a_page_with_no_storage_does_not_blame_the_disk(visit, zoo):
    page = visit(zoo.image_site, "#prompt=a", "CacheStorage.prototype.open = () => Promise.reject(new Error('No.'))")
    ended(page)
    expect(page.locator("#room")).to_contain_text("lets the page keep nothing")


def test_it_keeps_to_a_given_height_and_says_when_its_frame_has_no_storage(host, zoo, tmp_path):
    with hosting(zoo.image_site, handler=Sharing) as site, hosting(tmp_path) as blog, host[1].new_context() as context:
        (tmp_path / "index.html").write_text(HOST_PAGE.format(site=site))
        context.add_init_script("CacheStorage.prototype.open = async () => { throw new Error('Access is denied.'); }")
        page = context.new_page()
        page.goto(blog)
        frame, element = page.frame_locator("iframe"), page.locator("webpack-lora").first
        link = frame.get_by_role("link", name="Open it by itself")
        expect(link).to_have_attribute("href", f"{site}#prompt=a+fox&width=16&height=16")
        for style, height in (
            ("display: block; height: 300px", 300),
            ("max-height: 200px", 200),
            ("height: 3000px", 3000),
        ):
            element.evaluate("(element, style) => (element.style = style)", style)
            expect(page.locator("iframe")).to_have_css("height", f"{height}px")
