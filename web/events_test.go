package web

import (
	"net/url"
	"testing"

	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func TestEventsAreFilteredAndRedacted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	api := "GET " + route.APIRoot + "/events?"
	s.check(scenario{request: "POST " + apiStore + "/pause", body: `{"reason":"<b>` + marker + `</b>"}`, status: 200})
	s.node.Options().Log.Error("it <broke>", "cause", marker, "done", 7)
	s.awaitText(route.APIRoot+"/events", "broke")
	s.checkAll([]scenario{
		{request: api + "channel=orders&kind=queue.paused", status: 200, lacks: parts("broke", "next_cursor", "searched_back_to"),
			has: parts(`"node":"node-1","level":"info","kind":"queue.paused","channel":"orders","device":"store","text":"the queue was paused"`, marker)},
		{request: api + "system=true", status: 200, has: parts("broke", "node.started"), lacks: parts("queue.paused")},
		{request: api + "level=warn&node=node-1&since=1h", status: 200, has: parts("broke"), lacks: parts("node.started")},
		{request: api + "until=1h", status: 200, has: parts(`"events":[]`)},
		{request: api + "q=ZQZQ", status: 200, has: parts("broke", "queue.paused")},
		{request: api + "q=" + marker, headers: s.as(auth.Viewer), status: 200, has: parts(`"events":[]`)},
		{request: api + "q=broke", headers: s.as(auth.Viewer), status: 200, has: parts(`"attributes":{"done":"7"}`)},
		{request: api + "level=loud", status: 400, has: parts("info, warn or error")},
		{request: api + "system=yes", status: 400, has: parts("true or false")},
		{request: api + "system=true&channel=orders", status: 400, has: parts("not both")},
		{request: api + "cursor=x", status: 400, has: parts("the event log gave")},
		{request: api + "limit=1001", status: 400, has: parts("at most 1000")},
		{request: api + "since=then", status: 400, has: parts("since")},
		{request: "GET /events", status: 200, has: parts("It &lt;broke&gt;.", "&lt;b&gt;"+marker)},
		{request: "GET /events?channel=(system)&limit=1", status: 200, has: parts("<option selected>(system)", "Searched back to", "Older")},
		{request: "GET /events?channel=gone", status: 200, has: parts("<option selected>gone", "No event matches")},
		{request: "GET /channels/orders", status: 200, has: parts(`href="/events?channel=orders"`, "The queue was paused."), lacks: parts("broke")},
	})
	first := decode[eventsJSON](t, s.check(scenario{request: api + "limit=1&q=" + marker, status: 200, has: parts("broke", "searched_back_to")}))
	s.check(scenario{request: api + url.Values{"q": {marker}, "cursor": {first.NextCursor}}.Encode(), status: 200, has: parts("queue.paused"),
		lacks: parts("broke")})
}
