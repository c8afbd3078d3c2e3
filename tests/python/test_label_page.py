"""The labelling page in headless Chromium. The first test has the real SAM, DETR and BLIP; the others a tiny SAM."""

import io
import json
import re
import shutil
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from labelling import Labeller, read_labels, shape, write_labels
from tiny_sam import save_checkpoint

pytestmark = pytest.mark.full

SIZE = (400, 300)
SQUARE = shape("square", [[50, 50], [150, 50], [150, 150], [50, 150]])
PATIENCE_S = 300


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    program = shutil.which("chromium")
    assert program, "Chromium is missing; scripts/test --full installs it"
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*offline, "--no-proxy-server"])


class Tab:
    """Its mouse moves in the picture's pixels, while the picture is fitted to the window."""

    def __init__(self, context, url, faults):
        self.page = context.new_page()
        self.page.on("pageerror", lambda error: faults.append(error))
        self.page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        self.page.on("request", lambda request: request.url.startswith(url.split("#")[0]) or faults.append(request.url))
        self.page.goto(url)
        self.expect("#picture-name").not_to_be_empty()

    def expect(self, selector):
        from playwright.sync_api import expect

        return expect(self.page.locator(selector))

    def place(self, x, y):
        """Found from where the picture is painted, so that it does not repeat the page's own arithmetic."""
        left, top, right = self.page.evaluate("""async () => {
            for (let frame = 0; frame < 2; ++frame) await new Promise(requestAnimationFrame);
            const canvas = document.getElementById("backdrop"), { width, height } = canvas;
            const painted = (...strip) => [...canvas.getContext("2d").getImageData(...strip).data]
                .filter((_, at) => at % 4 === 3).map((alpha) => alpha > 127);
            const row = painted(0, height >> 1, width, 1), column = painted(width >> 1, 0, 1, height);
            const { x, y } = canvas.getBoundingClientRect();
            return [x + row.indexOf(true), y + column.indexOf(true), x + row.lastIndexOf(true) + 1];
        }""")
        scale = (right - left) / int(self.page.inner_text("#picture-size").split()[0])
        return left + x * scale, top + y * scale

    def click(self, x, y, **options):
        self.page.mouse.click(*self.place(x, y), **options)

    def hover(self, x, y):
        self.page.mouse.move(*self.place(x, y))

    def drag(self, x1, y1, x2, y2):
        end = self.place(x2, y2)
        self.hover(x1, y1)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def name(self, text):
        self.expect("#name").to_be_focused()
        self.page.keyboard.type(text)
        self.press("Enter")

    def add_rectangle(self, label, *corners):
        self.press("r")
        self.drag(*corners)
        self.name(label)

    def wait_for_models(self):
        self.expect("#hint").not_to_have_class("busy", timeout=PATIENCE_S * 1000)

    def saved(self, path, labels):
        """The file's shapes, once the page lists these objects and says that they are saved."""
        self.expect("#objects .label").to_have_text(labels)
        self.expect("#saving").to_have_text("Saved")
        return read_labels(path)["shapes"]

    def export(self, name):
        self.press("x")
        with self.page.expect_download() as download:
            self.page.click(f"#formats [value={name}]")
        self.press("Escape")
        return Path(download.value.path()).read_bytes()


