package web

import (
	"net/url"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/record"
)

func TestErasingThroughTheAPI(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const value = "Order-Zyxw"
	s.enqueue("", `{"order_id":"`+value+`"}`)
	s.enqueue("", `{"order_id":"`+value+`","do":"later"}`)
	s.await(counts{Processed: 1, Delayed: 1})
	s.check(scenario{request: "GET " + apiStore + "/export?field.order_id=" + value, status: 200})

	const erase = "POST /api/v1/erasures"
	const request = `{"field":"order_id","value":" order-zyxw "`
	noValue := parts("zyxw", "Zyxw")
	s.checkAll([]scenario{
		{request: erase, body: `{"field":"order","value":"x"}`, status: 400, has: parts(`no queue declares the field \"order\"`, "are order_id")},
		{request: erase, body: `{"value":"x"}`, status: 400, has: parts("say which field", "order_id")},
		{request: erase, body: `{"field":"order_id","value":" \u200b"}`, status: 400, has: parts("the value is empty")},
		{request: erase, body: `{"field":"order_id","value":"` + strings.Repeat("x", 1001) + `"}`, status: 400, has: parts("at most 1000 bytes")},
		{request: erase, body: `{"field":"a\u0000","value":"\u0000"}`, status: 400, has: parts("no queue declares")},
		{request: erase, body: request + `,"dryrun":true}`, status: 400, has: parts("unknown key"), lacks: noValue},
		{request: erase, body: `{"field":"order_id","value":"absent","dry_run":true}`, status: 200, has: parts("No stored message has")},
		{request: erase, body: request + `,"dry_run":true}`, status: 200, lacks: noValue,
			has: parts(`"state":"dry_run"`, "would remove 1 message.", "would be incomplete", "1 waiting message", `"removed":1,"emptied":0,"left":1`)},
		{request: "GET /api/v1/erasures", status: 200, has: parts(`"erasures":[]`)},
		{request: "GET /api/v1/erasures/1", status: 404},
		{request: erase, body: request + `}`, status: 202, wantHeaders: headers{"Location": "/api/v1/erasures/1"}, lacks: noValue},
	})
	s.awaitText("/api/v1/erasures/1", `"state":"incomplete"`)
	s.await(counts{Delayed: 1})
	s.check(scenario{request: erase, body: request + `,"waiting":true}`, status: 202})
	s.awaitText("/api/v1/erasures/2", `"state":"done"`)
	s.await(counts{})
	s.checkAll([]scenario{
		{request: "GET /api/v1/erasures", status: 200, lacks: noValue,
			has: parts(`"id":"2"`, "It removed 1 message.", `"state":"delayed","removed":1`, `"by":"admin"`, "finished_at", "left 1 waiting message")},
		{request: "GET /api/v1/audit", status: 200, has: parts("erasure 2, by the field order_id", "a dry run"), lacks: noValue},
	})
}

func TestADryRunNamesTheCopyThatStays(t *testing.T) {
	t.Parallel()
	view := viewErasure(record.Erasure{ErasureResult: record.ErasureResult{Spared: 1, SparedIDs: []int64{7}}}).toJSON()
	if !strings.Contains(view.Notes[0], "someone else's: 1 related message") || view.SparedIDs[0] != "7" {
		t.Errorf("the dry run is %+v", view)
	}
}

func TestErasingInTheConsole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const value = `<b>"Zyxw`
	s.enqueue("", `{"order_id":"<b>\"Zyxw"}`)
	s.await(counts{Processed: 1})
	form := url.Values{"field": {"order_id"}, "value": {value}, "token": {"once"}}.Encode()
	toReceipt := headers{"Location": "/erasures/1"}
	s.checkAll([]scenario{
		{request: "GET /erasures", status: 200, has: parts(`aria-current="page">Audit`, `method="post"`, "<option>order_id", "No erasures")},
		{request: "GET /audit", status: 200, has: parts(`href="/erasures"`)},
		{request: "POST /erasures/dry-run", body: form, status: 200, has: parts("&lt;b&gt;&#34;Zyxw", "would remove 1 message"), lacks: parts(value)},
		{request: "POST /erasures", body: form, status: 303, wantHeaders: toReceipt},
	})
	s.awaitText("/erasures/1", "The erasure is done. It removed 1 message.")
	s.checkAll([]scenario{
		{request: "POST /erasures", body: form, status: 303, wantHeaders: toReceipt},
		{request: "GET /erasures/1", status: 200, lacks: parts("Zyxw", "zyxw")},
		{request: "GET /erasures", status: 200, has: parts("Erasure 1", "done"), lacks: parts("Erasure 2")},
	})
}
