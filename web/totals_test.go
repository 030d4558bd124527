package web

import (
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/web/auth"
)

func TestDailyTotalsArePagesFilesAndJSON(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.seed()
	start := telemetry.MonthOf(time.Now()).AddDate(0, -2, 0)
	month := start.Format("2006-01")
	s.execSQL(`INSERT INTO sluice.queue (channel, name, channel_id, device_id) VALUES ('=old', '-q', 'old', 'q')`)
	s.execSQL(`INSERT INTO sluice.daily_total (day, queue_id, received, processed, filtered, errored, requeued, moved)
		SELECT '` + month + `-03', id, 1200, 1100, 60, 40, 5, 2 FROM sluice.queue WHERE channel <> 'spare'`)
	viewer := s.as(auth.Viewer)
	const heading = "\uFEFFday_utc,channel,queue,received,processed,filtered,errored,requeued,moved,estimated\r\n"
	row := month + "-03,orders,store,1200,1100,60,40,5,2,false\r\n"
	s.checkAll([]scenario{
		{request: "GET " + store + "/charts", headers: viewer, status: 200, has: parts(`href="` + store + `/totals"`)},
		{request: "GET " + store + "/totals", headers: viewer, status: 200, has: parts("?month="+month, "so far", "Total", `"received">4<`)},
		{request: "GET " + store + "/totals?month=" + month, headers: viewer, status: 200,
			has:   parts(`<rect class="errored"`, "1,200", "Total", `"received">1,200<`, "no counts from before 3 "),
			lacks: parts(" 2 " + start.Format("Jan") + "</td>")},
		{request: "GET /totals?month=" + month, headers: viewer, status: 200, has: parts("=old / -q", "orders / store", "Total", "2,400")},
		{request: "GET /totals?month=2001-01", status: 200, has: parts("There are no totals for January 2001")},
		{request: "GET " + store + "/totals.csv?month=" + month, headers: viewer, status: 200, has: parts(heading + row), lacks: parts("old"),
			wantHeaders: headers{"Content-Disposition": "attachment; filename=orders-store-totals-" + month + ".csv"}},
		{request: "GET /api/v1/totals.csv?month=all", headers: viewer, status: 200, has: parts(heading, ",'=old,'-q,1200,", row, ",orders,store,")},
		{request: "GET " + apiStore + "/totals?month=" + month, headers: viewer, status: 200,
			has: parts(`"first_counted":"`+month+`-03"`, `"day":"`+month+`-03"`, `"received":1200`, `"moved":2`)},
		{request: "GET /api/v1/totals?month=March", status: 400, has: parts("is not a month")},
		{request: "GET /api/v1/channels/orders/queues/none/totals", status: 404},
	})
	s.awaitText(apiStore+"/series", `"latency_p99_seconds":`)
	s.check(scenario{request: "GET " + store + "/charts", status: 200, has: parts(`<path class="median" d="M`, `<path class="p99" d="M`)})
}