@pytest.fixture
def open_tab(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    faults = []
    yield lambda url: Tab(context, url, faults)
    context.close()
    assert not faults


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for name in ["a.jpg", "b.jpg", "c.jpg"]:
        Image.radial_gradient("L").resize(SIZE).save(folder / name)
    return folder


@pytest.fixture
def sam(tmp_path):
    return save_checkpoint(tmp_path / "sam")


def filled(shapes, size):
    canvas = Image.new("1", size)
    for one in shapes:
        ImageDraw.Draw(canvas).polygon([tuple(point) for point in one["points"]], 1)
    return np.asarray(canvas)


def assert_near(points, expected, pixels=1):
    np.testing.assert_allclose(points, expected, atol=pixels)


def test_a_photograph_is_labelled_from_first_click_to_export(open_tab, tmp_path):
    from skimage import data

    Image.fromarray(data.astronaut()).save(tmp_path / "astronaut.png")
    file = tmp_path / "astronaut.json"
    with Labeller(tmp_path) as server:
        tab = open_tab(server.url)
        tab.expect("#hint").to_have_class("busy")
        tab.click(400, 400)  # before the picture is encoded
        tab.click(330, 460)
        tab.click(150, 400, button="right")
        tab.wait_for_models()
        tab.press("f")
        tab.name("helmet")
        helmet = filled(tab.saved(file, ["helmet"]), (512, 512))
        assert [helmet[y, x] for x, y in [(400, 400), (330, 460), (400, 470), (150, 400), (220, 120)]] == [
            1,
            1,
            1,
            0,
            0,
        ]

        tab.drag(355, 1, 470, 285)
        tab.press("f")
        tab.name("shuttle")
        shapes = tab.saved(file, ["helmet", "shuttle"])
        shuttle = filled([one for one in shapes if one["label"] == "shuttle"], (512, 512))
        assert shuttle[150, 410]
        assert 0.4 * 115 * 285 < shuttle[:290, 350:475].sum() == shuttle.sum() < 0.9 * 115 * 285

        tab.press("v")
        tab.click(400, 420)
        top = min(shapes[0]["points"], key=lambda point: point[1])
        tab.drag(*top, 380, 310)
        assert_near(min(tab.saved(file, ["helmet", "shuttle"])[0]["points"], key=lambda point: point[1]), [380, 310])
        tab.press("Control+z")
        assert tab.saved(file, ["helmet", "shuttle"]) == shapes

        tab.page.reload()
        assert tab.saved(file, ["helmet", "shuttle"]) == shapes
        coco = json.loads(tab.export("coco"))
        assert [one["name"] for one in coco["categories"]] == ["helmet", "shuttle"]
        assert [one["area"] for one in coco["annotations"]] == pytest.approx([helmet.sum(), shuttle.sum()], rel=0.05)
        assert zipfile.ZipFile(io.BytesIO(tab.export("voc"))).read("astronaut.xml").count(b"<object>") == 2

        tab.press("i")
        tab.wait_for_models()
        tab.expect("#objects").to_contain_text("person")
        tab.press("c")
        tab.wait_for_models()
        tab.expect("#saving").to_have_text("Saved")
        stored = read_labels(file)
        assert filled([one for one in stored["shapes"] if one["label"] == "person"], (512, 512))[120, 220]
        assert "woman" in stored["image_text"]
        tab.press("i")
        tab.expect("#notices").to_contain_text("nothing new", timeout=PATIENCE_S * 1000)


def test_drawing_and_editing_by_hand(open_tab, photos, sam):
    file = photos / "a.json"
    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)
        tab.press("p")
        for corner in [(20, 20), (120, 20), (300, 280)]:
            tab.click(*corner)
        tab.press("Backspace")
        for corner in [(120, 120), (20, 120), (20, 20)]:
            tab.click(*corner)
        tab.name("cat")
        tab.add_rectangle("dog", 380, 200, 200, 100)
        cat, dog = tab.saved(file, ["cat", "dog"])
        assert_near(cat["points"], [[20, 20], [120, 20], [120, 120], [20, 120]])
        assert_near(dog["points"], [[200, 100], [380, 200]])
        assert (cat["shape_type"], dog["shape_type"]) == ("polygon", "rectangle")

        tab.press("Control+j")
        tab.drag(380, 100, 390, 60)
        tab.click(70, 70)
        tab.drag(70, 20, 70, 5)
        tab.hover(20, 120)
        tab.press("Backspace")
        tab.drag(90, 50, 100, 80)
        tab.press("ArrowRight")
        cat, dog = edited = tab.saved(file, ["cat", "dog"])
        assert_near(cat["points"], [[31, 50], [81, 35], [131, 50], [131, 150]])
        assert_near(dog["points"], [[200, 60], [390, 200]])

        tab.press("Control+d", "Control+e")
        tab.page.keyboard.type("d")
        tab.press("Tab")
        tab.saved(file, ["cat", "dog", "dog"])
        tab.page.locator(".object").nth(1).click(modifiers=["Shift"], position={"x": 40, "y": 10})
        tab.press("g")
        assert [one["group_id"] for one in tab.saved(file, ["cat", "dog"])] == [None, 1, 1]
        tab.press("u", "Delete")
        tab.saved(file, ["cat"])
        tab.press(*["Control+z"] * 5)
        assert tab.saved(file, ["cat", "dog"]) == edited
        tab.press("Control+Shift+z")
        tab.saved(file, ["cat", "dog", "cat"])

        tab.press("?")
        tab.expect("#help").to_contain_text("Finish and name it")


