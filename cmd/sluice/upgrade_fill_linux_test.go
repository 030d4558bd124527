//go:build record

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// fill has the node store all that its dump must contain. It returns the ids of some messages and of the running job, by name.
func (n *releaseNode) fill() map[string]string {
	n.partner.answerWith(erpFailures)
	ids := map[string]string{}
	n.fillOrders(ids)
	n.fillArchive()
	n.fillParcels()
	n.fillBilling(ids)
	n.fillAccounts(ids)
	n.fillUsers()
	n.fillRefunds()
	// The node must stop within seconds of these two.
	n.fillReminders()
	ids["job"] = n.startRefundsJob()
	return ids
}

// erpFailures makes each device named erp answer with the status in the body's "erp".
func erpFailures(request partnerRequest) int {
	var body struct{ ERP int }
	err := json.Unmarshal([]byte(request.Body), &body)
	if err != nil || body.ERP == 0 || !strings.HasSuffix(request.Path, "/erp") {
		return http.StatusOK
	}
	return body.ERP
}

func orderBody(customer, order, more string) string {
	return fmt.Sprintf(`{"customer": %q, "order": %q, "total": 10, "rate": 1.10%s}`, customer, order, more)
}

func requeueBody(id string) string {
	return fmt.Sprintf(`{"action": "requeue", "ids": [%q], "note": "the partner is fixed"}`, id)
}

// add makes a call that stores a message or a job, and returns its id.
func (n *releaseNode) add(call releaseCall) string {
	n.t.Helper()
	status, answer := n.sendWhenListening(call)
	var stored struct{ ID string }
	if json.Unmarshal(answer, &stored) != nil || stored.ID == "" {
		n.t.Fatalf("%s gave %d: %s", call.Request, status, answer)
	}
	return stored.ID
}

func (n *releaseNode) addTo(queue, body string) string {
	n.t.Helper()
	return n.add(releaseCall{Request: "POST " + queueRoute(queue) + "/messages", Body: body})
}

func (n *releaseNode) pauseQueue(queue string) {
	n.t.Helper()
	n.must("POST "+queueRoute(queue)+"/pause", `{"reason": "maintenance"}`)
}

func (n *releaseNode) pauseKey(queue, key string) {
	n.t.Helper()
	n.must("POST "+queueRoute(queue)+"/keys/pause", fmt.Sprintf(`{"key": %q, "reason": "under review"}`, key))
}

func (n *releaseNode) fillOrders(ids map[string]string) {
	order := func(customer, order, more string) string {
		return n.add(releaseCall{Request: "POST /hook?shop=" + url.QueryEscape("Köln"), Body: orderBody(customer, order, more), IdempotencyKey: "delivery-" + order})
	}
	const queue = "orders/store"
	actions := "POST " + queueRoute(queue) + "/actions"

	order("ann", "order-1", "")
	order("ann", "order-2", `, "draft": true`)
	n.addTo(queue, orderBody("ann", "order-1", ""))
	ids["held"] = order("bob", "order-3", `, "erp": 422`)
	order("bob", "order-4", "")
	order("bob", "order-5", "")
	n.pauseKey(queue, "cat")
	order("cat", "order-6", "")
	order("cat", "order-7", "")
	ids["retrying"] = order("dan", "order-8", `, "erp": 500`)
	order("dan", "order-9", "")
	ids["delayed"] = order("eve", "order-10", `, "later": true`)
	ids["shelved"] = order("fay", "order-11", `, "erp": 422`)
	requeued := order("gus", "order-12", `, "erp": 422`)
	order("gus", "order-13", "")
	n.awaitCounts("fill", map[string]counts{queue: {Queued: 7, Delayed: 1, Processed: 1, Filtered: 2, Errored: 3}})

	n.must(actions, fmt.Sprintf(`{"action": "shelve", "ids": [%q], "note": "ask the customer"}`, ids["shelved"]))
	n.pauseKey(queue, "gus")
	n.settledCounts()
	n.must(actions, requeueBody(requeued))
	n.awaitCounts("fill", map[string]counts{queue: {Queued: 8, Delayed: 1, Processed: 1, Filtered: 2, Errored: 1, Shelved: 1}})
	n.must("POST /api/v1/channels/orders/source/pause", `{"reason": "maintenance"}`)
}

func (n *releaseNode) fillArchive() {
	const queue = "archive/store"
	n.addTo(queue, "Grüße\r\nin two lines")
	n.awaitCounts("fill", map[string]counts{queue: {Processed: 1}})
	n.pauseQueue(queue)
	n.settledCounts()
	n.must("POST "+queueRoute(queue)+"/import", `{"key": "files", "body_base64": "AP/+gFwK", "metadata": {`+
		`"rate": {"type": "number", "value": "1.10"}, "raw": {"type": "binary", "base64": "AP8="}, `+
		`"tags": {"type": "json", "value": "[1,\"a\"]"}, "title": {"type": "text", "label": "short", "value": "Müller"}}}`)
	n.add(releaseCall{Request: "POST " + queueRoute(queue) + "/messages?key=files"})

	export := n.must("GET "+queueRoute(queue)+"/export", "")
	requireNoError(n.t, os.WriteFile(filepath.Join(n.record.dir, "export.jsonl"), export, 0o600))
	n.must("POST "+queueRoute("imports/store")+"/import", string(export))
	n.awaitCounts("fill", map[string]counts{"imports/store": {Processed: 3}})

	// From 128 KB on, a body is stored by COPY and in pieces. No part of this one repeats.
	var large strings.Builder
	for i := 0; large.Len() < 128<<10; i++ {
		fmt.Fprintf(&large, "part %d of a large body; ", i)
	}
	n.add(releaseCall{Request: "POST " + queueRoute(queue) + "/messages?key=files", Body: large.String(), IdempotencyKey: "large"})
}

