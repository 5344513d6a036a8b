"""The page, in a browser. `make test-page` runs this."""

import tracefile as form
from browser import evaluate
from traced_jobs import TraceTest

HELPERS = """
const canvas = document.getElementById("timeline");
const xAt = milliseconds => LEFT + (milliseconds * 1e6 - view.from) / view.length * plotWidth();
const point = (type, milliseconds, lane, more) => {
  const box = canvas.getBoundingClientRect();
  const at = {clientX: box.left + xAt(milliseconds), clientY: box.top + (lane + 0.5) * laneHeight, cancelable: true};
  canvas.dispatchEvent(new (type === "wheel" ? WheelEvent : PointerEvent)(type, {...at, ...more}));
};
const colorAt = (milliseconds, lane) => {
  const pen = canvas.getContext("2d");
  const [red, green, blue] = pen.getImageData(xAt(milliseconds), (lane + 0.9) * laneHeight, 1, 1).data;
  const text = "#" + (1 << 24 | red << 16 | green << 8 | blue).toString(16).slice(1);
  return ["compute", ...ACTIVITIES.map(([name]) => name)].find(name => color(name).trim() === text);
};
"""


class Page(TraceTest):
    def look(self, ranks, script):
        if ranks is not None:
            self.write(form.trace_of(record for rank in ranks for record in rank.records()))
        self.succeeded(self.baton("report", "job.trace", "--html", "page.html"))
        answer, faults = evaluate(self.folder / "page.html", f"{HELPERS} return [(() => {{ {script} }})(), faults];")
        self.assertEqual(faults, [])
        return answer

    def test_the_timeline_draws_explains_and_zooms(self):
        script = """
            const colors = [colorAt(15, 0), colorAt(35, 0), colorAt(63, 0), colorAt(85, 1), colorAt(90.5, 1)];
            point("pointermove", 50, 0);
            const tip = document.getElementById("tip").textContent;
            point("wheel", 60, 0, {deltaY: -800});
            drawTimeline();
            const zoomed = [view.length < 10e6, colorAt(59, 0), colorAt(61, 0)];
            document.getElementById("zoom-all").click();
            return [colors, tip, zoomed, Math.round(view.length / 1e6), data.bytes, legs.length];
        """
        colors, tip, zoomed, length, traffic, legs = self.look(form.known_job(), script)
        self.assertEqual(colors, ["waiting", "compute", "messages", "waiting", "collective"])
        self.assertIn("waited 20.0 ms for rank 1 to reach MPI_Irecv at main.c:21", tip)
        self.assertEqual((zoomed, length), ([True, "waiting", "messages"], 92))
        self.assertEqual((traffic, legs), ([0, 1 << 20, 8, 0], 3))

    def test_names_stay_text(self):
        name = "<img src=x onerror=alert(1)><script>alert(2)<\\/script><!--"
        rank = form.Rank(0, 1, command=name).call(name, 1, 0, 1, file="<b>bold")
        script = """point("pointermove", 0.5, 0);
            const mentions = document.body.innerText.split("<img src").length - 1;
            return [document.querySelectorAll("img, td b").length, mentions];"""
        elements, mentions = self.look([rank], script)
        self.assertEqual(elements, 0)
        self.assertGreaterEqual(mentions, 4)

    def test_the_bottleneck_is_named_or_the_reason_why_not(self):
        note = 'return byId("what-if-note").textContent;'
        self.assertIn("The bottleneck is computing", self.look(form.known_job(), note))
        self.assertIn("cut short", self.look(form.known_job()[:1], note))

    def test_stalls_are_listed_only_if_there_are_any(self):
        text = "return document.body.innerText;"
        self.assertNotIn("Network stalls", self.look(form.known_job(), text))
        shown = self.look(form.job_with_a_bad_cable(), text)
        self.assertIn("rank 1 on node1 to rank 0 on node0\t2\t900 ms\t1.40 s", shown)
        self.assertIn("100% is to or from node1", shown)

    def test_an_empty_trace(self):
        self.assertIn("No process joined", self.look([], "return document.body.innerText;"))

    def test_a_long_trace_is_drawn_from_bins(self):
        self.succeeded(self.record(1, "ring", 400_000))
        script = "return [hasEveryCall, Math.max(...sharesOf(lanes[0], 100)), byId('detail').textContent];"
        whole, share, note = self.look(None, script)
        self.assertFalse(whole)
        self.assertGreater(share, 0.2)
        self.assertIn("--from", note)
