"""Pages say what is true, and can be read and compared, in real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from sessions import lifecycle
from sessions.engine.measurement import Measurement
from sessions.engine.numbers import figures
from tests.browser import PHONE, assert_accessible, assert_fits_a_phone, sign_in
from tests.governance.scenes import Script
from tests.model_server import ModelServer, Reply, edit
from tests.projects import fresh, go_on, run_project
from tests.sessions.ledgers import imported
from tests.sessions.web import scenes
from tests.sessions.web.test_journeys import expect_points, traces, wait_for_chart

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.once]

PLACE = """([x, y]) => {
    const chart = document.getElementById("chart"), { xaxis, yaxis } = chart._fullLayout;
    const { left, top } = chart.getBoundingClientRect();
    return [left + xaxis._offset + xaxis.l2p(x), top + yaxis._offset + yaxis.l2p(y)];
}"""


def test_close_scores_read_differently_everywhere_and_fit_a_phone(page, tmp_path):
    def close(x):
        return Measurement(2.635983 + x * 1e-8, metrics={"score": 2.635983 + x * 1e-8})

    session = Script(4, 2, 8, measure=close).start(tmp_path, name="Über_circle_packing_26")
    page.goto(session.get_absolute_url())
    expect_points(page, 3)
    expect(page.locator("#headline")).to_contain_text(re.compile(r"2\.63598308 .*from 2\.63598301", re.S))
    cells = page.locator("#experiments td.number:has(.delta)").all_inner_texts()
    assert [cell.split()[0] for cell in cells] == ["2.63598308", "2.63598302", "2.63598304"]
    ticks = page.locator("#chart .ytick").all_text_contents()
    assert len(set(ticks)) == len(ticks) > 2
    page.mouse.move(*page.evaluate(PLACE, [1, close(4).score]))
    expect(page.locator("#tooltip")).to_contain_text("kept · 2.63598304")

    scores = [0.0, -0.0, 1 / 3, 0.1 + 0.2, 0.3, 3.2e-7, 1234567.2, 1234567.4, 99999.99, -2e15, 1e-4, 1.5e308]
    scores += [close(x).score for x in (1, 2, 8)]
    written = """async (beside) => {
        const { written } = await import(document.querySelector("[href*='/numbers.']").href);
        return beside.map((x) => written(x, { beside }));
    }"""
    assert page.evaluate(written, scores) == figures(*scores)

    page.goto(f"{session.get_absolute_url()}experiments/2/")
    expect(page.locator("main")).to_contain_text("2.63598302 (1 reading) against 2.63598304")

    other = imported()
    page.set_viewport_size(PHONE)
    for address in ("/?q=üBER", f"/compare/sessions/?session={session.id}&session={other.id}"):
        page.goto(address)
        change = page.locator("td .gain").first
        expect(change).to_contain_text("+0.0000027%")
        cell, frame = change.bounding_box(), page.locator(".scroll").bounding_box()
        assert cell["x"] + cell["width"] <= frame["x"] + frame["width"]


def test_ticks_outlast_a_search_a_page_and_a_reload_and_the_compare_page_takes_another(page):
    rows = ("30 keep baseline", *(f"{31 + n} discard idea-{n + 1}." for n in range(22)))
    long = imported(rows, "Über.tsv")
    imported(filename="second.tsv")
    imported(filename="third.tsv")
    compare = page.get_by_role("button", name="Compare ticked")

    page.goto("/")
    page.get_by_label("Compare second").check()
    expect(compare).to_be_disabled()
    page.get_by_label("Search sessions").fill("über")
    expect(page.locator("#listed tbody tr")).to_have_count(1)
    page.get_by_label("Compare Über").check()
    page.reload()
    expect(page.locator("#compare").get_by_label("second")).to_be_checked()
    compare.click()
    names = page.locator("#comparison tbody strong")
    expect(names).to_have_text(["second", "Über"])
    # An import has no working time and no spend, which is not the same as none used.
    expect(page.locator("#comparison tbody tr").first).to_contain_text(re.compile(r"of 4\s+—\s+—"))
    page.get_by_label("Search sessions to add").fill("nothing")
    expect(page.get_by_text("No other session matches")).to_be_visible()
    page.get_by_label("Search sessions to add").fill("THI")
    page.get_by_label("Add third").click()
    page.get_by_label("Remove second").click()
    expect(names).to_have_text(["Über", "third"])
    assert_accessible(page)

    page.set_viewport_size(PHONE)
    page.goto(long.get_absolute_url())
    assert_fits_a_phone(page)
    page.get_by_label("Compare experiment 22").check()
    page.get_by_label("Compare experiment 21").check()
    page.get_by_role("link", name="Next").click()
    page.get_by_label("Compare experiment 1", exact=True).check()
    expect(compare).to_be_disabled()
    page.locator("#compare").get_by_label("Experiment 21").click()
    compare.click()
    pair = page.locator(".grid h2 a")
    expect(pair).to_have_text(["Experiment 1", "Experiment 22"])
    page.get_by_label("Search experiments to compare").fill("idea-7.")
    expect(page.locator("#offered li")).to_have_count(1)
    page.get_by_role("link", name="With No. 22").click()
    expect(pair).to_have_text(["Experiment 7", "Experiment 22"])


def test_advice_parameters_closing_runs_and_the_brief_use_true_words(page, owner, tmp_path):
    shares = Script(*range(2, 12), measure=lambda x: Measurement(x / 11, metrics={"accuracy": x / 11}))
    perfect = shares.start(tmp_path / "a", metric="accuracy", max_iterations=10)
    page.goto(f"{perfect.get_absolute_url()}report/")
    expect(page.locator("main")).to_contain_text("If accuracy cannot get better than 1")
    expect(page.locator("main")).not_to_contain_text("higher max_iterations")
    page.goto(f"{perfect.get_absolute_url()}setup/")
    closing = page.locator("#own-readings tr", has_text="Final").locator("td:nth-child(2)")
    assert set(closing.all_inner_texts()) == {"The best", "The baseline"}

    swept = run_project(tmp_path / "b")
    lifecycle.rebaseline(owner, swept, queue=False)
    page.goto(f"{go_on(fresh(swept)).get_absolute_url()}parameters/")
    expect(page.locator("#parameters tbody td").last).to_have_text("3")

    scenes.finished(tmp_path / "c", *range(-4, 0), name="broken")
    scenes.finished(tmp_path / "d", -1, 0, name="mixed")
    page.goto("/brief/")
    expect(page.locator("main")).to_contain_text("since no change got a score: of 4 experiments, 4 crashed")
    expect(page.locator("main")).to_contain_text(
        "did not improve on 1 over 2 experiments, of which 1 crashed"
    )


def test_fingers_zoom_the_chart_and_back_and_still_scroll_the_page(page, owner, chromium):
    session = imported(("30 keep baseline", *(f"{29 - n} keep idea" for n in range(20))))
    with chromium.new_context(base_url=page.site, viewport=PHONE, has_touch=True, is_mobile=True) as context:
        phone = context.new_page()
        phone.site = page.site
        phone.on("pageerror", lambda error: page.errors.append(str(error)))
        sign_in(phone, owner.user)
        phone.goto(session.get_absolute_url())
        expect_points(phone, 20)
        screen, chart = context.new_cdp_session(phone), phone.locator("#chart")

        def slide(*fingers):
            """Each finger goes from one place to another, in pixels from the chart's middle."""
            chart.evaluate("(chart) => chart.scrollIntoView({ block: 'center' })")
            box = chart.bounding_box()
            x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            for step in range(7):
                points = [
                    {"id": id, "x": x + x0 + (x1 - x0) * step / 6, "y": y + y0 + (y1 - y0) * step / 6}
                    for id, (x0, y0, x1, y1) in enumerate(fingers)
                ]
                kind = "touchMove" if step else "touchStart"
                screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

        def span(axis):
            return f"(layout.{axis}axis.range[1] - layout.{axis}axis.range[0])"

        slide((-30, 0, -120, 0), (30, 0, 120, 0))
        wait_for_chart(phone, f"{span('x')} < 5.5 && {span('y')} > 20 && layout.xaxis.range[0] > 5")
        slide((-100, 0, 120, 0))
        wait_for_chart(phone, f"{span('x')} < 5.5 && layout.xaxis.range[0] < 5")
        slide((-140, 0, -20, 0), (140, 0, 20, 0))
        expect(phone.get_by_role("button", name="Reset zoom")).to_be_hidden()
        slide((-30, 30, -90, 90), (30, -30, 90, -90))
        wait_for_chart(phone, f"{span('x')} < 8 && {span('y')} < 9")
        assert phone.evaluate("visualViewport.scale") == 1

        slide((0, 90, 0, -90))
        phone.wait_for_function(
            "() => { const { top, bottom } = chart.getBoundingClientRect(); return top + bottom < 540; }"
        )
        wait_for_chart(phone, f"{span('y')} < 9")
        phone.get_by_role("button", name="Reset zoom").tap()
        wait_for_chart(phone, f"{span('x')} > 20")
        phone.touchscreen.tap(*phone.evaluate(PLACE, [10, 20]))
        phone.wait_for_url("**/experiments/10/")


def test_the_cost_axis_follows_what_the_model_charged(page, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    replies = (Reply(edit(f"X={x}", f"X={x + 1}"), usage=(1000 * x, 100)) for x in (1, 2, 3))
    with ModelServer(*replies) as server:
        model = {"strategy": "llm", "model": "openai:toy", "base_url": server.url, "lookahead": False}
        prices = {"prices": {"input": 10.0, "output": 50.0}}
        unread = {"second_opinion": False}
        session = run_project(tmp_path, modifier=model, cost_cap=prices, max_iterations=3, evaluator=unread)
    page.goto(f"{session.get_absolute_url()}?x=cost")
    expect_points(page, 3)
    [(dollars, scores)] = traces(page, "kept")
    assert (dollars, scores) == (pytest.approx([0.015, 0.04, 0.075]), [2, 3, 4])
    assert session.dollars == pytest.approx(0.075)
    assert page.locator("#chart .xtick").all_text_contents() == ["$0", "$0.02", "$0.04", "$0.06"]