def test_a_click_in_the_list_settles_a_name_and_still_counts(open_tab, photos, sam):
    file = photos / "a.json"
    write_labels(file, [SQUARE, SQUARE | {"label": "twin"}], "a.jpg", SIZE)
    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)
        rows = tab.page.locator(".object")

        def draw_and_type(name):
            tab.press("r")
            tab.drag(200, 100, 300, 200)
            tab.page.keyboard.type(name)

        draw_and_type("cat")
        rows.first.click(position={"x": 40, "y": 10}, delay=50)
        tab.expect(".object[aria-selected=true] .label").to_have_text(["square"])
        draw_and_type("dog")
        rows.first.hover()
        rows.first.locator(".delete").click(delay=50)
        assert [one["label"] for one in tab.saved(file, ["twin", "cat", "dog"])] == ["twin", "cat", "dog"]


@pytest.mark.parametrize(("key", "lefts"), [("Delete", []), ("ArrowLeft", [49]), ("Escape", [50])])
def test_a_key_ends_a_drag_and_leaves_no_second_shape(open_tab, photos, sam, key, lefts):
    write_labels(photos / "a.json", [SQUARE], "a.jpg", SIZE)
    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)
        tab.press("v")
        tab.hover(100, 100)
        tab.page.mouse.down()
        tab.hover(200, 120)
        tab.press(key)
        tab.page.mouse.up()
        assert [one["points"][0][0] for one in tab.saved(photos / "a.json", ["square"] * len(lefts))] == lefts


@pytest.mark.parametrize("tool", ["p", "q"])
def test_an_unfinished_object_waits_for_its_picture(open_tab, photos, sam, tool):
    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)

        def begin():
            tab.press(tool)
            for place in [(20, 20), (120, 20), (120, 120)]:
                tab.click(*place)

        def finish(name):
            tab.expect("#finish").to_be_enabled()
            tab.press("Enter")
            tab.name(name)

        begin()
        finish("at once")
        tab.saved(photos / "a.json", ["at once"])
        begin()
        tab.press("d")
        tab.expect("#picture-name").to_have_text("b.jpg")
        tab.expect("#finish").to_be_hidden()
        tab.press("a")
        tab.expect("#finish").to_be_visible()
        tab.page.click("[data-command=help]")
        tab.press("Escape")  # Enter must not go to the button that opened the help
        finish("later")
        shapes = tab.saved(photos / "a.json", ["at once", "later"])
        at_once, later = ([one["points"] for one in shapes if one["label"] == name] for name in ("at once", "later"))
        assert later == at_once
        assert not (photos / "b.json").exists()