func (n *releaseNode) fillParcels() {
	n.addTo("parcels/store", `{"items": [{"item": 1}, {"item": 2, "insured": true}]}`)
	n.awaitCounts("fill", map[string]counts{"parcels/items": {Processed: 1, Filtered: 1}})
	n.pauseQueue("parcels/items")
	n.settledCounts()
	n.addTo("parcels/store", `{"items": [{"item": 3}, {"item": 4, "insured": true}, {"item": 5}]}`)
	n.awaitCounts("fill", map[string]counts{"parcels/items": {Queued: 3, Processed: 1, Filtered: 1}})
	n.pauseQueue("parcels/store")
	n.settledCounts()
	n.addTo("parcels/store", `{"items": [{"item": 6}, {"item": 7}]}`)
}

func (n *releaseNode) fillBilling(ids map[string]string) {
	n.addTo("billing/store", `{"invoice": 1}`)
	n.awaitCounts("fill", map[string]counts{"billing/encoded": {Processed: 1}})
	n.pauseQueue("billing/encoded")
	n.settledCounts()
	n.addTo("billing/store", `{"invoice": 2}`)
	n.awaitCounts("fill", map[string]counts{"billing/encoded": {Queued: 1, Processed: 1}})
	n.pauseQueue("billing/signed")
	n.settledCounts()
	n.addTo("billing/store", `{"invoice": 3}`)
	ids["unbilled"] = n.addTo("billing/store", `{"invoice": 4, "erp": 422}`)
	n.awaitCounts("fill", map[string]counts{"billing/store": {Processed: 3, Errored: 1}, "billing/signed": {Queued: 1, Processed: 2}})
}

func (n *releaseNode) fillAccounts(ids map[string]string) {
	const queue = "accounts/store"
	delivered := n.addTo(queue, `{"customer": "C-51234", "transfer": "TX-901234"}`)
	ids["held account"] = n.addTo(queue, `{"customer": "C-71234", "n": 1, "erp": 422}`)
	n.addTo(queue, `{"customer": "C-71234", "n": 2}`)
	n.awaitCounts("fill", map[string]counts{queue: {Queued: 1, Processed: 1, Errored: 1}})
	n.pauseQueue(queue)
	n.settledCounts()
	for i := 1; i <= 3; i++ {
		n.addTo(queue, fmt.Sprintf(`{"customer": "C-81234", "n": %d}`, i))
	}
	waiting := n.addTo(queue, `{"customer": "C-61234", "n": 1}`)
	// The keys are paused as the API shows them.
	for _, id := range []string{delivered, waiting} {
		var message struct{ Key string }
		requireNoError(n.t, json.Unmarshal(n.must("GET /api/v1/messages/"+id, ""), &message))
		n.pauseKey(queue, message.Key)
	}
}

func (n *releaseNode) fillUsers() {
	for _, user := range [][2]string{{"ada", "administrator"}, {"olga", "operator"}, {"dora", "operator"}} {
		n.must("POST /api/v1/users", fmt.Sprintf(`{"name": %q, "role": %q, "password": %q}`, user[0], user[1], releaseUserPassword))
	}
	addToken := func(user, name, more string) {
		var made struct{ Secret string }
		requireNoError(n.t, json.Unmarshal(n.must("POST /api/v1/users/"+user+"/tokens", fmt.Sprintf(`{"name": %q%s}`, name, more)), &made))
		n.record.Tokens[name] = made.Secret
	}
	addToken("ada", "administrator", "")
	addToken("olga", "operator", `, "expires_in": "36500d"`)
	addToken("olga", "viewer", `, "role": "viewer"`)
	addToken("olga", "expired", `, "expires_in": "1s"`)
	addToken("olga", "revoked", "")
	addToken("dora", "disabled", "")
	n.must("POST /api/v1/users/olga/tokens/revoke", `{"name": "revoked"}`)
	n.must("POST /api/v1/users/dora", `{"disabled": true}`)
	n.send(releaseCall{Request: "POST /sign-in", Body: url.Values{"name": {"olga"}, "password": {releaseUserPassword}}.Encode()})
	n.send(releaseCall{Request: "GET /api/v1/messages/1/body", Token: "operator"})
	n.send(releaseCall{Request: "POST /api/v1/channels/orders/stop", Token: "viewer"})
}

func (n *releaseNode) fillRefunds() {
	for i := 1; i <= 4; i++ {
		n.addTo("refunds/store", fmt.Sprintf(`{"refund": %d, "erp": 422}`, i))
	}
	n.awaitCounts("fill", map[string]counts{"refunds/store": {Errored: 4}})
	n.pauseQueue("refunds/store")
	n.settledCounts()
}

func (n *releaseNode) fillReminders() {
	n.addTo("reminders/store", `{"reminder": 1}`)
	n.awaitCounts("fill", map[string]counts{"reminders/store": {Delayed: 1}})
	n.must("POST /api/v1/channels/reminders/stop", `{"reason": "not in season"}`)
}

func (n *releaseNode) startRefundsJob() string {
	id := n.add(releaseCall{
		Request: "POST " + queueRoute("refunds/store") + "/actions",
		Body:    `{"action": "requeue", "filter": {"state": "errored"}, "per_second": 2}`,
	})
	enginetest.Eventually(n.t, func() error {
		if n.queueCounts()["refunds/store"].Queued == 0 {
			return errors.New("the job has requeued nothing")
		}
		return nil
	})
	return id
}
