package web

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

func TestAChannelIsOperatedThroughTheAPIAndItsPage(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, spareChannel, ordersChannel+"# <i>note</i>\n", `
name: paced
devices:
- name: store
  type: queue
  concurrency: 3
  retention: {errored: 90d}
  external_access: {token: "sixteen-or-more-letters"}
  throttle: [{min_gap: 2s, window: {cron: "0 0 * * *", for: 24h}}]
  disabled: [{cron: "0 2 29 2 *", for: 1s, zone: Europe/Berlin}]
`)
	const orders, paced = "/channels/orders", "/channels/paced/queues/store"
	s.checkAll([]scenario{
		{request: "POST " + route.APIRoot + orders + "/source/pause", body: `{"reason": "<b>flood</b>"}`, status: 200,
			has: parts(`"state":"paused"`, `"pause":{`, "The source in was paused by admin")},
		{request: "POST " + orders + "/stop", body: "reason=" + url.QueryEscape("<b>moving</b>"), status: 303, wantHeaders: headers{"Location": orders}},
		{request: "POST " + route.APIRoot + orders + "/stop", body: `{"reason": "again"}`, status: 200,
			has: parts(`"state":"stopped"`, "The channel was stopped by admin", "moving"), lacks: parts("again")},
		{request: "GET " + orders, status: 200, has: parts("Resume the source", ">Start<", "&lt;b&gt;moving", "&lt;b&gt;flood", "# &lt;i&gt;note"),
			lacks: parts("<b>moving", "<b>flood", "<i>note")},
		{request: "POST " + route.APIRoot + orders + "/start", status: 200, has: parts(`"state":"paused"`), lacks: parts(`"stop"`)},
		{request: "POST " + route.APIRoot + orders + "/source/resume", status: 200, has: parts(`"state":"running"`)},
		{request: "POST " + route.APIRoot + "/channels/spare/source/pause", status: 404, has: parts("has no source")},
		{request: "POST " + route.APIRoot + "/channels/none/stop", status: 404},
		{request: "GET /channels/none", status: 404},
		{request: "GET /sqs", status: 200, has: parts("No channel uses SQS")},

		{request: "GET " + route.APIRoot + "/channels/paced/file", status: 200, has: parts(`{token: \"[redacted]\"}`), lacks: parts("sixteen")},
		{request: "GET " + route.APIRoot + paced + "/settings", status: 200, lacks: parts("sixteen"), has: parts(
			`"key":"mode","value":"regular","default":true`, `"key":"concurrency","value":"3","default":false`, `"key":"batch.max_bytes","value":"20MB"`,
			`{"state":"processed","for":"30d","from":"server"}`, `{"state":"errored","for":"90d","from":"queue"}`,
			`"effect":"disabled"`, `"open":false`, `-02-29T01:00:00Z"`, `-02-29T01:00:01Z"`, `"effect":"throttle","min_gap":"2s"`, `"open":true`,
			`"min_gap":"2s","next_maintenance_at"`)},
		{request: "GET " + store + "/settings", status: 200, has: parts("<b>No limit</b>", "kept until requeued, shelved or purged")},
		{request: "GET " + paced + "/settings", status: 200,
			has: parts("Throttled now", "Europe/Berlin", "90d", "set by the queue", "{token: [redacted]}"), lacks: parts("sixteen")},
	})

	blocker := s.enqueue("", "outage")
	behind := s.enqueue("", "later")
	s.awaitText(apiStore, fmt.Sprintf(`"blocked_by":%q`, blocker))
	s.checkAll([]scenario{
		{request: "GET " + store + "/settings", status: 200,
			has: parts("retrying the device partner", "/messages/"+blocker+"/retry", "/messages/"+blocker+"/skip")},
		{request: "GET " + store + "/settings", headers: s.as(auth.Viewer), status: 200, has: parts("retrying the device partner"),
			lacks: parts("is down", "Retry now", "Skip…")},
		{request: "GET " + orders, headers: s.as(auth.Viewer), status: 200, has: parts("shown to operators"),
			lacks: parts("is down", "type: tap", "Stop…")},
		{request: "POST " + route.APIRoot + "/messages/" + behind + "/skip", status: 400, has: parts("is not retrying")},
		{request: "POST /messages/" + blocker + "/retry", body: "next=" + store, status: 303, wantHeaders: headers{"Location": store}},
		{request: "POST " + route.APIRoot + "/messages/" + blocker + "/skip", body: `{"note": "<b>hopeless</b>"}`, status: 200},
	})
	s.await(counts{Shelved: 1, Delayed: 1})
	s.acceptsAll.Store(true)
	s.checkAll([]scenario{
		{request: "GET /messages/" + blocker, status: 200, has: parts("&lt;b&gt;hopeless"), lacks: parts("<b>hopeless")},
		{request: "POST " + route.APIRoot + "/messages/" + blocker + "/retry", status: 400, has: parts("requeue it")},
		{request: "POST " + route.APIRoot + "/messages/" + behind + "/skip", status: 400, has: parts("blocks nothing")},
		{request: "POST " + route.APIRoot + "/messages/" + behind + "/retry", status: 200},
		{request: "POST " + route.APIRoot + "/messages/0/retry", status: 404},
	})
	s.await(counts{Shelved: 1, Processed: 1})
}