def test_a_key_straight_after_a_dialog_closes_is_not_lost(open_tab, photos, sam):
    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)
        tab.press("p")
        for place in [(20, 20), (120, 20), (120, 120)]:
            tab.click(*place)
        tab.page.click("[data-command=help]")
        tab.page.evaluate("""() => {
          document.querySelector("dialog[open]").close();
          document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
        }""")
        tab.name("cat")
        tab.saved(photos / "a.json", ["cat"])


def test_a_zoomed_and_panned_view_gives_the_same_pixels(open_tab, photos, sam):
    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)
        (x, y), (beside, _) = tab.place(100, 80), tab.place(200, 80)
        mouse = tab.page.mouse
        mouse.move(x, y)
        fitted = tab.page.inner_text("#zoom")
        mouse.wheel(0, -200)
        tab.expect("#zoom").not_to_have_text(fitted)
        scale = int(tab.page.inner_text("#zoom")[:-1]) / 100
        assert scale > 1.2 * (beside - x) / 100
        mouse.down(button="middle")
        mouse.move(x + 60, y + 40, steps=3)
        mouse.up(button="middle")
        tab.press("r")
        mouse.click(x + 60, y + 40)
        mouse.click(x + 60 + 50 * scale, y + 40 + 30 * scale)
        tab.name("cat")
        assert_near(tab.saved(photos / "a.json", ["cat"])[0]["points"], [[100, 80], [150, 110]])


def test_going_through_a_folder(open_tab, photos, sam):
    write_labels(photos / "b.json", [SQUARE], "b.jpg", SIZE)
    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)
        tab.expect("#progress-text").to_have_text("1 of 3 labelled")
        tab.press("Control+s")
        assert tab.saved(photos / "a.json", []) == []
        tab.press("n")
        tab.expect("#picture-name").to_have_text("c.jpg")
        tab.page.fill("#caption", "a dark spot")
        tab.press("Escape", "a")
        tab.expect("#objects .label").to_have_text(["square"])
        tab.expect("#progress-text").to_have_text("3 of 3 labelled")
        assert read_labels(photos / "c.json")["image_text"] == "a dark spot"
        tab.page.reload()
        tab.expect("#picture-name").to_have_text("b.jpg")
        tab.page.fill("#search", "C.J")
        tab.expect(".picture .name").to_have_text(["c.jpg"])


def test_changes_on_disk_and_in_another_tab_are_kept(open_tab, photos, sam):
    file = photos / "a.json"
    with Labeller(photos, "--model", sam) as server:
        first, second = open_tab(server.url), open_tab(server.url)
        # The second tab does not hear of the first one's change until its own save is refused.
        second.page.route(re.compile("unless="), lambda _: None)
        first.add_rectangle("first", 10, 10, 60, 60)
        first.saved(file, ["first"])
        second.add_rectangle("second", 200, 200, 260, 260)
        second.expect("#objects .label").to_have_text(["second"])
        second.page.unroute_all()  # which lets the held requests go on
        assert len(second.saved(file, ["first", "second"])) == 2
        first.saved(file, ["first", "second"])

        first.page.get_by_text("first", exact=True).dblclick()
        stored = read_labels(file)
        stored["shapes"].append(stored["shapes"][0] | {"label": "by a script", "checked": True})
        file.write_text(json.dumps(stored))
        first.saved(file, ["first", "second", "by a script"])
        first.expect("#notices").to_contain_text("changed elsewhere")
        first.name("renamed meanwhile")
        first.saved(file, ["renamed meanwhile", "second", "by a script"])
        first.press("Control+z", "Control+z")
        assert first.saved(file, ["second", "by a script"])[1]["checked"]


def test_merging_loses_neither_sides_work(open_tab, photos, sam):
    with Labeller(photos, "--model", sam) as server:
        page = open_tab(server.url).page
        chance = np.random.default_rng(0)
        cases = chance.integers(0, 3, (300, 3, 4)).tolist()  # how often each of four shapes is in base, mine and theirs

        def labels(counts):
            shapes = [SQUARE | {"label": str(name)} for name, count in enumerate(counts) for _ in range(count)]
            return {"shapes": shapes, "caption": "ABC"[counts[0]]}

        script = "async (cases) => { const { merge } = await import('/merge.js'); return cases.map(c => merge(...c)); }"
        results = page.evaluate(script, [[labels(side) for side in case] for case in cases])
    for (base, mine, theirs), merged in zip(cases, results, strict=True):
        for name, (was, my, their) in enumerate(zip(base, mine, theirs, strict=True)):
            expected = was + max(0, my - was, their - was) + min(0, my - was, their - was)
            assert [one["label"] for one in merged["shapes"]].count(str(name)) == expected
        new_captions = {"ABC"[side[0]] for side in (mine, theirs) if side[0] != base[0]}
        assert set(merged["caption"].split("\n")) == (new_captions or {"ABC"[base[0]]})


def test_work_is_saved_once_the_server_is_back(open_tab, photos, sam):
    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)
        tab.wait_for_models()
        server.kill()
    tab.add_rectangle("cat", 10, 10, 60, 60)
    tab.expect("#saving").to_have_text("Not saved")
    with Labeller(photos, "--model", sam, port=server.port):
        assert len(tab.saved(photos / "a.json", ["cat"])) == 1
        tab.expect("#banner").to_be_hidden()


def test_a_save_whose_answer_is_lost_counts_once(open_tab, photos, sam):
    file = photos / "a.json"
    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)
        held = []

        def lose_answer(first_change, meanwhile):
            """The first change reaches the file, and the page hears nothing of it."""
            count = len(held)
            saves = re.compile("version=")
            tab.page.route(saves, lambda route: held.append((route, route.fetch().status)), times=1)
            first_change()
            while len(held) == count:
                tab.page.wait_for_timeout(20)
            meanwhile()
            route, status = held[-1]
            assert status == 200
            route.abort()

        lose_answer(lambda: (tab.press("r"), tab.drag(10, 10, 60, 60)), lambda: tab.name("dog"))
        assert [one["label"] for one in tab.saved(file, ["dog"])] == ["dog"]

        lose_answer(lambda: tab.page.fill("#caption", "a red "), lambda: tab.page.keyboard.type("cup"))
        tab.press("Escape")
        tab.saved(file, ["dog"])
        assert read_labels(file)["image_text"] == "a red cup"

        lose_answer(lambda: tab.drag(100, 100, 160, 160), lambda: tab.press("Escape", "Control+z"))
        assert len(tab.saved(file, ["dog"])) == 1
        tab.expect("#notices").not_to_contain_text("changed elsewhere")

        def name_it_while_a_script_adds_one():
            tab.name("cat")
            stored = read_labels(file)
            stored["shapes"].append(stored["shapes"][0] | {"label": "by a script"})
            file.write_text(json.dumps(stored))

        lose_answer(lambda: (tab.press("r"), tab.drag(200, 200, 260, 260)), name_it_while_a_script_adds_one)
        assert len(tab.saved(file, ["dog", "by a script", "cat"])) == 3


def test_shapes_follow_a_resized_picture(open_tab, photos, sam):
    file = photos / "a.json"
    write_labels(file, [SQUARE], "a.jpg", (800, 600), imageData="AAAA")

    def stored_after_typing(caption):
        tab.page.fill("#caption", caption)
        [square] = tab.saved(file, ["square"])
        stored = read_labels(file)
        assert (stored["image_text"], stored["imageData"]) == (caption, None)
        return stored["imageWidth"], stored["imageHeight"], square["points"][2]

    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)
        assert stored_after_typing("x") == (400, 300, [75, 75])
        Image.new("RGB", (200, 150)).save(photos / "a.jpg")
        tab.expect("#picture-size").to_contain_text("200")
        assert stored_after_typing("y") == (200, 150, [37.5, 37.5])


def test_what_cannot_be_opened_says_why(open_tab, photos, sam):
    (photos / "a.json").write_text('{"shapes": [')
    (photos / "b.jpg").write_bytes((photos / "b.jpg").read_bytes()[:900])
    write_labels(photos / "c.json", [SQUARE], "c.jpg", SIZE[::-1])
    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)
        tab.expect("#banner").to_contain_text("a.json is not valid JSON")
        tab.press("r", "Control+s")
        tab.drag(10, 10, 60, 60)
        tab.press("d")
        tab.expect("#no-picture").to_contain_text("b.jpg: it is truncated")
        tab.press("d")
        tab.expect("#banner").to_contain_text("made for a picture of 300")
        tab.expect("#caption").not_to_be_editable()
    assert (photos / "a.json").read_text() == '{"shapes": ['


def test_names_stay_text(open_tab, photos, sam):
    markup = '<img src=x onerror="document.title=1">'
    name = f"été 100% #1/{markup}+&.png"
    (photos / name).parent.mkdir()
    Image.new("RGB", SIZE).save(photos / name)
    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)
        tab.page.locator(".picture").last.click()
        tab.expect("#picture-name").to_have_text(name)
        tab.add_rectangle(markup, 10, 10, 60, 60)
        tab.page.reload()
        assert tab.saved((photos / name).with_suffix(".json"), [markup])[0]["label"] == markup
        tab.drag(100, 100, 200, 200)
        tab.wait_for_models()
        tab.press("f")
        tab.expect("#names").to_have_text(markup)
        tab.expect("img").to_have_count(1)  # the logo


def test_a_rotated_picture_of_fifty_megapixels(open_tab, tmp_path, sam):
    folder = tmp_path / "large"
    folder.mkdir()
    upright = Image.new("RGB", (5800, 8700), "navy")
    ImageDraw.Draw(upright).rectangle((1000, 2000, 1999, 2999), "white")
    for x in range(1000, 2000, 2):  # lines that only the full detail shows
        ImageDraw.Draw(upright).line((x, 2000, x, 2999), "black")
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(folder / "a.jpg", exif=exif, quality=95)
    with Labeller(folder, "--model", sam) as server:
        tab = open_tab(server.url)
        tab.drag(1000, 2000, 2000, 3000)
        tab.wait_for_models()
        tab.press("f")
        tab.name("by the model")
        tab.add_rectangle("by hand", 1000, 2000, 2000, 3000)
        shapes = tab.saved(folder / "a.json", ["by the model", "by hand"])
        assert_near(shapes[-1]["points"], [[1000, 2000], [2000, 3000]], pixels=25)  # two of the screen's
        assert [read_labels(folder / "a.json")[side] for side in ("imageWidth", "imageHeight")] == [5800, 8700]

        x, y = tab.place(1500, 2500)
        tab.press("h", "v")
        tab.page.mouse.move(x, y)
        for _ in range(11):
            tab.page.mouse.wheel(0, -200)
        deadline = time.monotonic() + 30
        strip = {"x": x - 40, "y": y, "width": 80, "height": 1}
        while np.ptp(np.asarray(Image.open(io.BytesIO(tab.page.screenshot(clip=strip))).convert("L"))) < 200:
            assert time.monotonic() < deadline


def test_a_long_list_shows_its_last_picture(open_tab, photos, sam):
    for number in range(10_000):
        (photos / f"frame {number}.jpg").hardlink_to(photos / "a.jpg")
    with Labeller(photos, "--model", sam) as server:
        tab = open_tab(server.url)
        tab.expect("#progress-text").to_have_text("0 of 10,003 labelled")
        tab.page.eval_on_selector("#pictures", "list => list.scrollTop = list.scrollHeight")
        tab.page.get_by_text("frame 9999.jpg").click()
        tab.expect("#picture-name").to_have_text("frame 9999.jpg")
        assert tab.page.locator(".picture").count() < 100
